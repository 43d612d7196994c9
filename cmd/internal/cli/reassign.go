package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"klamm/cmd/internal/render"
	"klamm/daemon/client"
	"klamm/reassign"
)

type reassignment struct {
	target
	planFile, topicsFile, brokerList string
	generation                       reassign.GenerateOptions
	execution                        reassign.ExecuteOptions
	preserveThrottles                bool
	plan                             reassign.Plan
}

func reassignCommand(a *app) *cobra.Command {
	r := &reassignment{target: target{app: a}}
	command := &cobra.Command{
		Use:     "kafka-reassign-partitions",
		Aliases: []string{"reassign"},
		Short:   "Move partitions between brokers",
		Example: `  klamm reassign --generate --topics-to-move-json-file topics.json --broker-list 1,2,3 | tail -1 > plan.json
  klamm reassign --execute --reassignment-json-file plan.json --throttle 50000000 --wait
  klamm reassign --list
  klamm reassign --cancel --reassignment-json-file plan.json`,
		RunE: r.execute,
	}
	flags := command.Flags()
	flags.Bool("generate", false, "propose a plan; changes nothing")
	flags.Bool("execute", false, "start a plan's moves")
	flags.Bool("verify", false, "compare the cluster with a plan, and clear the throttles once nothing moves")
	flags.Bool("list", false, "list the moves under way")
	flags.Bool("cancel", false, "stop a plan's unfinished moves")
	flags.StringVar(&r.planFile, "reassignment-json-file", "", "the plan `file`, - for stdin: "+`{"version":1,"partitions":[{"topic":"a","partition":0,"replicas":[1,2]}]}`)
	flags.StringVar(&r.topicsFile, "topics-to-move-json-file", "", "`file` of topics to plan for: "+`{"version":1,"topics":[{"topic":"a"}]}`)
	flags.StringVar(&r.brokerList, "broker-list", "", "the `brokers` to place them on, as 0,1,2")
	flags.BoolVar(&r.generation.IgnoreRacks, "disable-rack-aware", false, "plan without regard to racks")
	flags.Int64Var(&r.execution.Throttle.BytesPerSecond, "throttle", 0, "limit each broker's copying to this many `bytes` a second")
	flags.Int64Var(&r.execution.Throttle.LogDirBytesPerSecond, "replica-alter-log-dirs-throttle", 0, "limit copying between a broker's log dirs to this many `bytes` a second")
	flags.BoolVar(&r.execution.Additional, "additional", false, "start although other moves are under way, or change their throttle")
	flags.BoolVar(&r.preserveThrottles, "preserve-throttles", false, "leave the throttles in place")
	flags.BoolVar(&r.wait, "wait", false, "return when the moves have ended; exit 0 only if the cluster matches the plan")
	flags.BoolVar(&r.execution.DryRun, "dry-run", false, "check and show the change, but do not make it")
	r.addFlags(command)
	return command
}

func (r *reassignment) execute(command *cobra.Command, _ []string) error {
	u := newUsage(command)
	action := u.action(map[string][]string{
		"generate": {"topics-to-move-json-file", "broker-list", "disable-rack-aware"},
		"execute":  {"reassignment-json-file", "throttle", "replica-alter-log-dirs-throttle", "additional", "preserve-throttles", "wait", "dry-run"},
		"verify":   {"reassignment-json-file", "preserve-throttles", "wait", "dry-run"},
		"cancel":   {"reassignment-json-file", "preserve-throttles", "dry-run"},
		"list":     nil,
	})
	u.needs("generate", "topics-to-move-json-file", "broker-list")
	for _, planned := range []string{"execute", "verify", "cancel"} {
		u.needs(planned, "reassignment-json-file")
	}
	r.generation.Brokers = u.brokers("broker-list", r.brokerList, ",")
	checkThrottle(u, "throttle", &r.execution.Throttle.BytesPerSecond)
	checkThrottle(u, "replica-alter-log-dirs-throttle", &r.execution.Throttle.LogDirBytesPerSecond)
	if err := u.err(); err != nil {
		return err
	}
	if u.has("bootstrap-server") && u.has("zookeeper") { // Kafka 2.8 takes both here
		r.say("Warning: ignoring --zookeeper, because --bootstrap-server is given.")
	}
	if err := r.readFiles(command.Context(), action); err != nil {
		return err
	}
	return r.run(command.Context(), map[string]func(context.Context, *client.Cluster) error{
		"generate": r.generate, "execute": r.start, "verify": r.verify, "cancel": r.cancel, "list": r.list,
	}[action])
}

func checkThrottle(u *usage, name string, bytesPerSecond *int64) {
	if *bytesPerSecond == -1 { // Kafka's way to say "none"
		*bytesPerSecond = 0
	} else {
		u.atLeast(name, *bytesPerSecond, 1)
	}
}

func (r *reassignment) readFiles(ctx context.Context, action string) (err error) {
	if r.topicsFile != "" {
		r.generation.Topics, err = readFile(r.app, r.topicsFile, reassign.ReadTopics)
	} else if r.planFile != "" {
		r.plan, err = readFile(r.app, r.planFile, reassign.ReadPlan)
	}
	switch {
	case err != nil && len(r.generation.Topics) > 0:
		return r.withClusterFaults(ctx, err, func(ctx context.Context, cluster *client.Cluster) error {
			_, err := reassign.Generate(ctx, cluster, r.generation)
			return err
		})
	case err != nil && len(r.plan.Partitions) > 0 && action == "execute":
		return r.withClusterFaults(ctx, err, func(ctx context.Context, cluster *client.Cluster) error {
			_, err := reassign.Execute(ctx, cluster, r.plan, reassign.ExecuteOptions{Additional: r.execution.Additional, DryRun: true})
			return err
		})
	default:
		return err
	}
}

func (r *reassignment) generate(ctx context.Context, cluster *client.Cluster) error {
	proposal, err := reassign.Generate(ctx, cluster, r.generation)
	if err != nil {
		return err
	}
	return r.print(render.Proposal(proposal))
}

func (r *reassignment) start(ctx context.Context, cluster *client.Cluster) error {
	execution, err := reassign.Execute(ctx, cluster, r.plan, r.execution)
	if execution.Started == nil {
		return err
	}
	if len(execution.UnreachedBrokers) > 0 {
		r.say("Warning: no throttle was set on brokers %s, which are down.", render.IDs(execution.UnreachedBrokers))
	}
	waiting := r.wait && err == nil && !execution.DryRun
	if !waiting && !execution.DryRun && execution.Throttle != (reassign.Throttle{}) {
		r.say("Warning: You must run --verify once the reassignment completes, or the throttle stays. --verify --wait does both.")
	}
	// The way back is printed before the wait, unless it has to share one document with the outcome.
	if !waiting || r.format != render.JSON {
		err = both(err, r.print(render.Execution(execution)))
	}
	if !waiting || err != nil {
		return err
	}
	verification, err := r.follow(ctx, cluster)
	view := render.Verification(verification, cluster.ViaZooKeeper(), false)
	view.Value = struct {
		reassign.Execution
		Verification reassign.Verification `json:"verification"`
	}{execution, verification}
	return both(err, r.print(view))
}

func (r *reassignment) verify(ctx context.Context, cluster *client.Cluster) error {
	verification, err := r.follow(ctx, cluster)
	if verification.Partitions == nil {
		return err
	}
	return both(err, r.print(render.Verification(verification, cluster.ViaZooKeeper(), r.execution.DryRun)))
}

func (r *reassignment) follow(ctx context.Context, cluster *client.Cluster) (reassign.Verification, error) {
	verification, err := reassign.Verify(ctx, cluster, r.plan, reassign.VerifyOptions{
		Wait: r.wait, PreserveThrottles: r.preserveThrottles, DryRun: r.execution.DryRun,
	})
	r.warnOfLeftovers(verification.Cleared)
	if err == nil && r.wait && !verification.Complete {
		err = exitError{errors.New("nothing is moving, but the cluster does not match the plan; it was cancelled, replaced or never executed"), exitNotYet}
	}
	return verification, err
}

func (r *reassignment) cancel(ctx context.Context, cluster *client.Cluster) error {
	cancellation, err := reassign.Cancel(ctx, cluster, r.plan, reassign.CancelOptions{PreserveThrottles: r.preserveThrottles, DryRun: r.execution.DryRun})
	if cancellation.Cancelled == nil {
		return err
	}
	r.warnOfLeftovers(cancellation.Cleared)
	return both(err, r.print(render.Cancellation(cancellation)))
}

func (r *reassignment) warnOfLeftovers(cleared *reassign.ClearedThrottles) {
	if cleared != nil && len(cleared.UnreachedBrokers) > 0 {
		r.say("Warning: brokers %s are down and keep any throttle; run --verify when they are back.", render.IDs(cleared.UnreachedBrokers))
	}
}

func (r *reassignment) list(ctx context.Context, cluster *client.Cluster) error {
	list, err := reassign.List(ctx, cluster)
	if err != nil {
		return err
	}
	return r.print(render.Moves(list))
}
