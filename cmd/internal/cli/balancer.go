package cli

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

var balancerModes = []string{"off", "advise", "heal", "full"}

func balancerCommand(a *app) *cobra.Command {
	t := &target{app: a}
	var mode, reason string
	var dryRun bool
	command := &cobra.Command{
		Use:   "balancer",
		Short: "Show what the controller's balancer does and would do, or set its mode",
		Long: `Show the balancer's last decision, what it would do next, and what holds it back.

  off     does nothing
  advise  shows the plan that it would run (the default)
  heal    restores lost copies, mends racks, and relieves disks past 80%
  full    also evens out replicas, bytes and traffic`,
		Example: `  klamm balancer
  klamm balancer --mode heal`,
		RunE: func(command *cobra.Command, _ []string) error {
			u := newUsage(command)
			t.check(u)
			u.needs("reason", "mode")
			u.needs("dry-run", "mode")
			if mode = strings.ToLower(strings.TrimSpace(mode)); mode != "" && !slices.Contains(balancerModes, mode) {
				u.fault("--mode is off, advise, heal or full, not %q", mode)
			}
			return t.runIfSound(command.Context(), u, func(ctx context.Context, cluster *client.Cluster) error {
				if mode != "" && !dryRun {
					if err := cluster.SetBalancerMode(ctx, mode, reason); err != nil {
						return err
					}
				}
				balancer, err := cluster.Balancer(ctx)
				switch {
				case err != nil && mode != "" && !dryRun:
					return both(errors.New("the mode is stored, but the balancer could not be asked"), err)
				case err != nil:
					return err
				case dryRun:
					a.say("Would set the mode to %s. This is how things stand now:", mode)
				}
				return a.print(render.Balancer(balancer, time.Now()))
			})
		},
	}
	command.Flags().StringVar(&mode, "mode", "", "set it to `off|advise|heal|full`, which also ends a pause")
	complete(command, "mode", balancerModes...)
	addChangeFlags(command, &reason, &dryRun)
	t.addFlags(command)
	return command
}
