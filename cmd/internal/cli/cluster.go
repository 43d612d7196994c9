package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"klamm/admin"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

func apiVersionsCommand(a *app) *cobra.Command {
	t := &target{app: a}
	command := &cobra.Command{
		Use:     "kafka-broker-api-versions",
		Short:   "Show which requests each broker takes",
		Example: `  klamm kafka-broker-api-versions --bootstrap-server localhost:9092`,
		RunE: func(command *cobra.Command, _ []string) error {
			u := newUsage(command)
			t.check(u)
			return t.runIfSound(command.Context(), u, func(ctx context.Context, cluster *client.Cluster) error {
				described, err := admin.DescribeAPIVersions(ctx, cluster)
				if described.Brokers == nil {
					return err
				}
				return both(err, a.print(render.APIVersions(described)))
			})
		},
	}
	t.addFlags(command)
	return command
}

func clusterCommand(a *app) *cobra.Command {
	t := &target{app: a}
	command := &cobra.Command{
		Use:       "kafka-cluster cluster-id",
		Short:     "Show the cluster's id",
		Example:   `  klamm kafka-cluster cluster-id --bootstrap-server localhost:9092`,
		ValidArgs: []string{"cluster-id"},
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] != "cluster-id" && args[0] != "unregister" {
				return errors.New("give the action cluster-id")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			if args[0] == "unregister" {
				return errors.New("only KRaft keeps the registrations of stopped brokers; on ZooKeeper one ends with its broker")
			}
			u := newUsage(command)
			t.check(u)
			return t.runIfSound(command.Context(), u, func(ctx context.Context, cluster *client.Cluster) error {
				id, err := clusterID(ctx, cluster, cmp.Or(time.Duration(t.timeout), defaultTimeout))
				if err != nil {
					return err
				}
				return a.print(render.ClusterID(id))
			})
		},
	}
	t.addFlags(command)
	flags := command.Flags()
	flags.StringVarP(&t.commandConfig, "config", "c", "", "")
	flags.StringVarP(&t.bootstrapServers, "broker-list", "b", "", "")
	flags.Int32P("id", "i", 0, "")
	hide(flags, "config", "broker-list", "id")
	return command
}
