package auth

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// Wildcard stands for every literal resource name, or every host.
	Wildcard = "*"
	// Everyone is the principal that stands for all users.
	Everyone Principal = "User:*"
	// ClusterName is the name of the one resource of type cluster.
	ClusterName = "kafka-cluster"
)

// Pattern is the resources that a list of entries is for.
type Pattern struct {
	Type kmsg.ACLResourceType
	Name string
	Kind kmsg.ACLResourcePatternType // literal or prefixed
}

// IsOneTopic reports whether the pattern is for a single topic, by its whole name.
func (p Pattern) IsOneTopic() bool {
	return p.Type == kmsg.ACLResourceTypeTopic && p.Kind == kmsg.ACLResourcePatternTypeLiteral && p.Name != "*"
}

// Entry allows or denies one operation to one principal from one host.
type Entry struct {
	Principal  Principal
	Host       string
	Operation  kmsg.ACLOperation
	Permission kmsg.ACLPermissionType
}

// ACLs is the entries of each pattern.
type ACLs map[Pattern][]Entry

// ResourceTypes is every type that can have ACLs. Those for tokens and users are kept for Kafka's sake.
var ResourceTypes = []kmsg.ACLResourceType{
	kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup, kmsg.ACLResourceTypeCluster,
	kmsg.ACLResourceTypeTransactionalId, kmsg.ACLResourceTypeDelegationToken, kmsg.ACLResourceTypeUser,
}

// Check says why a pattern cannot be stored. Its name becomes that of a znode.
func (p Pattern) Check() error {
	illegal := func(r rune) bool {
		return r == '/' || unicode.IsControl(r) || r >= 0xd800 && r <= 0xf8ff || r >= 0xfff0
	}
	switch {
	case !slices.Contains(ResourceTypes, p.Type):
		return fmt.Errorf("an ACL cannot be for resources of type %v", p.Type)
	case p.Kind != kmsg.ACLResourcePatternTypeLiteral && p.Kind != kmsg.ACLResourcePatternTypePrefixed:
		return fmt.Errorf("the pattern type of an ACL must be LITERAL or PREFIXED, not %v", p.Kind)
	case p.Type == kmsg.ACLResourceTypeCluster && p.Name != ClusterName:
		return fmt.Errorf("the cluster's name in an ACL is %s", ClusterName)
	case p.Name == "" || p.Name == "." || p.Name == ".." || !utf8.ValidString(p.Name) || strings.ContainsFunc(p.Name, illegal):
		return fmt.Errorf("%.100q cannot name a resource in an ACL, as it cannot name a znode", p.Name)
	}
	return nil
}

// Check says why an entry cannot be stored.
func (e Entry) Check() error {
	switch kind, name, _ := strings.Cut(string(e.Principal), ":"); {
	case kind == "" || name == "":
		return fmt.Errorf("%.100q is not a principal; write it like User:alice", e.Principal)
	case e.Host == "":
		return errors.New("an ACL needs a host; * is every host")
	case e.Operation < kmsg.ACLOperationAll || e.Operation > kmsg.ACLOperationDescribeTokens:
		return fmt.Errorf("an ACL cannot be for the operation %v", e.Operation)
	case e.Permission != kmsg.ACLPermissionTypeAllow && e.Permission != kmsg.ACLPermissionTypeDeny:
		return fmt.Errorf("an ACL must ALLOW or DENY, not %v", e.Permission)
	}
	return nil
}

// Filter selects ACLs. A nil field selects all.
type Filter kmsg.DeleteACLsRequestFilter

// Check refuses a filter with a value that this release does not know.
func (f Filter) Check() error {
	if f.ResourceType == 0 || f.ResourcePatternType == 0 || f.Operation == 0 || f.PermissionType == 0 {
		return errors.New("the filter has an UNKNOWN resource type, pattern type, operation or permission type")
	}
	return nil
}

// SelectsPattern takes the pattern type MATCH to mean every pattern that covers the name.
func (f Filter) SelectsPattern(p Pattern) bool {
	match := f.ResourcePatternType == kmsg.ACLResourcePatternTypeMatch
	switch {
	case f.ResourceType != kmsg.ACLResourceTypeAny && f.ResourceType != p.Type,
		f.ResourcePatternType != kmsg.ACLResourcePatternTypeAny && !match && f.ResourcePatternType != p.Kind:
		return false
	case f.ResourceName == nil || *f.ResourceName == p.Name:
		return true
	case p.Kind == kmsg.ACLResourcePatternTypePrefixed:
		return match && strings.HasPrefix(*f.ResourceName, p.Name)
	}
	return match && p.Name == Wildcard
}

// SelectsEntry compares wildcards like any other text.
func (f Filter) SelectsEntry(e Entry) bool {
	return (f.Principal == nil || Principal(*f.Principal) == e.Principal) && (f.Host == nil || *f.Host == e.Host) &&
		(f.Operation == kmsg.ACLOperationAny || f.Operation == e.Operation) &&
		(f.PermissionType == kmsg.ACLPermissionTypeAny || f.PermissionType == e.Permission)
}
