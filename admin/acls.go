package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

// ACL allows or denies one operation on some resources to one principal from one host.
// As a filter, it selects the ACLs that agree with all its fields that are not zero.
type ACL struct {
	ResourceType kmsg.ACLResourceType        `json:"resource_type"`
	ResourceName string                      `json:"resource_name"`
	PatternType  kmsg.ACLResourcePatternType `json:"pattern_type"`
	Principal    string                      `json:"principal"`
	Host         string                      `json:"host"`
	Operation    kmsg.ACLOperation           `json:"operation"`
	Permission   kmsg.ACLPermissionType      `json:"permission"`
}

// ACLs is a list of ACLs, ordered by resource.
type ACLs struct {
	ACLs   []ACL `json:"acls"`
	DryRun bool  `json:"dry_run,omitempty"`
	// Existing are those that AddACLs found stored already.
	Existing []ACL `json:"existing,omitempty"`
	// Warnings say why it is not known which were.
	Warnings []string `json:"warnings,omitempty"`
}

func orderedACLs(acls []ACL, dryRun bool) ACLs {
	acls = append([]ACL{}, acls...)
	slices.SortFunc(acls, func(a, b ACL) int {
		return cmp.Or(cmp.Compare(a.ResourceType, b.ResourceType), cmp.Compare(a.ResourceName, b.ResourceName), cmp.Compare(a.PatternType, b.PatternType),
			cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Permission, b.Permission))
	})
	return ACLs{ACLs: slices.Compact(acls), DryRun: dryRun}
}

func (a ACL) filter() kmsg.DeleteACLsRequestFilter {
	unlessEmpty := func(text string) *string {
		if text == "" {
			return nil
		}
		return &text
	}
	return kmsg.DeleteACLsRequestFilter{
		ResourceType: cmp.Or(a.ResourceType, kmsg.ACLResourceTypeAny), ResourceName: unlessEmpty(a.ResourceName),
		ResourcePatternType: cmp.Or(a.PatternType, kmsg.ACLResourcePatternTypeAny), Principal: unlessEmpty(a.Principal), Host: unlessEmpty(a.Host),
		Operation: cmp.Or(a.Operation, kmsg.ACLOperationAny), PermissionType: cmp.Or(a.Permission, kmsg.ACLPermissionTypeAny),
	}
}

func aclsIn(response *kmsg.DescribeACLsResponse) (acls []ACL) {
	for _, r := range response.Resources {
		for _, e := range r.ACLs {
			acls = append(acls, ACL{r.ResourceType, r.ResourceName, r.ResourcePatternType, e.Principal, e.Host, e.Operation, e.PermissionType})
		}
	}
	return acls
}

// ListACLs returns the ACLs that any of the filters selects.
func ListACLs(ctx context.Context, cluster *client.Cluster, filters []ACL) (ACLs, error) {
	var acls []ACL
	for _, filter := range filters {
		f := filter.filter()
		response, err := (&kmsg.DescribeACLsRequest{
			ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
			Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
		}).RequestWith(ctx, cluster)
		if err == nil {
			err = client.Refusal(response.ErrorCode, response.ErrorMessage)
		}
		if err != nil {
			return ACLs{}, err
		}
		acls = append(acls, aclsIn(response)...)
	}
	return orderedACLs(acls, false), nil
}

// AddACLs stores the ACLs that are not there yet. It returns all that were asked for.
func AddACLs(ctx context.Context, cluster *client.Cluster, acls []ACL, dryRun bool) (ACLs, error) {
	wanted, request := orderedACLs(acls, dryRun), kmsg.NewPtrCreateACLsRequest()
	var faults []error
	for _, acl := range wanted.ACLs {
		creation := kmsg.CreateACLsRequestCreation{
			ResourceType: acl.ResourceType, ResourceName: acl.ResourceName, ResourcePatternType: acl.PatternType,
			Principal: acl.Principal, Host: acl.Host, Operation: acl.Operation, PermissionType: acl.Permission,
		}
		if err := client.CheckACL(creation); err != nil {
			faults = append(faults, refusal(kerr.InvalidRequest, "%v", err))
		}
		request.Creations = append(request.Creations, creation)
	}
	if len(faults) > 0 {
		return ACLs{}, eachOnce(faults)
	}
	var err error
	if wanted.Existing, err = storedAmong(ctx, cluster, wanted.ACLs); err != nil {
		// One may be allowed to add ACLs but not to list them. Any other cause would stop the real change too.
		if !errors.Is(err, kerr.ClusterAuthorizationFailed) {
			return ACLs{}, err
		}
		wanted.Warnings = []string{fmt.Sprintf("it is not known which of the ACLs existed already: %v", err)}
	}
	if dryRun {
		return wanted, nil
	}
	response, err := request.RequestWith(ctx, cluster)
	if err != nil {
		return ACLs{}, err
	}
	for _, result := range response.Results {
		faults = append(faults, client.Refusal(result.ErrorCode, result.ErrorMessage))
	}
	if err := eachOnce(faults); err != nil {
		return ACLs{}, err
	}
	return wanted, awaitACLs(ctx, cluster, wanted.ACLs, true)
}

// storedAmong takes ACLs in order, and asks once for each resource.
func storedAmong(ctx context.Context, cluster *client.Cluster, acls []ACL) ([]ACL, error) {
	var resources []ACL
	for _, acl := range acls {
		resources = append(resources, ACL{ResourceType: acl.ResourceType, ResourceName: acl.ResourceName, PatternType: acl.PatternType})
	}
	stored, err := ListACLs(ctx, cluster, slices.Compact(resources))
	return slices.DeleteFunc(stored.ACLs, func(acl ACL) bool { return !slices.Contains(acls, acl) }), err
}

// RemoveACLs deletes the ACLs that any of the filters selects, and returns them.
func RemoveACLs(ctx context.Context, cluster *client.Cluster, filters []ACL, dryRun bool) (ACLs, error) {
	if dryRun {
		selected, err := ListACLs(ctx, cluster, filters)
		selected.DryRun = true
		return selected, err
	}
	request := kmsg.NewPtrDeleteACLsRequest()
	for _, filter := range filters {
		request.Filters = append(request.Filters, filter.filter())
	}
	response, err := request.RequestWith(ctx, cluster)
	if err != nil {
		return ACLs{}, err
	}
	var removed []ACL
	var faults []error
	for _, result := range response.Results {
		faults = append(faults, client.Refusal(result.ErrorCode, result.ErrorMessage))
		for _, m := range result.MatchingACLs {
			if faults = append(faults, client.Refusal(m.ErrorCode, m.ErrorMessage)); m.ErrorCode == 0 {
				removed = append(removed, ACL{m.ResourceType, m.ResourceName, m.ResourcePatternType, m.Principal, m.Host, m.Operation, m.PermissionType})
			}
		}
	}
	if err = eachOnce(faults); err == nil {
		err = awaitACLs(ctx, cluster, removed, false)
	}
	return orderedACLs(removed, false), err
}

func awaitACLs(ctx context.Context, cluster *client.Cluster, acls []ACL, present bool) error {
	err := cluster.AwaitACLs(ctx, func(response *kmsg.DescribeACLsResponse) bool {
		inForce := map[ACL]bool{}
		for _, acl := range aclsIn(response) {
			inForce[acl] = true
		}
		return !slices.ContainsFunc(acls, func(acl ACL) bool { return inForce[acl] != present })
	})
	if err != nil && !errors.Is(err, client.ErrPending) {
		return fmt.Errorf("the change is stored, but not known to be in force: %w", err)
	}
	return err
}

// eachOnce joins the faults, of which many ACLs tend to share one.
func eachOnce(faults []error) error {
	var joined *multierror.Error
	seen := map[string]bool{}
	for _, fault := range faults {
		if fault != nil && !seen[fault.Error()] {
			seen[fault.Error()], joined = true, multierror.Append(joined, fault)
		}
	}
	return joined.ErrorOrNil()
}
