package cli

import (
	"context"
	"fmt"
	"time"

	"klamm/admin"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

func (t *topics) listDeleted(ctx context.Context, cluster *client.Cluster) error {
	deleted, err := admin.ListDeletedTopics(ctx, cluster, t.selection)
	if err != nil {
		return err
	}
	return t.print(render.DeletedTopics(deleted, time.Now()))
}

func (t *topics) undelete(ctx context.Context, cluster *client.Cluster) error {
	back, err := admin.UndeleteTopics(ctx, cluster, t.selection, t.create.DryRun)
	if len(back.Topics) == 0 {
		return err
	}
	var warnings []string
	for _, partition := range back.OpenTransactions {
		warnings = append(warnings, fmt.Sprintf("a transaction was open in %s, and holds up readers of committed records; "+
			"klamm transactions find-hanging --topic %s shows it, and abort ends it", partition, partition.Topic))
	}
	return both(err, t.printChange(render.Undeletion(back), warnings))
}

func (t *topics) deleteAndPurge(ctx context.Context, cluster *client.Cluster) error {
	live := t.selection
	live.IfExists = true
	deletion, err := admin.DeleteTopics(ctx, cluster, live, admin.DeleteOptions{DryRun: t.create.DryRun})
	if err != nil {
		return err
	}
	purged, err := admin.PurgeTopics(ctx, cluster, t.selection, t.create.DryRun)
	if err == nil && len(deletion.Topics)+len(purged.Topics) == 0 && !t.selection.IfExists {
		return fmt.Errorf("no topic, deleted or not, matches %q; kafka-topics --list --deleted shows those that are kept", t.selection.Topic)
	}
	for _, name := range deletion.Unfinished {
		err = both(err, fmt.Errorf("%w: a broker that holds part of topic %s is down; run this again once it is back", client.ErrPending, name))
	}
	return both(err, t.print(render.Purge(deletion, purged)))
}
