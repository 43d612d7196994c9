package api

import (
	"context"
	"slices"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/storage"
)

// setStraysAside deals with the logs that the controller's whole state leaves out: their topic was
// deleted, or they were moved, while this broker was away. That silence may also mean an unreadable
// znode, so ZooKeeper has to confirm it.
func (h *Handler) setStraysAside(ctx context.Context, directives []replica.Directive) error {
	named := make(map[meta.PartitionID]bool, len(directives))
	for _, directive := range directives {
		named[directive.ID] = true
	}
	suspects := slices.DeleteFunc(h.Store.Logs(), func(log *storage.Log) bool { return named[log.ID()] })
	if len(suspects) == 0 {
		return nil
	}
	var names []string
	for _, log := range suspects {
		names = append(names, log.ID().Topic)
	}
	ctx, cancel := h.withPatience(ctx, 0)
	defer cancel()
	session := h.Session()
	if err := session.Sync(ctx); err != nil {
		return err
	}
	topics, unreadable, err := session.Topics(ctx, slices.Compact(names))
	if err != nil {
		return err
	}
	for _, log := range suspects {
		id := log.ID()
		topic, exists := topics[id.Topic]
		var reason string
		switch {
		case unreadable[id.Topic] != nil:
		case !exists && h.Replicas.HasServed(id): // its znode was removed by hand, and may yet be put back
		case !exists || topic.ID.Conflicts(log.TopicID()):
			reason = "its topic was deleted while this broker was away"
		case int(id.Index) < len(topic.Partitions) && !slices.Contains(topic.Partitions[id.Index].Replicas, h.Self):
			reason = "it was moved to other brokers while this one was away"
		}
		if reason != "" {
			if err := h.Replicas.SetAside(id, reason); err != nil {
				return err
			}
		}
	}
	return nil
}
