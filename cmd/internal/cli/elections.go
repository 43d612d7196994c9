package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"klamm/admin"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

// election is what Kafka's two election tools have in common.
type election struct {
	target
	options   admin.ElectOptions
	listFile  string
	partition int32
}

func preferredElectionCommand(a *app) *cobra.Command {
	e := &election{target: target{app: a}}
	command := &cobra.Command{
		Use:     "preferred-leader-election",
		Aliases: []string{"elect"},
		Short:   "Give leadership back to each partition's first replica",
		Example: `  klamm elect
  klamm elect --topic orders --partition 0
  klamm elect --zookeeper zk1:2181 --wait --timeout 10m`,
		RunE: func(command *cobra.Command, _ []string) error {
			u := newUsage(command)
			u.exclusive("path-to-json-file", "topic")
			return e.hold(command.Context(), u, render.PreferredElections)
		},
	}
	e.addElectionFlags(command)
	return command
}

func leaderElectionCommand(a *app) *cobra.Command {
	e := &election{target: target{app: a}}
	var electionType string
	command := &cobra.Command{
		Use:   "kafka-leader-election",
		Short: "Elect preferred leaders, or any live replica where there is no leader",
		Example: `  klamm kafka-leader-election --election-type preferred --all-topic-partitions
  klamm kafka-leader-election --election-type unclean --topic orders --partition 3 --dry-run`,
		RunE: func(command *cobra.Command, _ []string) error {
			u := newUsage(command)
			scope := u.oneOf("all-topic-partitions", "topic", "path-to-json-file")
			e.options.Unclean = strings.EqualFold(electionType, "unclean")
			if !e.options.Unclean && !strings.EqualFold(electionType, "preferred") {
				u.fault("--election-type must be preferred or unclean")
			}
			if e.options.Unclean { // it loses records, so one forgotten flag must not widen it
				u.needs("topic", "partition")
			}
			return e.hold(command.Context(), u, func(result admin.Elections, _ bool) render.View {
				return render.LeaderElections(result, electionType, scope != "all-topic-partitions")
			})
		},
	}
	command.Flags().StringVar(&electionType, "election-type", "", "`preferred`, or unclean, which loses the records that the new leader lacks")
	complete(command, "election-type", "preferred", "unclean")
	command.Flags().Bool("all-topic-partitions", false, "every partition that needs an election")
	e.addElectionFlags(command)
	return command
}

func (e *election) addElectionFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&e.options.Topic, "topic", "", "only the topic with this `name`")
	flags.Int32Var(&e.partition, "partition", 0, "only the topic's partition with this `number`")
	flags.StringVar(&e.listFile, "path-to-json-file", "", "`file` of partitions, - for stdin: "+`{"partitions":[{"topic":"a","partition":0}]}`)
	flags.BoolVar(&e.wait, "wait", false, "keep trying while a replica is down or catching up")
	flags.BoolVar(&e.options.DryRun, "dry-run", false, "show what would happen, but elect nobody")
	e.addFlags(command)
	flags.StringVar(&e.commandConfig, "admin.config", "", "Kafka's name for the --command-config `file`")
}

func (e *election) hold(ctx context.Context, u *usage, view func(result admin.Elections, viaZooKeeper bool) render.View) error {
	e.check(u)
	u.needs("partition", "topic")
	u.atLeast("partition", int64(e.partition), 0)
	err := u.err()
	if err != nil {
		return err
	}
	e.options.Wait = e.wait
	if u.has("partition") {
		e.options.Partitions, e.options.Topic = []client.Partition{{Topic: e.options.Topic, Index: e.partition}}, ""
	}
	if e.listFile != "" {
		e.options.Partitions, err = readFile(e.app, e.listFile, admin.ReadElectionList)
	}
	if err != nil && len(e.options.Partitions) > 0 {
		return e.withClusterFaults(ctx, err, func(ctx context.Context, cluster *client.Cluster) error {
			_, err := admin.ElectLeaders(ctx, cluster, admin.ElectOptions{Partitions: e.options.Partitions, Unclean: e.options.Unclean, DryRun: true})
			return err
		})
	}
	if err != nil {
		return err
	}
	return e.run(ctx, func(ctx context.Context, cluster *client.Cluster) error {
		result, err := admin.ElectLeaders(ctx, cluster, e.options)
		if result.Partitions == nil {
			return err
		}
		return both(err, e.print(view(result, cluster.ViaZooKeeper())))
	})
}
