package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"klamm/admin"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

func brokersCommand(a *app) *cobra.Command {
	t := &target{app: a}
	command := &cobra.Command{
		Use:   "brokers",
		Short: "List the brokers; cordon, maintain, retire, replace or restart them",
		Example: `  klamm brokers
  klamm brokers --output json | jq .controller
  klamm brokers maintain 2 --wait --reason "kernel update"
  klamm brokers retire 3 --throttle 50MB/s --wait
  klamm brokers roll --restart 'ssh "$KLAMM_BROKER_HOST" sudo systemctl restart klamm'`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unknown action %q; use cordon, maintain, retire, replace, activate or roll", args[0])
			}
			return nil
		},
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
	for _, build := range []func(*app) *cobra.Command{cordonCommand, maintainCommand, activateCommand, retireCommand, replaceCommand, rollCommand} {
		action := build(a)
		action.Flags().SortFlags = false
		action.PreRun = func(*cobra.Command, []string) { a.started = true }
		command.AddCommand(action)
	}
	return command
}

// brokerOperands reads ids that are given as arguments, each alone or in a list.
func (u *usage) brokerOperands(args []string) (ids []int32) {
	for _, word := range strings.Split(strings.Join(args, ","), ",") {
		id, err := strconv.ParseUint(strings.TrimSpace(word), 10, 31)
		switch {
		case len(args) == 0:
			u.fault("give a broker's id; klamm brokers lists them")
		case err != nil:
			u.fault("%q is not a broker id", word)
		case slices.Contains(ids, int32(id)):
			u.fault("broker %d is named twice", id)
		}
		ids = append(ids, int32(id))
	}
	return ids
}

// addChangeFlags adds what every command has that changes what operators want of the brokers.
func addChangeFlags(command *cobra.Command, reason *string, dryRun *bool) {
	command.Flags().StringVar(reason, "reason", "", "this `text` is stored with the change, for whoever finds it later")
	command.Flags().BoolVar(dryRun, "dry-run", false, "check and show the change, but do not make it")
}
