package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"klamm/admin"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

func healthCommand(a *app) *cobra.Command {
	t := &target{app: a, outlastsOutage: true}
	var options admin.HealthOptions
	command := &cobra.Command{
		Use:   "health",
		Short: "Say what is wrong with a cluster, and how to mend it",
		Long:  "Say what is wrong with a cluster, and how to mend it. Exits 3 on any warning or worse.",
		Example: `  klamm health
  klamm health --wait --timeout 10m --ignore leader-skew`,
		RunE: func(command *cobra.Command, _ []string) error {
			u := newUsage(command)
			t.check(u)
			options.Wait, options.TargetFlags = t.wait, t.asFlags()
			return t.runIfSound(command.Context(), u, func(ctx context.Context, cluster *client.Cluster) error {
				report, err := admin.Health(ctx, cluster, options)
				if report.Findings == nil {
					return err
				}
				if !report.Healthy {
					err = answeredNo(err, "the cluster is not healthy")
				}
				return both(a.print(render.Health(report)), err)
			})
		},
	}
	command.Flags().BoolVar(&t.wait, "wait", false, "return once the cluster is healthy")
	command.Flags().StringSliceVar(&options.Ignore, "ignore", nil, "leave out the findings with these `codes`")
	t.addFlags(command)
	return command
}

func safeToStopCommand(a *app) *cobra.Command {
	t := &target{app: a, outlastsOutage: true}
	command := &cobra.Command{
		Use:   "safe-to-stop ID",
		Short: "Say whether every partition can do without a broker",
		Long:  "Exit 0 only if, without broker ID, no partition that it holds would be offline or below min.insync.replicas.\nOtherwise name those partitions, and exit 3.",
		Example: `  klamm safe-to-stop 2
  klamm safe-to-stop 2 --wait --timeout 30m && ssh broker2 systemctl restart klamm`,
		Args:              oneOperand("broker id"),
		ValidArgsFunction: t.completer(brokerNames),
		RunE: func(command *cobra.Command, args []string) error {
			u := newUsage(command)
			broker, err := strconv.ParseUint(strings.TrimSpace(args[0]), 10, 31)
			if t.check(u); err != nil {
				u.fault("%q is not a broker id", args[0])
			}
			return t.runIfSound(command.Context(), u, func(ctx context.Context, cluster *client.Cluster) error {
				safety, err := admin.SafeToStop(ctx, cluster, int32(broker), admin.SafeToStopOptions{Wait: t.wait})
				if safety.AtRisk == nil {
					return err
				}
				if !safety.Safe {
					err = answeredNo(err, fmt.Sprintf("broker %d is not safe to stop; %s", broker, wayToSafety(safety.AtRisk, fmt.Sprint(broker))))
				}
				return both(a.print(render.Safety(safety)), err)
			})
		},
	}
	command.Flags().BoolVar(&t.wait, "wait", false, "return once it is safe, or at once if it never can be")
	t.addFlags(command)
	return command
}

func wayToSafety(atRisk []admin.AtRisk, brokers string) string {
	if !slices.ContainsFunc(atRisk, func(p admin.AtRisk) bool { return p.Never }) {
		return "it can become so, and klamm health says what is in the way"
	}
	return "waiting cannot help the partitions marked Never, which have too few replicas: " +
		"plan with klamm reassign --generate and either --topic NAME --replication-factor N or --drain " + brokers
}

// answeredNo is the error for an answer of "no", unless something worse than a timeout came up.
func answeredNo(err error, answer string) error {
	switch {
	case errors.Is(err, client.ErrPending):
		return fmt.Errorf("%w: %s", err, answer)
	case err != nil:
		return err
	default:
		return exitError{errors.New(answer), exitNotYet}
	}
}

// asFlags repeats the flags that chose the cluster, for a shell.
func (t *target) asFlags() string {
	var words []string
	for _, flag := range [][2]string{
		{"--context", t.contextName}, {"--bootstrap-server", t.bootstrapServers}, {"--zookeeper", t.zooKeeper}, {"--command-config", t.commandConfig},
	} {
		if flag[1] != "" {
			words = append(words, flag[0], flag[1])
		}
	}
	return shellescape.QuoteCommand(words)
}
