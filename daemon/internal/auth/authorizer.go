package auth

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Client is who asks for a permission.
type Client struct {
	Principal Principal
	Address   netip.Addr
}

// Authorizer decides by Kafka's rules. Deciding takes no lock and does not allocate.
type Authorizer struct {
	superUsers    map[Principal]bool
	openByDefault bool // a resource with no ACLs at all is open to everyone
	writing       sync.Mutex
	current       atomic.Pointer[ruleset]
}

// ruleset is never modified once it is shared.
type ruleset struct {
	rules         map[Pattern][]rule
	prefixLengths []int // rising, so that a name is looked up once for each and no pattern is scanned
}

type rule struct {
	Entry
	address netip.Addr // the host, in whichever way it was spelt
}

// newAuthorizer returns nil if the settings ask for none.
func newAuthorizer(p Properties) (*Authorizer, error) {
	if p.get("authorizer.class.name") == "" {
		return nil, nil
	}
	a := &Authorizer{superUsers: map[Principal]bool{}}
	a.current.Store(&ruleset{rules: map[Pattern][]rule{}})
	var err error
	a.openByDefault, err = p.flag("allow.everyone.if.no.acl.found")
	for user := range strings.SplitSeq(p.get("super.users"), ";") {
		if user = strings.TrimSpace(user); strings.Contains(user, ":") {
			a.superUsers[Principal(user)] = true
		} else if user != "" {
			err = errors.Join(err, fmt.Errorf("super.users: %q is not a principal; write them like User:alice;User:bob", user))
		}
	}
	return a, err
}

// Update replaces the entries of the given patterns, all at once. A pattern with none is forgotten.
func (a *Authorizer) Update(changes ACLs) {
	a.writing.Lock()
	defer a.writing.Unlock()
	next := ruleset{rules: maps.Clone(a.current.Load().rules)}
	for pattern, entries := range changes {
		delete(next.rules, pattern)
		for _, entry := range entries {
			address, _ := netip.ParseAddr(entry.Host) // anything else, as in Kafka, matches no client
			next.rules[pattern] = append(next.rules[pattern], rule{entry, address.Unmap().WithZone("")})
		}
	}
	for pattern := range next.rules {
		if pattern.Kind == kmsg.ACLResourcePatternTypePrefixed {
			next.prefixLengths = append(next.prefixLengths, len(pattern.Name))
		}
	}
	slices.Sort(next.prefixLengths)
	next.prefixLengths = slices.Compact(next.prefixLengths)
	a.current.Store(&next)
}

// ACLs returns a copy of what is in force.
func (a *Authorizer) ACLs() ACLs {
	acls := ACLs{}
	for pattern, rules := range a.current.Load().rules {
		for _, rule := range rules {
			acls[pattern] = append(acls[pattern], rule.Entry)
		}
	}
	return acls
}

// Allows reports whether the client may do this to the resource.
func (a *Authorizer) Allows(client Client, operation kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	if a.superUsers[client.Principal] {
		return true
	}
	found := a.current.Load().judge(client, operation, kind, name)
	return found == allowed || found == noACLs && a.openByDefault
}

// AllowsSome reports whether there can be a resource of the type that the client may do this to.
func (a *Authorizer) AllowsSome(client Client, operation kmsg.ACLOperation, kind kmsg.ACLResourceType) bool {
	const unlisted = "\x00" // no pattern has it in its name
	if a.Allows(client, operation, kind, unlisted) {
		return true
	}
	rules := a.current.Load()
	for pattern := range rules.rules {
		example := pattern.Name
		if pattern.Kind == kmsg.ACLResourcePatternTypePrefixed {
			example += unlisted
		}
		if pattern.Type == kind && rules.judge(client, operation, kind, example) == allowed {
			return true
		}
	}
	return false
}

// finding is what the ACLs say. Of several, the greatest holds.
type finding int8

const (
	noACLs finding = iota
	notListed
	allowed
	denied
)

func (r *ruleset) judge(client Client, operation kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) finding {
	found := noACLs
	consult := func(pattern Pattern) {
		rules := r.rules[pattern]
		for i := range rules {
			found = max(found, rules[i].judge(client, operation))
		}
	}
	consult(Pattern{kind, name, kmsg.ACLResourcePatternTypeLiteral})
	consult(Pattern{kind, Wildcard, kmsg.ACLResourcePatternTypeLiteral})
	for _, length := range r.prefixLengths {
		if length > len(name) {
			break
		}
		consult(Pattern{kind, name[:length], kmsg.ACLResourcePatternTypePrefixed})
	}
	return found
}

func (r *rule) judge(client Client, operation kmsg.ACLOperation) finding {
	named := r.Operation == operation || r.Operation == kmsg.ACLOperationAll
	switch {
	case r.Principal != client.Principal && r.Principal != Everyone,
		r.Host != Wildcard && (!r.address.IsValid() || r.address != client.Address):
		return notListed
	case r.Permission == kmsg.ACLPermissionTypeDeny && named:
		return denied
	case r.Permission == kmsg.ACLPermissionTypeAllow && (named || implied(r.Operation) == operation):
		return allowed
	}
	return notListed
}

// implied is what else is allowed along with an operation. A denial implies nothing.
func implied(operation kmsg.ACLOperation) kmsg.ACLOperation {
	switch operation {
	case kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationDelete, kmsg.ACLOperationAlter:
		return kmsg.ACLOperationDescribe
	case kmsg.ACLOperationAlterConfigs:
		return kmsg.ACLOperationDescribeConfigs
	default:
		return operation
	}
}
