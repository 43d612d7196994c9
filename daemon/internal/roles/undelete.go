package roles

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/storage"
	"klamm/daemon/internal/undelete"
)

// Undelete takes a step of a deleted topic's return. No step deletes anything, so none needs the controller's epoch.
func (a *Applier) Undelete(ctx context.Context, order undelete.Order) (undelete.Report, error) {
	if order.Step == undelete.Describe && order.Topic == "" {
		return reportOf(a.Store.DeletedLogs()), nil
	}
	topicID, err := meta.ParseTopicID(order.TopicID)
	if err != nil || meta.CheckTopicName(order.Topic) != nil {
		return nil, meta.Refuse(kerr.InvalidRequest, "The request needs a topic's name and id.")
	}
	switch order.Step {
	case undelete.Describe:
		kept := slices.DeleteFunc(a.Store.DeletedLogs(), func(log storage.LogSummary) bool { return log.TopicID != topicID })
		return reportOf(append(kept, a.Replicas.LogsOfDeleted(order.Topic, topicID)...)), nil
	case undelete.ReturnLogs:
		return a.undeleteLogs(ctx, order.Topic, topicID)
	case undelete.ReturnOffsets:
		a.Groups.TopicsAppeared(ctx, map[string]meta.TopicID{order.Topic: topicID})
		return undelete.Report{}, nil
	}
	return nil, meta.Refuse(kerr.InvalidRequest, "This release does not know the step %.40q.", order.Step)
}

func (a *Applier) undeleteLogs(ctx context.Context, topic string, topicID meta.TopicID) (undelete.Report, error) {
	// The settings come first, or retention would treat the logs by the defaults.
	if err := a.Session().LoadTopicConfigs(ctx, a.Settings, []string{topic}); err != nil {
		return nil, err
	}
	a.collecting.Lock()
	defer a.collecting.Unlock()
	logs, err := a.Replicas.UndeleteLogs(topic, topicID)
	if err != nil {
		a.Log.Warn("some logs of a deleted topic cannot return on this broker", "topic", topic, "first", err)
	}
	return reportOf(logs), nil
}

func reportOf(logs []storage.LogSummary) undelete.Report {
	report := undelete.Report{}
	for _, log := range logs {
		id := log.TopicID.String()
		report[id] = append(report[id], undelete.Log{
			Partition: log.ID.Index, LastEpoch: log.LastEpoch, End: log.End, SizeBytes: log.SizeBytes, OpenTransaction: log.OpenTransaction,
		})
	}
	return report
}
