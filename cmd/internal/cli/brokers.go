package cli

import (
	"context"

	"github.com/spf13/cobra"

	"klamm/admin"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

func brokersCommand(a *app) *cobra.Command {
	t := &target{app: a}
	command := &cobra.Command{
		Use:   "brokers",
		Short: "List the brokers, with their state, disks and traffic",
		Example: `  klamm brokers
  klamm brokers --output json | jq .controller`,
		RunE: func(command *cobra.Command, _ []string) error {
			u := newUsage(command)
			t.check(u)
			return t.runIfSound(command.Context(), u, func(ctx context.Context, cluster *client.Cluster) error {
				list, err := admin.ListBrokers(ctx, cluster)
				if err != nil {
					return err
				}
				return a.print(render.Brokers(list))
			})
		},
	}
	t.addFlags(command)
	return command
}
