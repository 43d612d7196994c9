package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"klamm/cmd/internal/render"
	"klamm/daemon/client"
	"klamm/reassign"
)

type reassignment struct {
	target
	planFile, job string
	generation    generation
	execution     reassign.ExecuteOptions
	plan          reassign.Plan
	awaits        bool // --wait was given
	allowEmpty    bool
}

func reassignCommand(a *app) *cobra.Command {
	r := &reassignment{target: target{app: a}}
	command := &cobra.Command{
		Use:     "kafka-reassign-partitions [JOB]",
		Aliases: []string{"reassign"},
		Short:   "Move partitions between brokers",
		Example: `  klamm reassign --generate --out plan.json
  klamm reassign --execute --reassignment-json-file plan.json --throttle 50MB/s --max-moves-per-broker 2
  klamm reassign --list
  klamm reassign --alter 7 --throttle 200MB/s
  klamm reassign --verify 7 --wait
  klamm reassign --cancel 7
  klamm reassign --rollback 7 --wait`,
		Args: jobArgument,
		RunE: r.execute,
	}
	flags := command.Flags()
	flags.Bool("generate", false, "propose a plan; changes nothing")
	flags.Bool("execute", false, "start a plan's moves, as a job if the controller is Klamm's")
	flags.Bool("verify", false, "compare the cluster with a plan or a JOB, and clear leftover throttles once nothing moves")
	flags.Bool("list", false, "list the moves under way and the jobs, with their progress")
	flags.Bool("cancel", false, "stop the unfinished moves of a plan or a JOB")
	flags.StringVar(&r.job, "pause", "", "start no more of this `job`'s moves")
	flags.StringVar(&r.job, "resume", "", "carry on with a paused `job`")
	flags.StringVar(&r.job, "alter", "", "change the limits of a running `job`")
	flags.StringVar(&r.job, "rollback", "", "put back what this `job` has moved")
	flags.StringVar(&r.planFile, "reassignment-json-file", "", "the plan `file`, - for stdin: "+`{"version":1,"partitions":[{"topic":"a","partition":0,"replicas":[1,2]}]}`)
	r.generation.addFlags(command)
	flags.Var((*byteRate)(&r.execution.Throttle.BytesPerSecond), "throttle", "limit each broker's copying, as bytes a second, 50MB/s or none")
	flags.Var((*byteRate)(&r.execution.Throttle.LogDirBytesPerSecond), "replica-alter-log-dirs-throttle", "limit copying between a broker's log dirs, likewise")
	flags.IntVar(&r.execution.MovesPerBrokerMax, "max-moves-per-broker", 0, "bound the moves into or out of any one broker to this `many`; 0 is no bound")
	flags.BoolVar(&r.execution.Elect, "elect", false, "end each move on its preferred leader")
	flags.BoolVar(&r.execution.Additional, "additional", false, "start although other moves are under way, or change their limits")
	flags.BoolVar(&r.allowEmpty, "allow-empty", false, "exit 0 if the plan names no partition")
	flags.BoolVar(&r.execution.Force, "force", false, "start although a disk would be overfilled; roll back around partitions that have changed since")
	flags.BoolVar(&r.execution.PreserveThrottles, "preserve-throttles", false, "leave the throttles in place")
	flags.BoolVar(&r.awaits, "wait", false, "return when the moves have ended; exit 0 only if the cluster matches the plan")
	flags.BoolVar(&r.execution.DryRun, "dry-run", false, "check and show the change, but do not make it")
	r.addFlags(command)
	r.offerJobs(command)
	return command
}

func (r *reassignment) execute(command *cobra.Command, args []string) error {
	u := newUsage(command)
	limits := []string{"throttle", "replica-alter-log-dirs-throttle", "max-moves-per-broker", "dry-run"}
	starting := slices.Concat(limits, []string{"elect", "additional", "force", "preserve-throttles", "wait"})
	action := u.action(map[string][]string{
		"generate": generateFlags,
		"execute":  slices.Concat(starting, []string{"reassignment-json-file", "allow-empty"}),
		"verify":   {"reassignment-json-file", "preserve-throttles", "wait", "dry-run"},
		"cancel":   {"reassignment-json-file", "preserve-throttles", "dry-run"},
		"list":     nil,
		"rollback": starting,
		"pause":    limits,
		"resume":   limits,
		"alter":    limits,
	})
	u.needs("execute", "reassignment-json-file")
	r.checkJobFlags(u, action, args)
	if u.has("bootstrap-server") && u.has("zookeeper") && u.err() == nil { // Kafka 2.8 takes both here
		r.say("Warning: ignoring --zookeeper, because --bootstrap-server is given.")
	}
	if action == "generate" {
		return r.generation.run(command.Context(), u, &r.target)
	}
	if err := u.err(); err != nil {
		return err
	}
	// Against Apache Kafka the command itself feeds the moves, for as long as that takes.
	r.execution.CarryOn = r.awaits || r.execution.MovesPerBrokerMax > 0 || r.execution.Elect
	r.wait = r.awaits || action == "rollback" || action == "execute" && r.execution.CarryOn
	if err := r.readPlan(command.Context(), action); err != nil {
		return err
	}
	if action == "execute" && len(r.plan.Partitions) == 0 {
		return r.startNothing()
	}
	return r.run(command.Context(), map[string]func(context.Context, *client.Cluster) error{
		"execute": r.start, "rollback": r.start, "verify": r.verify, "cancel": r.cancel, "list": r.list,
		"pause": r.alterJob(new(true)), "resume": r.alterJob(new(false)), "alter": r.alterJob(nil),
	}[action])
}

func (r *reassignment) readPlan(ctx context.Context, action string) (err error) {
	if r.planFile == "" {
		return nil
	}
	r.plan, err = readFile(r.app, r.planFile, func(file io.Reader) (reassign.Plan, error) {
		plan, err := reassign.ReadPlan(file)
		switch {
		case action != "execute" || !errors.Is(err, reassign.ErrEmptyPlan):
			return plan, err
		case r.allowEmpty:
			return plan, nil
		default:
			return plan, fmt.Errorf("%w; add --allow-empty if that is no error", err)
		}
	})
	if err == nil || len(r.plan.Partitions) == 0 || action != "execute" {
		return err
	}
	return r.withClusterFaults(ctx, err, func(ctx context.Context, cluster *client.Cluster) error {
		options := r.execution
		options.DryRun = true
		_, err := reassign.Execute(ctx, cluster, r.plan, options)
		return err
	})
}

// startNothing needs no cluster, so a scheduled run with nothing to do is not refused while other moves run.
func (r *reassignment) startNothing() error {
	return r.print(render.Execution(reassign.Execution{
		Started: []reassign.Assignment{}, LogDirMoves: []reassign.LogDirMove{}, UnreachedBrokers: []int32{},
		Rollback: reassign.Plan{Version: 1, Partitions: []reassign.Assignment{}}, DryRun: r.execution.DryRun,
	}))
}

// begin has the default timeout even if what follows it has none.
func (r *reassignment) begin(ctx context.Context, cluster *client.Cluster) (reassign.Execution, error) {
	if r.timeout == 0 && !r.awaits {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultTimeout)
		defer cancel()
	}
	if r.job != "" {
		return reassign.Rollback(ctx, cluster, r.job, r.execution)
	}
	return reassign.Execute(ctx, cluster, r.plan, r.execution)
}

func (r *reassignment) start(ctx context.Context, cluster *client.Cluster) error {
	execution, err := r.begin(ctx, cluster)
	if execution.Started == nil {
		return err
	}
	waiting := (r.awaits || execution.NeedsAwait) && err == nil && !execution.DryRun
	r.warnOfDuties(execution, waiting)
	// The way back is printed before the wait, unless it has to share one document with the outcome.
	if !waiting || r.format != render.JSON {
		err = both(err, r.print(render.Execution(execution)))
	}
	if !waiting || err != nil {
		return err
	}
	verification, err := r.follow(true, func(report func(reassign.Overview)) (reassign.Verification, error) {
		return reassign.Await(ctx, cluster, execution, report)
	})
	if execution.NeedsAwait && errors.Is(err, context.Canceled) {
		r.say("No more moves will start, and any throttle stays, until the same command is run again.")
	}
	view := render.Verification(verification, cluster.ViaZooKeeper(), false)
	view.Value = struct {
		reassign.Execution
		Verification reassign.Verification `json:"verification"`
	}{execution, verification}
	return both(err, r.print(view))
}

// warnOfDuties says what is left to the operator where no job sees to it.
func (r *reassignment) warnOfDuties(execution reassign.Execution, waiting bool) {
	if len(execution.UnreachedBrokers) > 0 {
		r.say("Warning: no throttle was set on brokers %s, which are down.", render.IDs(execution.UnreachedBrokers))
	}
	throttleStays := execution.Job == "" && execution.Throttle != reassign.Throttle{}
	switch {
	case execution.NeedsAwait || waiting && throttleStays:
		r.say("Warning: the controller is not Klamm's and keeps no jobs, so this command must keep running to see the plan through. If it is stopped, run it again to carry on.")
	case throttleStays && !waiting && !execution.DryRun:
		r.say("Warning: You must run --verify once the reassignment completes, or the throttle stays. --verify --wait does both.")
	}
}

func (r *reassignment) verify(ctx context.Context, cluster *client.Cluster) (err error) {
	if r.job != "" {
		if r.plan, err = reassign.JobPlan(ctx, cluster, r.job); err != nil {
			return err
		}
	}
	verification, err := r.follow(r.awaits, func(report func(reassign.Overview)) (reassign.Verification, error) {
		return reassign.Verify(ctx, cluster, r.plan, reassign.VerifyOptions{
			Wait: r.awaits, PreserveThrottles: r.execution.PreserveThrottles, DryRun: r.execution.DryRun, Report: report,
		})
	})
	if verification.Partitions == nil {
		return err
	}
	return both(err, r.print(render.Verification(verification, cluster.ViaZooKeeper(), r.execution.DryRun)))
}

// follow shows progress while verify runs.
func (r *reassignment) follow(waiting bool, verify func(report func(reassign.Overview)) (reassign.Verification, error)) (reassign.Verification, error) {
	progress := render.NewProgress(r.Stderr, isTerminal(r.Stderr))
	verification, err := verify(progress.Show)
	progress.Close()
	r.warnOfLeftovers(verification.Cleared)
	if err == nil && waiting && !verification.Complete {
		err = exitError{errors.New("nothing is moving, but the cluster does not match the plan; it was cancelled, replaced or never executed"), exitNotYet}
	}
	return verification, err
}

func (r *reassignment) cancel(ctx context.Context, cluster *client.Cluster) (err error) {
	options := reassign.CancelOptions{PreserveThrottles: r.execution.PreserveThrottles, DryRun: r.execution.DryRun}
	var cancellation reassign.Cancellation
	if r.job != "" {
		cancellation, err = reassign.CancelJob(ctx, cluster, r.job, options)
	} else {
		cancellation, err = reassign.Cancel(ctx, cluster, r.plan, options)
	}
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
	err = r.print(render.Moves(list))
	if r.format == render.Text {
		for _, line := range render.Headways(list) {
			r.say("%s", line)
		}
	}
	return err
}
