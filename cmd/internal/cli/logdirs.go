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
	var brokerList, topicList string
	command := &cobra.Command{
		Use:     "kafka-log-dirs",
		Aliases: []string{"log-dirs"},
		Short:   "Show the replicas in each broker's log directories, and their sizes",
		Example: `  klamm log-dirs --describe
  klamm log-dirs --describe --broker-list 1,2 --topic-list orders --output json`,
		RunE: func(command *cobra.Command, _ []string) error {
			u := newUsage(command, "broker-list", "topic-list")
			t.check(u)
			options := inspect.LogDirsOptions{Brokers: u.brokers("broker-list", brokerList, ","), Topics: split(topicList, ",")}
			if err := u.err(); err != nil {
				return err
			}
			return t.run(command.Context(), func(ctx context.Context, cluster *client.Cluster) error {
				report, err := inspect.LogDirs(ctx, cluster, options)
				if err != nil && len(report.Brokers) == 0 {
					return err
				}
				return both(err, a.print(render.LogDirs(report)))
			})
		},
	}
	command.Flags().Bool("describe", false, "describe the log directories, which is also the default")
	command.Flags().StringVar(&brokerList, "broker-list", "", "only these `brokers`, as 0,1,2")
	command.Flags().StringVar(&topicList, "topic-list", "", "only these `topics`, as a,b")
	t.addFlags(command)
	return command
}
