package cli

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/admin"
)

// aclFlags is the flags that describe ACLs. Names may hold commas, so a flag is repeated to give several.
type aclFlags struct {
	names                                            map[kmsg.ACLResourceType]*[]string
	patternType                                      string
	principals, operations                           []string
	allowed, denied, allowedHosts, deniedHosts       []string
	cluster, asProducer, asConsumer, idempotentWrite bool
}

// aclResourceKinds has, for each type of resource, its flag and its operations besides All.
var aclResourceKinds = []struct {
	kind                           kmsg.ACLResourceType
	flag, help                     string
	operations, producer, consumer string
}{
	{kmsg.ACLResourceTypeTopic, "topic", "a topic's `name`, or * for all", "Read Write Create Delete Alter Describe DescribeConfigs AlterConfigs", "Write Describe Create", "Read Describe"},
	{kmsg.ACLResourceTypeGroup, "group", "a group's `name`, or * for all", "Read Describe Delete", "", "Read"},
	{kmsg.ACLResourceTypeCluster, "", "", "Create Alter Describe ClusterAction DescribeConfigs AlterConfigs IdempotentWrite", "", ""},
	{kmsg.ACLResourceTypeTransactionalId, "transactional-id", "a transactional `id`, or * for all", "Write Describe", "Write Describe", ""},
	{kmsg.ACLResourceTypeDelegationToken, "delegation-token", "a token's `id`; only Kafka's brokers heed these", "Describe", "", ""},
	{kmsg.ACLResourceTypeUser, "user-principal", "the `principal` that tokens are for; only Kafka's brokers heed these", "CreateTokens DescribeTokens", "", ""},
}

func (f *aclFlags) addACLFlags(command *cobra.Command) {
	flags := command.Flags()
	f.names = map[kmsg.ACLResourceType]*[]string{kmsg.ACLResourceTypeCluster: {"kafka-cluster"}}
	flags.BoolVar(&f.cluster, "cluster", false, "the cluster itself")
	for _, resource := range aclResourceKinds {
		if resource.flag != "" {
			f.names[resource.kind] = flags.StringArray(resource.flag, nil, resource.help)
		}
	}
	flags.StringVar(&f.patternType, "resource-pattern-type", "literal", "`literal` or prefixed; to list or remove also any, or match for all that cover the name")
	complete(command, "resource-pattern-type", "literal", "prefixed", "any", "match")
	flags.StringArrayVar(&f.allowed, "allow-principal", nil, "`principal` to allow, such as User:alice or User:*")
	flags.StringArrayVar(&f.denied, "deny-principal", nil, "`principal` to deny, whatever else allows it")
	flags.StringArrayVar(&f.allowedHosts, "allow-host", nil, "IP `address` that is allowed (default: *)")
	flags.StringArrayVar(&f.deniedHosts, "deny-host", nil, "IP `address` that is denied (default: *)")
	flags.StringArrayVar(&f.operations, "operation", nil, "`operation`, such as Read, Write or Describe (default: All)")
	flags.BoolVar(&f.asProducer, "producer", false, "the operations that a producer needs")
	flags.BoolVar(&f.idempotentWrite, "idempotent", false, "with --producer, also IdempotentWrite on the cluster")
	flags.BoolVar(&f.asConsumer, "consumer", false, "the operations that a consumer needs")
	flags.StringArrayVar(&f.principals, "principal", nil, "list only the ACLs of this `principal`")
}

// resources returns a filter for each resource that is named. To list none is to list all.
func (f *aclFlags) resources(u *usage, action string) (resources []admin.ACL) {
	pattern, err := kmsg.ParseACLResourcePatternType(f.patternType)
	switch {
	case err != nil:
		u.fault("--resource-pattern-type must be literal, prefixed, any or match")
	case action == "add" && pattern != kmsg.ACLResourcePatternTypeLiteral && pattern != kmsg.ACLResourcePatternTypePrefixed:
		u.fault("--resource-pattern-type must be literal or prefixed to add ACLs")
	}
	for _, resource := range aclResourceKinds {
		for _, name := range *f.names[resource.kind] {
			filter := admin.ACL{ResourceType: resource.kind, ResourceName: strings.TrimSpace(name), PatternType: pattern}
			switch {
			case filter.ResourceName == "":
				u.fault("--%s is empty; give it a name, or * for all", resource.flag)
			case resource.kind != kmsg.ACLResourceTypeCluster:
				resources = append(resources, filter)
			case f.cluster || f.idempotentWrite:
				filter.PatternType = kmsg.ACLResourcePatternTypeLiteral
				resources = append(resources, filter)
			}
		}
	}
	if resources == nil && action == "list" {
		return []admin.ACL{{}}
	} else if resources == nil && action != "" {
		u.fault("--%s needs a resource: --topic, --group, --cluster or --transactional-id", action)
	}
	return resources
}

// acls returns what the flags say for each resource. Without principals, that is the resources themselves.
func (f *aclFlags) acls(u *usage, action string, resources []admin.ACL) (acls []admin.ACL) {
	u.exclusive("producer", "operation", "deny-principal", "deny-host")
	u.exclusive("consumer", "operation", "deny-principal", "deny-host")
	u.needs("producer", "topic", "allow-principal")
	u.needs("consumer", "topic", "group", "allow-principal")
	u.needs("idempotent", "producer")
	u.needs("allow-host", "allow-principal")
	u.needs("deny-host", "deny-principal")
	if !f.asProducer {
		u.exclusive("consumer", "cluster", "transactional-id")
	}
	grants := slices.Concat(grantsOf(u, kmsg.ACLPermissionTypeAllow, f.allowed, f.allowedHosts, action), grantsOf(u, kmsg.ACLPermissionTypeDeny, f.denied, f.deniedHosts, action))
	if grants == nil {
		if action == "add" || f.operations != nil { // Kafka would pass over --operation, and remove everything
			u.fault("--%s needs --allow-principal or --deny-principal here", action)
		}
		return resources
	}
	for _, resource := range resources {
		for _, operation := range f.operationsOn(u, resource.ResourceType) {
			for _, acl := range grants {
				acl.ResourceType, acl.ResourceName, acl.PatternType, acl.Operation = resource.ResourceType, resource.ResourceName, resource.PatternType, operation
				acls = append(acls, acl)
			}
		}
	}
	return acls
}

func grantsOf(u *usage, permission kmsg.ACLPermissionType, principals, hosts []string, action string) (grants []admin.ACL) {
	if hosts == nil {
		hosts = []string{"*"}
	}
	for _, host := range hosts {
		host = strings.TrimSpace(host)
		// A host name would match nobody. One that is stored already can still be removed.
		if _, err := netip.ParseAddr(host); err != nil && host != "*" && (action == "add" || host == "") {
			u.fault("the host %q must be an IP address or *", host)
		}
		for _, principal := range principals {
			if principal = strings.TrimSpace(principal); !strings.Contains(principal, ":") {
				u.fault("%q is not a principal; write it like User:alice", principal)
			}
			grants = append(grants, admin.ACL{Principal: principal, Host: host, Permission: permission})
		}
	}
	return grants
}

func (f *aclFlags) operationsOn(u *usage, kind kmsg.ACLResourceType) (operations []kmsg.ACLOperation) {
	names, supported := slices.Clone(f.operations), ""
	for _, resource := range aclResourceKinds {
		if resource.kind != kind {
			continue
		}
		supported = resource.operations + " All"
		if f.asProducer {
			names = append(names, strings.Fields(resource.producer)...)
		}
		if f.asConsumer {
			names = append(names, strings.Fields(resource.consumer)...)
		}
	}
	if f.idempotentWrite && kind == kmsg.ACLResourceTypeCluster {
		names = append(names, "IdempotentWrite")
	}
	if names == nil && !f.asProducer && !f.asConsumer {
		names = []string{"All"}
	}
	for _, name := range names {
		operation, err := kmsg.ParseACLOperation(strings.TrimSpace(name))
		if err != nil || !slices.Contains(strings.Fields(strings.ToUpper(supported)), strings.ReplaceAll(operation.String(), "_", "")) {
			u.fault("--operation %s: resources of type %v have only %s", name, kind, strings.ReplaceAll(supported, " ", ", "))
		}
		operations = append(operations, operation)
	}
	return operations
}
