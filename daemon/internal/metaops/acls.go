package metaops

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/meta"
)

func invalidACL(fault error) error {
	if fault == nil {
		return nil
	}
	return meta.Refuse(kerr.InvalidRequest, "Invalid ACL: %v.", fault)
}

// PatternOf is the resources that a new ACL is for.
func PatternOf(creation kmsg.CreateACLsRequestCreation) auth.Pattern {
	return auth.Pattern{Type: creation.ResourceType, Name: creation.ResourceName, Kind: creation.ResourcePatternType}
}

func entryOf(creation kmsg.CreateACLsRequestCreation) auth.Entry {
	return auth.Entry{Principal: auth.Principal(creation.Principal), Host: creation.Host, Operation: creation.Operation, Permission: creation.PermissionType}
}

// CreateACLs writes all the new entries of a pattern in one step. One that exists already counts as a success.
func (o Ops) CreateACLs(ctx context.Context, request *kmsg.CreateACLsRequest) *kmsg.CreateACLsResponse {
	response := request.ResponseKind().(*kmsg.CreateACLsResponse)
	response.Results = make([]kmsg.CreateACLsResponseResult, len(request.Creations))
	settle := func(i int, err error) { response.Results[i].ErrorCode, response.Results[i].ErrorMessage = outcome(err) }

	layoutErr, byPattern := o.Session.EnsureACLLayout(ctx), map[auth.Pattern][]int{}
	for i, creation := range request.Creations {
		pattern := PatternOf(creation)
		if err := cmp.Or(invalidACL(pattern.Check()), invalidACL(entryOf(creation).Check()), layoutErr); err != nil {
			settle(i, err)
		} else {
			byPattern[pattern] = append(byPattern[pattern], i)
		}
	}
	for pattern, indexes := range byPattern {
		err := o.Session.UpdateACLs(ctx, pattern, func(entries []auth.Entry) []auth.Entry {
			for _, i := range indexes {
				entries = append(entries, entryOf(request.Creations[i]))
			}
			entries, _ = distinct(entries, func(entry auth.Entry) auth.Entry { return entry })
			return entries
		})
		for _, i := range indexes {
			settle(i, err)
		}
	}
	return response
}

// DeleteACLs removes what each filter selects, and lists it.
func (o Ops) DeleteACLs(ctx context.Context, request *kmsg.DeleteACLsRequest) *kmsg.DeleteACLsResponse {
	response := request.ResponseKind().(*kmsg.DeleteACLsResponse)
	patterns, listErr := o.Session.ACLPatterns(ctx)
	for _, asked := range request.Filters {
		var result kmsg.DeleteACLsResponseResult
		filter := auth.Filter(asked)
		err := cmp.Or(invalidACL(filter.Check()), listErr)
		for _, pattern := range patterns {
			if err == nil && filter.SelectsPattern(pattern) {
				var removed []kmsg.DeleteACLsResponseResultMatchingACL
				removed, err = o.deleteEntries(ctx, pattern, filter)
				result.MatchingACLs = append(result.MatchingACLs, removed...)
			}
		}
		result.ErrorCode, result.ErrorMessage = outcome(err)
		response.Results = append(response.Results, result)
	}
	return response
}

func (o Ops) deleteEntries(ctx context.Context, pattern auth.Pattern, filter auth.Filter) (removed []kmsg.DeleteACLsResponseResultMatchingACL, err error) {
	err = o.Session.UpdateACLs(ctx, pattern, func(entries []auth.Entry) []auth.Entry {
		removed = nil
		for _, entry := range entries {
			if filter.SelectsEntry(entry) {
				removed = append(removed, kmsg.DeleteACLsResponseResultMatchingACL{
					ResourceType: pattern.Type, ResourceName: pattern.Name, ResourcePatternType: pattern.Kind,
					Principal: string(entry.Principal), Host: entry.Host, Operation: entry.Operation, PermissionType: entry.Permission,
				})
			}
		}
		return slices.DeleteFunc(entries, filter.SelectsEntry)
	})
	if err != nil {
		return nil, err
	}
	return removed, nil
}

// DescribeACLs lists the stored ACLs that the request selects.
func (o Ops) DescribeACLs(ctx context.Context, request *kmsg.DescribeACLsRequest) *kmsg.DescribeACLsResponse {
	var acls auth.ACLs
	patterns, err := o.Session.ACLPatterns(ctx)
	if filter := filterOf(request); err == nil {
		acls, err = o.Session.ACLs(ctx, slices.DeleteFunc(patterns, func(pattern auth.Pattern) bool { return !filter.SelectsPattern(pattern) }))
	}
	response := SelectACLs(acls, request)
	if err != nil {
		response.ErrorCode, response.ErrorMessage = outcome(err)
	}
	return response
}

func filterOf(request *kmsg.DescribeACLsRequest) auth.Filter {
	return auth.Filter{
		ResourceType: request.ResourceType, ResourceName: request.ResourceName, ResourcePatternType: request.ResourcePatternType,
		Principal: request.Principal, Host: request.Host, Operation: request.Operation, PermissionType: request.PermissionType,
	}
}

// SelectACLs answers a DescribeACLs from the given ones.
func SelectACLs(acls auth.ACLs, request *kmsg.DescribeACLsRequest) *kmsg.DescribeACLsResponse {
	response, filter := request.ResponseKind().(*kmsg.DescribeACLsResponse), filterOf(request)
	if err := filter.Check(); err != nil {
		response.ErrorCode, response.ErrorMessage = outcome(invalidACL(err))
		return response
	}
	for _, pattern := range slices.SortedFunc(maps.Keys(acls), func(a, b auth.Pattern) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
	}) {
		resource := kmsg.DescribeACLsResponseResource{ResourceType: pattern.Type, ResourceName: pattern.Name, ResourcePatternType: pattern.Kind}
		for _, entry := range acls[pattern] {
			if filter.SelectsPattern(pattern) && filter.SelectsEntry(entry) {
				resource.ACLs = append(resource.ACLs, kmsg.DescribeACLsResponseResourceACL{
					Principal: string(entry.Principal), Host: entry.Host, Operation: entry.Operation, PermissionType: entry.Permission,
				})
			}
		}
		if len(resource.ACLs) > 0 {
			response.Resources = append(response.Resources, resource)
		}
	}
	return response
}

// ACLsOf gathers entries by pattern.
func ACLsOf(creations []kmsg.CreateACLsRequestCreation) auth.ACLs {
	acls := auth.ACLs{}
	for _, creation := range creations {
		acls[PatternOf(creation)] = append(acls[PatternOf(creation)], entryOf(creation))
	}
	return acls
}
