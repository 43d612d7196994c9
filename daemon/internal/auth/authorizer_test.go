package auth

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// authorizerWith takes ACLs on topics as "permission principal host operation name", where a name that ends in + is a prefix.
func authorizerWith(openByDefault string, lines ...string) *Authorizer {
	a := must(newAuthorizer(PropertiesOf(settings{"authorizer.class.name": "set", "super.users": "User:root; User:CN=a,O=b", "allow.everyone.if.no.acl.found": openByDefault})))
	acls := ACLs{}
	for _, line := range lines {
		words := strings.Fields(line)
		pattern := Pattern{kmsg.ACLResourceTypeTopic, words[4], kmsg.ACLResourcePatternTypeLiteral}
		if prefix, isPrefix := strings.CutSuffix(words[4], "+"); isPrefix {
			pattern.Name, pattern.Kind = prefix, kmsg.ACLResourcePatternTypePrefixed
		}
		acls[pattern] = append(acls[pattern], Entry{User(words[1]), words[2], must(kmsg.ParseACLOperation(words[3])), must(kmsg.ParseACLPermissionType(words[0]))})
	}
	a.Update(acls)
	return a
}

func TestKafkasRules(t *testing.T) {
	acls := []string{
		"allow ann * write orders", "allow ann * alterconfigs orders", "allow bob * all logs.+", "deny bob * read logs.secret+",
		"allow * * read news", "deny eve * all *", "deny root * all *", "allow cat 0:0:0:0:0:0:0:1 read orders", "allow dan 10.0.0.1 read orders",
	}
	closed, open := authorizerWith("false", acls...), authorizerWith("true", acls[:5]...)
	for a, questions := range map[*Authorizer]map[string]bool{
		closed: {
			"ann write orders": true, "ann describe orders": true, "ann describeconfigs orders": true, "ann read orders": false, "ann write orders2": false,
			"bob read logs.": true, "bob read logs.web": true, "bob read logs": false, "bob read logs.secrets": false, "bob describe logs.secrets": true,
			"zed read news": true, "eve read news": false, "root delete orders": true, "CN=a,O=b read x": true, "cat read orders": true, "dan read orders": false,
		},
		open: {"zed write other": true, "zed write orders": false, "zed write logs.web": false},
	} {
		for question, want := range questions {
			words := strings.Fields(question)
			if a.Allows(Client{User(words[0]), netip.IPv6Loopback()}, must(kmsg.ParseACLOperation(words[1])), kmsg.ACLResourceTypeTopic, words[2]) != want {
				t.Errorf("%s is not %v", question, want)
			}
		}
	}
	ann := Client{Principal: "User:ann"}
	if closed.Allows(ann, kmsg.ACLOperationWrite, kmsg.ACLResourceTypeGroup, "orders") {
		t.Error("an ACL on a topic holds for a group")
	}
	if testing.AllocsPerRun(10, func() { closed.Allows(ann, kmsg.ACLOperationWrite, kmsg.ACLResourceTypeTopic, "logs.secrets") }) > 0 {
		t.Error("deciding allocates")
	}
}

func TestWritingToSomeTopic(t *testing.T) {
	for acls, want := range map[string]bool{
		"allow ann * read a": false, "allow ann * write a": true, "allow ann * write a+|deny ann * write a": true,
		"allow ann * write ab+|deny ann * write a+": false, "allow ann * all *|deny ann * write a+": true, "allow ann * write a|deny * * write *": false,
	} {
		if authorizerWith("false", strings.Split(acls, "|")...).AllowsSome(Client{Principal: "User:ann"}, kmsg.ACLOperationWrite, kmsg.ACLResourceTypeTopic) != want {
			t.Errorf("with %s it is not %v", acls, want)
		}
	}
}
