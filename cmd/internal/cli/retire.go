package cli

import (
	"context"

	"github.com/spf13/cobra"

	"klamm/cmd/internal/render"
	"klamm/daemon/client"
	"klamm/reassign"
)

// retirement is what retire and replace share.
type retirement struct {
	target
	options  reassign.RetireOptions
	replaces bool
}

func retireCommand(a *app) *cobra.Command {
	r := &retirement{target: target{app: a}}
	return r.finish(&cobra.Command{
		Use:   "retire ID...",
		Short: "Move every replica off brokers, live or dead",
		Long: `Check that the other brokers are enough, span the racks and have room. Then move
every replica off these, planning again until they are empty.`,
		Example: `  klamm brokers retire 3 --dry-run
  klamm brokers retire 3 --throttle 50MB/s --wait`,
	})
}

func replaceCommand(a *app) *cobra.Command {
	r := &retirement{target: target{app: a}, replaces: true}
	return r.finish(&cobra.Command{
		Use:     "replace OLD NEW",
		Short:   "Give one broker exactly the replicas of another, which retires",
		Example: "  klamm brokers replace 3 7 --throttle 50MB/s --wait",
	})
}

func (r *retirement) finish(command *cobra.Command) *cobra.Command {
	command.RunE, command.ValidArgsFunction = r.execute, r.completer(knownBrokerNames)
	flags := command.Flags()
	flags.Var((*byteRate)(&r.options.BytesPerSecond), "throttle", "limit each broker's copying, as bytes a second, 50MB/s or none")
	flags.IntVar(&r.options.MovesPerBrokerMax, "max-moves-per-broker", 0, "bound the moves into or out of any one broker to this `many`; 0 is no bound")
	flags.BoolVar(&r.options.Force, "force", false, "go on although partitions would span fewer racks")
	flags.BoolVar(&r.options.Wait, "wait", false, "return once the brokers are empty")
	addChangeFlags(command, &r.options.Reason, &r.options.DryRun)
	r.addFlags(command)
	return command
}

func (r *retirement) execute(command *cobra.Command, args []string) error {
	u := newUsage(command)
	r.check(u)
	brokers := u.brokerOperands(args)
	if r.replaces && len(brokers) == 2 {
		brokers, r.options.Replacement = brokers[:1], &brokers[1]
	} else if r.replaces {
		u.fault("give the old broker's id, and then the new one's")
	}
	u.rate("throttle", r.options.BytesPerSecond)
	u.bound("max-moves-per-broker", &r.options.MovesPerBrokerMax)
	r.wait = true // Under Apache Kafka's controller the command moves the replicas itself, for as long as that takes.
	r.options.Unenforced = func() {
		r.say("Warning: the controller is not Klamm's, so this command must keep running, and new topics may still land on the broker. If it is stopped, run it again to carry on.")
	}
	return r.runIfSound(command.Context(), u, func(ctx context.Context, cluster *client.Cluster) error {
		progress := render.NewProgress(r.Stderr, isTerminal(r.Stderr))
		r.options.Report = progress.Show
		result, err := reassign.Retire(ctx, cluster, brokers, r.options)
		if progress.Close(); result.Brokers == nil {
			return err
		}
		return both(r.print(render.Retirement(result)), err)
	})
}
