package zkstore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
)

// Kafka keeps literal patterns where it always has, and prefixed ones where older brokers do not look.
const (
	literalACLsPath        = "/kafka-acl"
	literalACLChangesPath  = "/kafka-acl-changes"
	extendedACLsPath       = "/kafka-acl-extended"
	prefixedACLsPath       = extendedACLsPath + "/prefixed"
	extendedACLChangesPath = "/kafka-acl-extended-changes"
	aclNoticePrefix        = "acl_changes_"
)

// pascalCase spells DESCRIBE_CONFIGS as DescribeConfigs.
func pascalCase(constant fmt.Stringer) string {
	words := strings.Split(constant.String(), "_")
	for i, word := range words {
		words[i] = word[:1] + strings.ToLower(word[1:])
	}
	return strings.Join(words, "")
}

// aclFolders is a nameless pattern for each znode that holds ACLs.
func aclFolders() (folders []auth.Pattern) {
	for _, kind := range []kmsg.ACLResourcePatternType{kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed} {
		for _, resource := range auth.ResourceTypes {
			folders = append(folders, auth.Pattern{Type: resource, Kind: kind})
		}
	}
	return folders
}

func aclFolderPath(p auth.Pattern) string {
	if p.Kind == kmsg.ACLResourcePatternTypePrefixed {
		return prefixedACLsPath + "/" + pascalCase(p.Type)
	}
	return literalACLsPath + "/" + pascalCase(p.Type)
}

func aclPath(p auth.Pattern) string { return aclFolderPath(p) + "/" + p.Name }

type aclsJSON struct {
	Version int            `json:"version"`
	Entries []aclEntryJSON `json:"acls"`
}

type aclEntryJSON struct {
	Principal  auth.Principal `json:"principal"`
	Permission string         `json:"permissionType"`
	Operation  string         `json:"operation"`
	Host       string         `json:"host"`
}

func encodeACLs(entries []auth.Entry) []byte {
	document := aclsJSON{Version: 1}
	for _, entry := range entries {
		document.Entries = append(document.Entries, aclEntryJSON{entry.Principal, pascalCase(entry.Permission), pascalCase(entry.Operation), entry.Host})
	}
	return encode(document)
}

func decodeACLs(data []byte) (entries []auth.Entry, _ error) {
	const what = "list of ACLs"
	if len(data) == 0 {
		return nil, nil
	}
	var document aclsJSON
	// Old releases of Kafka left the commas of a certificate's name with a bare backslash.
	if err := decode(what, data, &document); err != nil && decode(what, []byte(strings.ReplaceAll(string(data), `\`, `\\`)), &document) != nil {
		return nil, err
	}
	if document.Version != 1 {
		return nil, malformed(what, "its version is not 1")
	}
	for _, stored := range document.Entries {
		operation, operationErr := kmsg.ParseACLOperation(stored.Operation)
		permission, permissionErr := kmsg.ParseACLPermissionType(stored.Permission)
		if errors.Join(operationErr, permissionErr) != nil {
			return nil, malformed(what, "an entry has an unknown operation or permission type")
		}
		entries = append(entries, auth.Entry{Principal: stored.Principal, Host: stored.Host, Operation: operation, Permission: permission})
	}
	return entries, nil
}

type aclNoticeJSON struct {
	Version int    `json:"version"`
	Type    string `json:"resourceType"`
	Name    string `json:"name"`
	Kind    string `json:"patternType"`
}

func encodeACLNotice(p auth.Pattern) (prefix string, data []byte) {
	if p.Kind == kmsg.ACLResourcePatternTypeLiteral {
		return literalACLChangesPath + "/" + aclNoticePrefix, []byte(p.Type.String() + ":" + p.Name)
	}
	return extendedACLChangesPath + "/" + aclNoticePrefix, encode(aclNoticeJSON{1, p.Type.String(), p.Name, p.Kind.String()})
}

func decodeACLNotice(path string, data []byte) (auth.Pattern, error) {
	notice := aclNoticeJSON{Kind: kmsg.ACLResourcePatternTypeLiteral.String()}
	if strings.HasPrefix(path, literalACLChangesPath) {
		notice.Type, notice.Name, _ = strings.Cut(string(data), ":")
	} else if err := decode("ACL change notice", data, &notice); err != nil {
		return auth.Pattern{}, err
	}
	resource, resourceErr := kmsg.ParseACLResourceType(notice.Type)
	kind, kindErr := kmsg.ParseACLResourcePatternType(notice.Kind)
	pattern := auth.Pattern{Type: resource, Name: notice.Name, Kind: kind}
	return pattern, errors.Join(resourceErr, kindErr, pattern.Check())
}

// EnsureACLLayout creates whichever of the permanent znodes for ACLs are missing.
func (s *Session) EnsureACLLayout(ctx context.Context) error {
	roots := []string{literalACLsPath, literalACLChangesPath, extendedACLsPath, prefixedACLsPath, extendedACLChangesPath}
	return s.Ensure(ctx, append(roots, meta.Map(aclFolders(), aclFolderPath)...)...)
}

// ACLPatterns lists the patterns that have ACLs.
func (s *Session) ACLPatterns(ctx context.Context) (patterns []auth.Pattern, _ error) {
	folders := aclFolders()
	listings, err := s.ChildrenOfMany(ctx, meta.Map(folders, aclFolderPath))
	for i, names := range listings {
		for _, name := range names {
			patterns = append(patterns, auth.Pattern{Type: folders[i].Type, Name: name, Kind: folders[i].Kind})
		}
	}
	return patterns, err
}

// ACLs reads the entries of the patterns.
func (s *Session) ACLs(ctx context.Context, patterns []auth.Pattern) (auth.ACLs, error) {
	nodes, err := s.GetMany(ctx, meta.Map(patterns, aclPath))
	if err != nil {
		return nil, err
	}
	acls := auth.ACLs{}
	for i, pattern := range patterns {
		if acls[pattern], err = decodeACLs(nodes[i].Data); err != nil {
			return nil, heldAt(aclPath(pattern), err)
		}
	}
	return acls, nil
}

// UpdateACLs replaces a pattern's entries with what change makes of them, and posts
// the notice in the same step. If another writer comes between, change is called again.
func (s *Session) UpdateACLs(ctx context.Context, pattern auth.Pattern, change func([]auth.Entry) []auth.Entry) error {
	path, notice := aclPath(pattern), zkclient.CreateSequential(encodeACLNotice(pattern))
	return s.Update(ctx, path, func(node zkclient.Node) ([]zkclient.Op, error) {
		current, err := decodeACLs(node.Data)
		if err != nil {
			return nil, heldAt(path, err)
		}
		changed := change(slices.Clone(current))
		if slices.Equal(changed, current) {
			return nil, nil
		}
		write := zkclient.Replace(path, node, encodeACLs(changed))
		if len(changed) == 0 {
			write = zkclient.Delete(path, node.Version)
		}
		return append([]zkclient.Op{write, notice}, s.Audit(ctx, aclsChanged(pattern, current, changed))...), nil
	})
}

// LoadACLs reads the patterns' entries into the authorizer. What cannot be
// understood may have been a denial, so it shuts everyone but the super users out.
func (s *Session) LoadACLs(ctx context.Context, authorizer *auth.Authorizer, patterns []auth.Pattern) error {
	if len(patterns) == 0 {
		return nil
	}
	s.configs.Lock()
	defer s.configs.Unlock()
	nodes, err := s.GetMany(ctx, meta.Map(patterns, aclPath))
	if err != nil {
		return err
	}
	changes := auth.ACLs{}
	for i, pattern := range patterns {
		if changes[pattern], err = decodeACLs(nodes[i].Data); err != nil {
			s.Log().Error("denying all access to a resource until its znode is mended or deleted", "znode", aclPath(pattern), "error", err)
			changes[pattern] = []auth.Entry{{Principal: auth.Everyone, Host: auth.Wildcard, Operation: kmsg.ACLOperationAll, Permission: kmsg.ACLPermissionTypeDeny}}
		}
	}
	authorizer.Update(changes)
	return nil
}

// FollowACLs loads every ACL into the authorizer, calls loaded, and then keeps
// them current. It returns ErrExpired when the session ends, and nil when ctx does.
func (s *Session) FollowACLs(ctx context.Context, authorizer *auth.Authorizer, loaded func()) error {
	changes := feed{session: s, parents: []string{literalACLChangesPath, extendedACLChangesPath}, prefix: aclNoticePrefix}
	changes.loadAll = func(ctx context.Context) error {
		if err := s.EnsureACLLayout(ctx); err != nil {
			return err
		}
		patterns, err := s.ACLPatterns(ctx)
		if err != nil {
			return err
		}
		return s.LoadACLs(ctx, authorizer, slices.AppendSeq(patterns, maps.Keys(authorizer.ACLs())))
	}
	changes.apply = func(ctx context.Context, paths []string, notices []zkclient.Node) error {
		var patterns []auth.Pattern
		for i, notice := range notices {
			pattern, err := decodeACLNotice(paths[i], notice.Data)
			if err != nil {
				s.Log().Warn("reading all ACLs again, as a change notice is malformed", "znode", paths[i], "error", err)
				return changes.loadAll(ctx)
			}
			patterns = append(patterns, pattern)
		}
		return s.LoadACLs(ctx, authorizer, patterns)
	}
	return changes.follow(ctx, loaded)
}
