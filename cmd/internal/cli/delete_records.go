package cli

import (
	"context"

	"github.com/spf13/cobra"

	"klamm/admin"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

func deleteRecordsCommand(a *app) *cobra.Command {
	t := &target{app: a}
	var file string
	var options admin.DeleteOptions
	command := &cobra.Command{
		Use:   "kafka-delete-records",
		Short: "Delete the records of partitions before an offset",
		Example: `  echo '{"partitions":[{"topic":"orders","partition":0,"offset":1000}]}' |
    klamm kafka-delete-records --offset-json-file - --dry-run`,
		RunE: func(command *cobra.Command, _ []string) error {
			u := newUsage(command)
			t.check(u)
			u.require("offset-json-file")
			if err := u.err(); err != nil {
				return err
			}
			before, err := readFile(a, file, admin.ReadOffsetList)
			if err != nil && len(before) == 0 {
				return err
			}
			if err != nil {
				return t.withClusterFaults(command.Context(), err, func(ctx context.Context, cluster *client.Cluster) error {
					_, err := admin.DeleteRecords(ctx, cluster, before, admin.DeleteOptions{DryRun: true})
					return err
				})
			}
			return t.run(command.Context(), func(ctx context.Context, cluster *client.Cluster) error {
				deletion, err := admin.DeleteRecords(ctx, cluster, before, options)
				if deletion.Partitions == nil {
					return err
				}
				return both(err, a.print(render.RecordDeletion(deletion)))
			})
		},
	}
	command.Flags().StringVar(&file, "offset-json-file", "", "`file` with the first offset to keep in each partition; -1 keeps nothing")
	command.Flags().BoolVar(&options.DryRun, "dry-run", false, "check and show the change, but do not make it")
	t.addFlags(command)
	return command
}
