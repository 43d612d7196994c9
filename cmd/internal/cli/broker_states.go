package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"klamm/admin"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

// stateCommand is what cordon, maintain and activate share.
type stateCommand struct {
	target
	options admin.StateOptions
	length  string
	change  func(context.Context, *client.Cluster, []int32, admin.StateOptions) (admin.StateChange, error)
}

func cordonCommand(a *app) *cobra.Command {
	s := &stateCommand{target: target{app: a}, change: admin.Cordon}
	return s.finish(&cobra.Command{
		Use:     "cordon ID...",
		Short:   "Keep new replicas off brokers",
		Example: `  klamm brokers cordon 3 --reason "suspect disk"`,
	}, "accepted for scripts; a cordon is in force at once")
}

func maintainCommand(a *app) *cobra.Command {
	s := &stateCommand{target: target{app: a}, change: admin.Maintain}
	command := &cobra.Command{
		Use:   "maintain ID...",
		Short: "Reserve brokers for stopping, and move their leaderships away",
		Long: `Reserve brokers for stopping. It is granted only if every partition stays at
min.insync.replicas with all holders counted as down. Otherwise it exits 3.`,
		Example: `  klamm brokers maintain 2 --wait --for 2h --reason "kernel update"
  klamm brokers activate 2 --wait`,
	}
	command.Flags().StringVar(&s.length, "for", "", "after this `time`, such as 2h, the balancer may heal a broker that is still away")
	return s.finish(command, "queue for the reservation, and return once others have taken over")
}

func activateCommand(a *app) *cobra.Command {
	s := &stateCommand{target: target{app: a}, change: admin.Activate}
	return s.finish(&cobra.Command{
		Use:     "activate ID...",
		Short:   "End a cordon, maintenance or retirement",
		Example: "  klamm brokers activate 2 --wait",
	}, "return once their leaderships are back")
}

func (s *stateCommand) finish(command *cobra.Command, waitHelp string) *cobra.Command {
	command.RunE, command.ValidArgsFunction = s.execute, s.completer(knownBrokerNames)
	command.Flags().BoolVar(&s.wait, "wait", false, waitHelp)
	addChangeFlags(command, &s.options.Reason, &s.options.DryRun)
	s.addFlags(command)
	return command
}

func (s *stateCommand) execute(command *cobra.Command, args []string) (err error) {
	u := newUsage(command)
	s.check(u)
	brokers := u.brokerOperands(args)
	if s.length != "" {
		if s.options.For, err = parseLength(s.length); err != nil || s.options.For <= 0 {
			u.fault("--for %q: write a positive length of time like 90m, 2h or 7d", s.length)
		}
	}
	s.options.Wait, s.options.Report = s.wait, func(what string) { s.say("Waiting for %s.", what) }
	return s.runIfSound(command.Context(), u, func(ctx context.Context, cluster *client.Cluster) error {
		change, err := s.change(ctx, cluster, brokers, s.options)
		if errors.Is(err, client.ErrNotEnforced) {
			return fmt.Errorf("%w; nothing was changed. klamm safe-to-stop, and klamm brokers roll, retire and replace, work with any controller", err)
		}
		if change.Brokers == nil {
			return err
		}
		if !change.Granted {
			err = answeredNo(err, "maintenance is not safe now; "+wayToMaintenance(change))
		}
		return both(s.print(render.StateChange(change)), err)
	})
}

func wayToMaintenance(change admin.StateChange) string {
	switch {
	case change.AtRisk[0].Never:
		return wayToSafety(change.AtRisk, render.IDs(change.Brokers))
	case len(change.Holders) > 0:
		return fmt.Sprintf("it is held for %s; add --wait to queue", render.Named("broker", change.Holders))
	}
	return "klamm health says what is in the way; add --wait to queue"
}
