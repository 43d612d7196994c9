package cli

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"klamm/admin"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

func whyCommand(a *app) *cobra.Command {
	t := &target{app: a}
	command := &cobra.Command{
		Use:               "why TOPIC-PARTITION",
		Short:             "Explain who leads a partition, how that came about, and what is in the way",
		Example:           "  klamm why orders-3",
		Args:              oneOperand("partition, such as orders-3"),
		ValidArgsFunction: t.completer(partitionNames),
		RunE: func(command *cobra.Command, args []string) error {
			u, name := newUsage(command), strings.TrimSpace(args[0])
			dash := strings.LastIndexByte(name, '-')
			index, err := strconv.ParseUint(name[dash+1:], 10, 31)
			if t.check(u); dash < 1 || err != nil {
				u.fault("%q is not a partition; write the topic, a dash and the number, like orders-3", args[0])
			}
			return t.runIfSound(command.Context(), u, func(ctx context.Context, cluster *client.Cluster) error {
				explanation, err := admin.Explain(ctx, cluster, client.Partition{Topic: name[:dash], Index: int32(index)}, t.asFlags())
				if err != nil {
					return err
				}
				return a.print(render.Explanation(explanation, time.Now()))
			})
		},
	}
	t.addFlags(command)
	return command
}

func partitionNames(ctx context.Context, cluster *client.Cluster) (names []string, _ error) {
	layout, err := cluster.Layout(ctx, nil)
	if err != nil {
		return nil, err
	}
	for _, topic := range layout.Topics {
		for _, p := range topic.Partitions {
			names = append(names, client.Partition{Topic: topic.Name, Index: p.Index}.String())
		}
	}
	return names, nil
}
