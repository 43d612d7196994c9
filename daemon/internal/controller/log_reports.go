package controller

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/rules"
	"klamm/daemon/internal/wire"
)

// logReport is what a broker says of one of its logs.
type logReport struct {
	decide.LogEndReport
	topicID  meta.TopicID
	detailed bool // the broker's release gives the high watermark and the topic id
	err      error
}

// askAboutLogs asks how logs end, each under the given leader epoch or under any.
func (s *sender) askAboutLogs(ctx context.Context, asked map[meta.PartitionID]meta.LeaderEpoch) (reports []logReport, delivered bool) {
	if len(asked) == 0 {
		return nil, true
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.ReplicaID = int32(replica.Inspector)
	wire.TagLogReport.Set(&request.UnknownTags)
	for _, ids := range meta.ByTopic(asked) {
		topic := kmsg.ListOffsetsRequestTopic{Topic: ids[0].Topic}
		for _, id := range ids {
			query := kmsg.NewListOffsetsRequestTopicPartition()
			query.Partition, query.CurrentLeaderEpoch, query.Timestamp = id.Index, int32(asked[id]), int64(replica.Latest)
			topic.Partitions = append(topic.Partitions, query)
		}
		request.Topics = append(request.Topics, topic)
	}
	response, delivered := s.deliver(ctx, request)
	if !delivered {
		return nil, false
	}
	for _, topic := range response.(*kmsg.ListOffsetsResponse).Topics {
		for _, answer := range topic.Partitions {
			id := meta.PartitionID{Topic: topic.Topic, Index: answer.Partition}
			report := logReport{err: kerr.ErrorForCode(answer.ErrorCode), LogEndReport: decide.LogEndReport{
				Partition: id, LeaderEpoch: asked[id], LogEnd: rules.LogEnd{LastEpoch: meta.LeaderEpoch(answer.LeaderEpoch), Offset: meta.Offset(answer.Offset)},
			}}
			if details, _ := wire.TagLogReport.Get(&answer.UnknownTags); len(details) >= 3 {
				report.detailed, report.HighWatermark, report.topicID = true, meta.Offset(details[0]), meta.TopicIDOf(details[1], details[2])
			}
			reports = append(reports, report)
		}
	}
	return reports, true
}

// askLogEnds follows the roles that stopped the replicas, so the logs that it asks about stand still.
func (s *sender) askLogEnds(ctx context.Context, roles []decide.Role) (delivered bool) {
	asked := map[meta.PartitionID]meta.LeaderEpoch{}
	for _, role := range roles {
		if fault := s.faults[role.ID]; role.InDoubt() && s.to.Incarnation != "" && !fault.Offline() && fault != meta.LogRestored {
			asked[role.ID] = role.LeaderEpoch
		}
	}
	reports, delivered := s.askAboutLogs(ctx, asked)
	var ends []decide.LogEndReport
	var warnings []string
	for _, report := range reports {
		if report.err != nil {
			warnings = append(warnings, "broker did not say how its log of "+report.Partition.String()+" ends: "+report.err.Error())
		} else {
			ends = append(ends, report.LogEndReport)
		}
	}
	logWarnings(s.log, warnings)
	if len(ends) > 0 {
		s.report(ctx, func(state *decide.State) { state.HandleLogEndReports(s.to.ID, s.to.Epoch, ends) })
	}
	return delivered
}

// askTopicIDs asks which topic ids the broker's logs have. A log that it cannot speak for is left out of the answer.
func (s *sender) askTopicIDs(ctx context.Context, partitions []meta.PartitionID) (delivered bool) {
	asked := map[meta.PartitionID]meta.LeaderEpoch{}
	for _, id := range partitions {
		asked[id] = meta.NoLeaderEpoch
	}
	reports, delivered := s.askAboutLogs(ctx, asked)
	for _, reports := range meta.GroupBy(reports, func(report logReport) string { return report.Partition.Topic }) {
		var logs []decide.LogID
		answered := true
		for _, report := range reports {
			// The answer may make the controller count the replica as offline, so the end of that must be reported.
			s.faults[report.Partition] = meta.OtherTopicID
			if answered = answered && report.detailed; report.err == nil {
				logs = append(logs, decide.LogID{Partition: report.Partition, TopicID: report.topicID, Empty: report.Offset == 0})
			}
		}
		// An earlier release cannot say, and would empty its log if it were given a wrong id.
		if topic := reports[0].Partition.Topic; answered {
			s.report(ctx, func(state *decide.State) { state.LogsIdentified(s.to.ID, s.to.Epoch, topic, logs) })
		} else {
			s.log.Warn("a topic stays offline until this broker is upgraded or stopped, since it cannot say which id its logs have", "topic", topic)
		}
	}
	return delivered
}
