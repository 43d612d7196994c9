package cli

import (
	"context"

	"github.com/spf13/cobra"

	"klamm/cmd/internal/render"
	"klamm/daemon/client"
	"klamm/inspect"
)

func logDirsCommand(a *app) *cobra.Command {
	t := &target{app: a}
	var brokerList, topicList, order, totalsBy string
	var top int
	command := &cobra.Command{
		Use:     "kafka-log-dirs",
		Aliases: []string{"log-dirs"},
		Short:   "Show the replicas in each broker's log directories, and their sizes",
		Example: `  klamm log-dirs --describe
  klamm log-dirs --sort size --top 10
  klamm log-dirs --totals topic
  klamm log-dirs --describe --broker-list 1,2 --topic-list orders --output json`,
		RunE: func(command *cobra.Command, _ []string) error {
			u := newUsage(command, "broker-list", "topic-list")
			t.check(u)
			options := inspect.LogDirsOptions{Brokers: u.brokers("broker-list", brokerList, ","), Topics: split(topicList, ",")}
			options.BySize, options.Top, options.TotalsBy = order == "size" || top > 0 && !u.has("sort"), top, totalsBy
			u.atLeast("top", int64(top), 1)
			if order != "name" && order != "size" {
				u.fault("--sort must be name or size, not %q", order)
			}
			if totalsBy != "" && totalsBy != "topic" && totalsBy != "broker" {
				u.fault("--totals must be topic or broker, not %q", totalsBy)
			}
			if !u.has("output") && (u.has("sort") || u.has("top") || u.has("totals")) { // No script of Kafka's has these.
				a.format = render.Table
			}
			return t.runIfSound(command.Context(), u, func(ctx context.Context, cluster *client.Cluster) error {
				report, err := inspect.LogDirs(ctx, cluster, options)
				if err != nil && len(report.Brokers) == 0 {
					return err
				}
				return both(err, a.print(render.LogDirs(report, options)))
			})
		},
	}
	command.Flags().Bool("describe", false, "describe the log directories, which is also the default")
	command.Flags().StringVar(&brokerList, "broker-list", "", "only these `brokers`, as 0,1,2")
	command.Flags().StringVar(&topicList, "topic-list", "", "only these `topics`, as a,b")
	command.Flags().StringVar(&order, "sort", "name", "the `order`: name, or size with the largest first")
	command.Flags().IntVar(&top, "top", 0, "only the `N` largest replicas, or totals")
	command.Flags().StringVar(&totalsBy, "totals", "", "add up the replicas of each `topic` or broker")
	complete(command, "sort", "name", "size")
	complete(command, "totals", "topic", "broker")
	t.addFlags(command)
	return command
}
