package zkstore

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/auth"
)

const storedACL = `{"version":1,"acls":[{"principal":"User:a","permissionType":"Allow","operation":"DescribeConfigs","host":"*"}]}`

func TestACLsAreStoredAsKafkaDoes(t *testing.T) {
	ctx, session := newCluster(t)
	must(t, session.EnsureACLLayout(ctx))
	entry := auth.Entry{Principal: "User:a", Host: "*", Operation: kmsg.ACLOperationDescribeConfigs, Permission: kmsg.ACLPermissionTypeAllow}
	for _, kind := range []kmsg.ACLResourcePatternType{kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed} {
		pattern := auth.Pattern{Type: kmsg.ACLResourceTypeTransactionalId, Name: "a:b", Kind: kind}
		must(t, session.UpdateACLs(ctx, pattern, func([]auth.Entry) []auth.Entry { return []auth.Entry{entry} }))
	}
	for path, want := range map[string]string{
		"/kafka-acl/TransactionalId/a:b":                     storedACL,
		"/kafka-acl-extended/prefixed/TransactionalId/a:b":   storedACL,
		"/kafka-acl-changes/acl_changes_0000000000":          "TRANSACTIONAL_ID:a:b",
		"/kafka-acl-extended-changes/acl_changes_0000000000": `{"version":1,"resourceType":"TRANSACTIONAL_ID","name":"a:b","patternType":"PREFIXED"}`,
	} {
		node, err := session.Get(ctx, path)
		must(t, err)
		equal(t, string(node.Data), want)
	}
}

func FuzzACLs(f *testing.F) {
	f.Add([]byte(storedACL))
	f.Add([]byte("TOPIC:a"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if entries, err := decodeACLs(data); err == nil {
			if again, err := decodeACLs(encodeACLs(entries)); err != nil || !slices.Equal(again, entries) {
				t.Errorf("%v comes back as %v: %v", entries, again, err)
			}
		}
		for _, path := range []string{literalACLChangesPath, extendedACLChangesPath} {
			if pattern, err := decodeACLNotice(path, data); err == nil {
				again, err := decodeACLNotice(encodeACLNotice(pattern))
				must(t, err)
				equal(t, again, pattern)
			}
		}
	})
}
