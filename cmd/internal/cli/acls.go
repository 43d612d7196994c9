package cli

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/admin"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

// aclsRun is one run of kafka-acls.
type aclsRun struct {
	target
	aclFlags
	authorizer           string
	authorizerProperties []string
	force, dryRun        bool
}

func aclsCommand(a *app) *cobra.Command {
	r := &aclsRun{target: target{app: a}}
	command := &cobra.Command{
		Use:     "kafka-acls",
		Aliases: []string{"acls"},
		Short:   "List, add and remove ACLs",
		Example: `  klamm acls --add --allow-principal User:shop --producer --topic orders
  klamm acls --add --allow-principal User:audit --consumer --topic orders --group audit
  klamm acls --list --topic orders --resource-pattern-type match
  klamm acls --remove --allow-principal User:shop --producer --topic orders --force`,
		RunE: func(command *cobra.Command, _ []string) error { return r.perform(command.Context(), newUsage(command)) },
	}
	flags := command.Flags()
	flags.Bool("list", false, "list the ACLs of the named resources, or of all")
	flags.Bool("add", false, "add ACLs")
	flags.Bool("remove", false, "remove the ACLs described, or without a principal all those of the named resources")
	r.addACLFlags(command)
	flags.BoolVar(&r.force, "force", false, "remove without asking")
	flags.BoolVar(&r.dryRun, "dry-run", false, "show what would change, but change nothing")
	flags.StringArrayVar(&r.authorizerProperties, "authorizer-properties", nil, "Kafka's way to go through ZooKeeper: `zookeeper.connect=host:port`, or another zookeeper.* property")
	flags.StringVar(&r.authorizer, "authorizer", "", "")
	hide(flags, "authorizer")
	r.addFlags(command)
	return command
}

func (r *aclsRun) perform(ctx context.Context, u *usage) error {
	changing := []string{"allow-principal", "deny-principal", "allow-host", "deny-host", "producer", "consumer", "idempotent", "dry-run"}
	action := u.action(map[string][]string{"list": {"principal"}, "add": changing, "remove": changing})
	r.check(u)
	r.readAuthorizerFlags(u)
	resources := r.resources(u, action)
	var acls []admin.ACL
	if action == "add" || action == "remove" {
		acls = r.acls(u, action, resources)
	}
	if err := u.err(); err != nil {
		return err
	}
	if action == "remove" && !r.force && !r.dryRun {
		if err := r.confirmRemoval(ctx, acls); err != nil {
			return err
		}
	}
	return r.run(ctx, func(ctx context.Context, cluster *client.Cluster) error {
		switch action {
		case "add":
			return r.change(ctx, cluster, admin.AddACLs, acls, resources, render.AddedACLs)
		case "remove":
			return r.change(ctx, cluster, admin.RemoveACLs, acls, resources, render.RemovedACLs)
		}
		result, err := admin.ListACLs(ctx, cluster, resources)
		if err != nil {
			return err
		}
		result.ACLs = slices.DeleteFunc(result.ACLs, func(acl admin.ACL) bool { return r.principals != nil && !slices.Contains(r.principals, acl.Principal) })
		return r.print(render.ACLs(result, r.principals))
	})
}

func (r *aclsRun) readAuthorizerFlags(u *usage) {
	u.exclusive("authorizer-properties", "bootstrap-server", "zookeeper")
	if !slices.Contains([]string{"", "kafka.security.authorizer.AclAuthorizer", "kafka.security.auth.SimpleAclAuthorizer"}, r.authorizer) {
		u.fault("--authorizer: Klamm keeps ACLs only as kafka.security.authorizer.AclAuthorizer does")
	}
	if r.authorizerProperties == nil {
		return
	}
	r.properties = u.settings("authorizer-properties", r.authorizerProperties)
	if r.zooKeeper = r.properties["zookeeper.connect"]; r.zooKeeper == "" {
		u.fault("--authorizer-properties needs zookeeper.connect=host:port, not only %s", strings.Join(slices.Sorted(maps.Keys(r.properties)), ", "))
	}
}

func (r *aclsRun) change(ctx context.Context, cluster *client.Cluster, apply func(context.Context, *client.Cluster, []admin.ACL, bool) (admin.ACLs, error),
	acls, resources []admin.ACL, view func(changed, current admin.ACLs) render.View,
) error {
	changed, err := apply(ctx, cluster, acls, r.dryRun)
	if err != nil && len(changed.ACLs) == 0 {
		return err
	}
	var current admin.ACLs
	if err == nil && !r.dryRun {
		// The change may have taken away the caller's own right to list.
		if current, err = admin.ListACLs(ctx, cluster, resources); errors.Is(err, kerr.ClusterAuthorizationFailed) {
			err = nil
		}
	}
	return both(r.printChange(view(changed, current), changed.Warnings), err)
}

// confirmRemoval asks once, about the ACLs that would really go.
func (r *aclsRun) confirmRemoval(ctx context.Context, filters []admin.ACL) error {
	var doomed admin.ACLs
	err := r.run(ctx, func(ctx context.Context, cluster *client.Cluster) (err error) {
		doomed, err = admin.RemoveACLs(ctx, cluster, filters, true)
		return err
	})
	if err != nil || len(doomed.ACLs) == 0 {
		return err
	}
	if err := render.Print(r.Stderr, render.RemovedACLs(doomed, admin.ACLs{}), render.Table, true); err != nil {
		return err
	}
	sure, err := r.confirm(ctx)
	if err == nil && !sure {
		return errors.New("nothing was removed; answer y, or give --force")
	}
	return err
}
