package controller

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/rules"
)

const (
	// logDirsWaitMax bounds how long moves between a broker's disks hold up its roles.
	logDirsWaitMax = 5 * time.Second
	// throttleWaitMax is how long a broker gets to read its throttle. One that was changed by hand never shows.
	throttleWaitMax       = 500 * time.Millisecond
	throttleCheckInterval = 10 * time.Millisecond
)

// moveLogDirs carries out the orders with Kafka's own requests. It tries once: the next tick repeats them.
func (s *sender) moveLogDirs(ctx context.Context, orders []decide.LogDirOrder) {
	if len(orders) == 0 {
		return
	}
	patience, cancel := context.WithTimeout(ctx, logDirsWaitMax)
	defer cancel()
	reports := meta.Map(orders, func(order decide.LogDirOrder) decide.LogDirReport { return decide.LogDirReport{LogDirOrder: order} })
	err := s.locateLogs(patience, reports)
	if err == nil {
		err = s.redirectLogs(patience, reports)
	}
	if err == nil {
		s.report(ctx, func(state *decide.State) { state.LogDirsReported(s.to.ID, reports) })
	} else if !s.logDirsUnanswered && ctx.Err() == nil {
		s.log.Warn("broker does not answer about the moves between its disks; asking again every second", "error", err)
	}
	s.logDirsUnanswered = err != nil
}

// locateLogs fills in where the replicas are.
func (s *sender) locateLogs(ctx context.Context, reports []decide.LogDirReport) error {
	request := kmsg.NewPtrDescribeLogDirsRequest()
	asked := map[meta.PartitionID]bool{}
	for _, report := range reports {
		asked[report.Partition] = true
	}
	for _, ids := range meta.ByTopic(asked) {
		request.Topics = append(request.Topics, kmsg.DescribeLogDirsRequestTopic{Topic: ids[0].Topic, Partitions: meta.Map(ids, func(id meta.PartitionID) int32 { return id.Index })})
	}
	answer, err := s.client.Request(ctx, request)
	if err != nil {
		return err
	}
	response := answer.(*kmsg.DescribeLogDirsResponse)
	current, future := map[meta.PartitionID]string{}, map[meta.PartitionID]string{}
	for _, dir := range response.Dirs {
		for _, topic := range dir.Topics {
			for _, log := range topic.Partitions {
				if id := (meta.PartitionID{Topic: topic.Topic, Index: log.Partition}); log.IsFuture {
					future[id] = path.Clean(dir.Dir)
				} else {
					current[id] = path.Clean(dir.Dir)
				}
			}
		}
	}
	for i := range reports {
		report := &reports[i]
		if report.Current, report.Future = current[report.Partition], future[report.Partition]; report.Refusal == nil {
			report.Refusal = logDirRefusal(response.ErrorCode)
		}
	}
	return nil
}

// dirToAskFor is empty if the broker needs no request. Asking for the directory that a replica is in cancels its move.
func dirToAskFor(report decide.LogDirReport) string {
	switch {
	case report.Refusal != nil:
		return ""
	case report.Action == decide.LogDirCancel && report.Future == report.Dir:
		return report.Current
	case report.Action == decide.LogDirCancel, report.Future == report.Dir, report.Current == report.Dir && report.Future == "":
		return ""
	case report.Action == decide.LogDirWatch && report.Current != "": // if the log itself is gone, the answer says why
		return ""
	default:
		return report.Dir
	}
}

// redirectLogs starts and cancels the copies that need it, and then looks again.
func (s *sender) redirectLogs(ctx context.Context, reports []decide.LogDirReport) error {
	wanted := map[string]map[meta.PartitionID]bool{}
	var bytesPerSecond int64
	for _, report := range reports {
		dir := dirToAskFor(report)
		if dir == "" {
			continue
		}
		if wanted[dir] == nil {
			wanted[dir] = map[meta.PartitionID]bool{}
		}
		if wanted[dir][report.Partition] = true; report.Current != "" && report.Current != dir {
			bytesPerSecond = report.BytesPerSecond
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	if err := s.awaitLogDirThrottle(ctx, bytesPerSecond); err != nil {
		return err
	}
	answer, err := s.client.Request(ctx, alterLogDirsRequest(wanted))
	if err != nil {
		return err
	}
	codes := map[meta.PartitionID]int16{}
	for _, topic := range answer.(*kmsg.AlterReplicaLogDirsResponse).Topics {
		for _, p := range topic.Partitions {
			codes[meta.PartitionID{Topic: topic.Topic, Index: p.Partition}] = p.ErrorCode
		}
	}
	for i, report := range reports {
		if dirToAskFor(report) != "" {
			reports[i].Refusal = logDirRefusal(codes[report.Partition])
		}
	}
	return s.locateLogs(ctx, reports)
}

func alterLogDirsRequest(wanted map[string]map[meta.PartitionID]bool) *kmsg.AlterReplicaLogDirsRequest {
	request := kmsg.NewPtrAlterReplicaLogDirsRequest()
	for name, partitions := range wanted {
		dir := kmsg.AlterReplicaLogDirsRequestDir{Dir: name}
		for _, ids := range meta.ByTopic(partitions) {
			dir.Topics = append(dir.Topics, kmsg.AlterReplicaLogDirsRequestDirTopic{Topic: ids[0].Topic, Partitions: meta.Map(ids, func(id meta.PartitionID) int32 { return id.Index })})
		}
		request.Dirs = append(request.Dirs, dir)
	}
	return request
}

// logDirRefusal is nil also where the broker has yet to learn of its replica.
func logDirRefusal(code int16) error {
	switch err := kerr.ErrorForCode(code); {
	case errors.Is(err, kerr.ReplicaNotAvailable), errors.Is(err, kerr.UnknownTopicOrPartition), errors.Is(err, kerr.NotLeaderForPartition):
		return nil
	case errors.Is(err, kerr.ClusterAuthorizationFailed):
		return fmt.Errorf("%s; allow the brokers' own principal Alter on the cluster", kerr.ClusterAuthorizationFailed.Message)
	case errors.Is(err, kerr.KafkaStorageError):
		return fmt.Errorf("%s; a disk is full or has failed, and the broker's log says which", kerr.KafkaStorageError.Message)
	default:
		return err
	}
}

// awaitLogDirThrottle lets the broker hear from ZooKeeper first, since a disk copies a great deal in a moment.
func (s *sender) awaitLogDirThrottle(ctx context.Context, bytesPerSecond int64) error {
	for deadline := time.Now().Add(throttleWaitMax); bytesPerSecond > 0 && time.Now().Before(deadline); {
		request := kmsg.NewPtrDescribeConfigsRequest()
		request.Resources = []kmsg.DescribeConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: strconv.Itoa(int(s.to.ID)), ConfigNames: []string{rules.LogDirThrottledRate},
		}}
		answer, err := s.client.Request(ctx, request)
		if err != nil {
			return err
		}
		for _, resource := range answer.(*kmsg.DescribeConfigsResponse).Resources {
			if slices.ContainsFunc(resource.Configs, func(config kmsg.DescribeConfigsResponseResourceConfig) bool {
				return config.Value != nil && *config.Value == strconv.FormatInt(bytesPerSecond, 10)
			}) {
				return nil
			}
		}
		if !routine.Pause(ctx, throttleCheckInterval) {
			return ctx.Err()
		}
	}
	return nil
}
