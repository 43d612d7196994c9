package cli

import (
	"context"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"klamm/cmd/internal/render"
	"klamm/daemon/client"
	"klamm/reassign"
)

// lifted is a limit that was taken away, as opposed to not given.
const lifted = -1

// jobArgument lets --verify and --cancel, which in Kafka take no value, be followed by a job.
func jobArgument(command *cobra.Command, args []string) error {
	if len(args) > 0 && (command.Flags().Changed("verify") || command.Flags().Changed("cancel")) {
		args = args[1:]
	}
	return noArguments(command, args)
}

func (r *reassignment) checkJobFlags(u *usage, action string, args []string) {
	if len(args) > 0 {
		r.job = args[0]
	}
	if (action == "verify" || action == "cancel") && (len(args) > 0) == u.has("reassignment-json-file") {
		u.fault("--%s needs --reassignment-json-file or a job's id, and not both", action)
	}
	if id, err := strconv.ParseUint(r.job, 10, 63); (r.job != "" || len(args) > 0) && (err != nil || id == 0) {
		u.fault("%q is not a job's id; --list shows them", r.job)
	}
	if action == "alter" && !u.has("throttle") && !u.has("max-moves-per-broker") && !u.has("replica-alter-log-dirs-throttle") {
		u.fault("--alter needs --throttle or --max-moves-per-broker, or --replica-alter-log-dirs-throttle")
	}
	u.rate("throttle", r.execution.Throttle.BytesPerSecond)
	u.rate("replica-alter-log-dirs-throttle", r.execution.Throttle.LogDirBytesPerSecond)
	u.bound("max-moves-per-broker", &r.execution.MovesPerBrokerMax)
}

// rate checks the value of a byteRate.
func (u *usage) rate(name string, bytesPerSecond int64) {
	if bytesPerSecond == zeroRate {
		u.fault("--%s must be at least 1 byte a second, or none", name)
	}
}

// bound takes a zero that was given for the lifting of the bound.
func (u *usage) bound(name string, value *int) {
	if u.atLeast(name, int64(*value), 0); u.has(name) && *value == 0 {
		*value = lifted
	}
}

func (r *reassignment) alterJob(paused *bool) func(context.Context, *client.Cluster) error {
	return func(ctx context.Context, cluster *client.Cluster) error {
		job, err := reassign.AlterJob(ctx, cluster, r.job, reassign.AlterOptions{
			BytesPerSecond: r.execution.Throttle.BytesPerSecond, MovesPerBrokerMax: r.execution.MovesPerBrokerMax,
			LogDirBytesPerSecond: r.execution.Throttle.LogDirBytesPerSecond, Paused: paused, DryRun: r.execution.DryRun,
		})
		if err != nil {
			return err
		}
		if job.Waits != "" {
			r.say("Warning: the change has no effect yet, because %s.", job.Waits)
		}
		return r.print(render.Job(job, r.execution.DryRun))
	}
}

func (r *reassignment) offerJobs(command *cobra.Command) {
	jobIDs := func(endedToo bool) lister {
		return func(ctx context.Context, cluster *client.Cluster) (ids []string, err error) {
			list, err := cluster.Jobs(ctx)
			for _, job := range list.Jobs {
				if endedToo || !job.Ended {
					ids = append(ids, job.ID)
				}
			}
			return ids, err
		}
	}
	for _, flag := range []string{"pause", "resume", "alter"} {
		r.offer(command, flag, jobIDs(false))
	}
	r.offer(command, "rollback", jobIDs(true))
	command.ValidArgsFunction = func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if jobArgument(command, append(args[:len(args):len(args)], typed)) != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return r.completer(jobIDs(command.Flags().Changed("verify")))(command, args, typed)
	}
}

// byteRate is a pflag.Value that takes bytes a second, with or without a unit.
type byteRate int64

// zeroRate stands for a rate of zero, which would never finish, until it is refused along with any other faults.
const zeroRate = -2

// inBits matches Mb, Gbit and Mbps. Reading those as bytes would allow eight times as much.
var inBits = regexp.MustCompile(`[KMGT]i?b|(?i:bit|bps)`)

func (b *byteRate) Type() string   { return "rate" }
func (b *byteRate) String() string { return strconv.FormatInt(int64(*b), 10) }

func (b *byteRate) Set(text string) error {
	bytes, err := humanize.ParseBigBytes(strings.TrimSuffix(strings.TrimSpace(text), "/s"))
	switch {
	case text == "-1": // Kafka's way to leave the flag out
		*b = 0
	case text == "none":
		*b = lifted
	case inBits.MatchString(text):
		return errors.New("rates are in bytes, not bits; write one like 50MB/s")
	case err != nil || !bytes.IsInt64() || strings.Contains(text, ","):
		return errors.New("write bytes a second, a rate like 50MB/s, or none")
	case bytes.Sign() == 0:
		*b = zeroRate
	default:
		*b = byteRate(bytes.Int64())
	}
	return nil
}
