package replica

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/wire"
)

var proposalBackoff = routine.Backoff{First: 10 * time.Millisecond, Max: time.Second}

const (
	// isrChangesLoggedMax keeps a restart with thousands of partitions from flooding the log.
	isrChangesLoggedMax = 20

	alterPartitionByNameVersion = 1
	alterPartitionVersionMax    = 3
)

// Controller carries requests to whichever broker is the controller.
type Controller interface {
	RequestUpTo(ctx context.Context, request kmsg.Request, versionMax int16) (kmsg.Response, error)
}

// alterPartitionManager sends ISR changes to the controller (KIP-497). Those that arise while one request is out share
// the next.
type alterPartitionManager struct {
	manager *Manager
	wake    chan struct{}

	shrinks, grows atomic.Int64

	mu        sync.Mutex
	submitted map[*Partition]struct{}
}

// pendingISRChange is a proposal in a request.
type pendingISRChange struct {
	partition *Partition
	proposal  *proposal
}

func newAlterPartitionManager(manager *Manager) *alterPartitionManager {
	return &alterPartitionManager{manager: manager, wake: make(chan struct{}, 1), submitted: map[*Partition]struct{}{}}
}

func (s *alterPartitionManager) submit(partition *Partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.submitted[partition] = struct{}{}
	routine.Signal(s.wake)
}

func (s *alterPartitionManager) take() map[meta.PartitionID]pendingISRChange {
	s.mu.Lock()
	submitted := s.submitted
	s.submitted = map[*Partition]struct{}{}
	s.mu.Unlock()

	changes := make(map[meta.PartitionID]pendingISRChange, len(submitted))
	for partition := range submitted {
		if pending := partition.pendingProposal(); pending != nil {
			changes[partition.ID()] = pendingISRChange{partition, pending}
		}
	}
	return changes
}

func (s *alterPartitionManager) run(ctx context.Context) {
	for failures := 0; ctx.Err() == nil; {
		select {
		case <-s.wake:
		case <-ctx.Done():
			return
		}
		changes := s.take()
		if len(changes) == 0 {
			continue
		}
		err := s.send(ctx, changes)
		if err == nil {
			failures = 0
			continue
		}
		if proposalBackoff.JustPeaked(failures) {
			s.manager.Log.Warn("ISR changes are waiting for the controller", "partitions", len(changes), "error", err)
		}
		for _, pendingISRChange := range changes {
			s.submit(pendingISRChange.partition)
		}
		proposalBackoff.Wait(ctx, failures)
		failures++
	}
}

func (s *alterPartitionManager) send(ctx context.Context, changes map[meta.PartitionID]pendingISRChange) error {
	request, versionMax := s.request(changes)
	answer, err := s.manager.Controller.RequestUpTo(ctx, request, versionMax)
	if err != nil {
		return err
	}
	response := answer.(*kmsg.AlterPartitionResponse)
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return err
	}
	names := map[meta.TopicID]string{}
	for _, topic := range request.Topics {
		names[topic.TopicID] = topic.Topic
	}
	changed := 0
	for _, topic := range response.Topics {
		if response.Version > alterPartitionByNameVersion {
			topic.Topic = names[topic.TopidID]
		}
		for _, answer := range topic.Partitions {
			pendingISRChange, asked := changes[meta.PartitionID{Topic: topic.Topic, Index: answer.Partition}]
			if !asked {
				continue
			}
			if before := s.applyAnswer(pendingISRChange, answer); before != nil {
				changed++
				s.noteChange(pendingISRChange.partition.ID(), before, meta.BrokerIDs(answer.ISR), changed <= isrChangesLoggedMax)
			}
		}
	}
	if changed > isrChangesLoggedMax {
		s.manager.Log.Info("more ISRs changed", "partitions", changed-isrChangesLoggedMax)
	}
	return nil
}

func (s *alterPartitionManager) request(changes map[meta.PartitionID]pendingISRChange) (_ *kmsg.AlterPartitionRequest, versionMax int16) {
	request := &kmsg.AlterPartitionRequest{BrokerID: int32(s.manager.Self), BrokerEpoch: int64(s.manager.BrokerEpoch())}
	versionMax = alterPartitionVersionMax
	places := map[string]int{}
	for id, pendingISRChange := range changes {
		place, listed := places[id.Topic]
		if !listed {
			place, places[id.Topic] = len(request.Topics), len(request.Topics)
			request.Topics = append(request.Topics, kmsg.AlterPartitionRequestTopic{Topic: id.Topic, TopicID: pendingISRChange.partition.TopicID()})
		}
		if pendingISRChange.partition.TopicID().IsZero() {
			versionMax = alterPartitionByNameVersion
		}
		entry := kmsg.AlterPartitionRequestTopicPartition{Partition: id.Index, NewISR: meta.Int32s(pendingISRChange.proposal.isr)}
		entry.LeaderEpoch, entry.PartitionEpoch = int32(pendingISRChange.proposal.leaderEpoch), int32(pendingISRChange.proposal.partitionEpoch)
		for i, member := range entry.NewISR {
			entry.NewEpochISR = append(entry.NewEpochISR, kmsg.AlterPartitionRequestTopicPartitionNewEpochISR{
				BrokerID: member, BrokerEpoch: int64(pendingISRChange.proposal.brokerEpochs[i]),
			})
		}
		request.Topics[place].Partitions = append(request.Topics[place].Partitions, entry)
	}
	return request, versionMax
}

// applyAnswer applies the controller's answer, and returns the ISR that it replaced, if any.
func (s *alterPartitionManager) applyAnswer(pendingISRChange pendingISRChange, answer kmsg.AlterPartitionResponseTopicPartition) []meta.BrokerID {
	err := kerr.ErrorForCode(answer.ErrorCode)
	switch {
	case err == nil && meta.LeaderEpoch(answer.LeaderEpoch) == pendingISRChange.proposal.leaderEpoch:
		elr, _ := wire.TagELR.Get(&answer.UnknownTags)
		return pendingISRChange.partition.accepted(pendingISRChange.proposal, meta.BrokerIDs(answer.ISR), meta.ConvertIDs[meta.BrokerID](elr), meta.PartitionEpoch(answer.PartitionEpoch))
	case errors.Is(err, kerr.IneligibleReplica), errors.Is(err, kerr.OperationNotAttempted):
		pendingISRChange.partition.refused(pendingISRChange.proposal, time.Now())
	}
	// Any other answer means that the controller knows of a state that this broker does not.
	// The proposal stands, and is sent again, until LeaderAndIsr says what that state is.
	s.manager.Log.Debug("the controller did not take an ISR change", "partition", pendingISRChange.partition.ID(), "error", err)
	return nil
}

func (s *alterPartitionManager) noteChange(id meta.PartitionID, before, after []meta.BrokerID, logged bool) {
	dropped := meta.Without(before, after...)
	if len(dropped) == 0 {
		if s.grows.Add(1); logged {
			s.manager.Log.Info("ISR grew", "partition", id, "isr", after)
		}
	} else if s.shrinks.Add(1); logged {
		s.manager.Log.Warn("ISR shrank: followers lagged for longer than replica.lag.time.max.ms", "partition", id, "isr", after, "dropped", dropped)
	}
}
