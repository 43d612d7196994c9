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

// proposer takes ISR changes to the controller. Those that arise while one request is out share the next.
type proposer struct {
	manager *Manager
	wake    chan struct{}

	shrinks, grows atomic.Int64

	mu        sync.Mutex
	submitted map[*Partition]struct{}
}

// motion is a proposal in a request.
type motion struct {
	partition *Partition
	proposal  *proposal
}

func newProposer(manager *Manager) *proposer {
	return &proposer{manager: manager, wake: make(chan struct{}, 1), submitted: map[*Partition]struct{}{}}
}

func (s *proposer) submit(partition *Partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.submitted[partition] = struct{}{}
	routine.Signal(s.wake)
}

func (s *proposer) take() map[meta.PartitionID]motion {
	s.mu.Lock()
	submitted := s.submitted
	s.submitted = map[*Partition]struct{}{}
	s.mu.Unlock()

	motions := make(map[meta.PartitionID]motion, len(submitted))
	for partition := range submitted {
		if pending := partition.pendingProposal(); pending != nil {
			motions[partition.ID()] = motion{partition, pending}
		}
	}
	return motions
}

func (s *proposer) run(ctx context.Context) {
	for failures := 0; ctx.Err() == nil; {
		select {
		case <-s.wake:
		case <-ctx.Done():
			return
		}
		motions := s.take()
		if len(motions) == 0 {
			continue
		}
		err := s.put(ctx, motions)
		if err == nil {
			failures = 0
			continue
		}
		if proposalBackoff.JustPeaked(failures) {
			s.manager.Log.Warn("ISR changes are waiting for the controller", "partitions", len(motions), "error", err)
		}
		for _, motion := range motions {
			s.submit(motion.partition)
		}
		proposalBackoff.Wait(ctx, failures)
		failures++
	}
}

func (s *proposer) put(ctx context.Context, motions map[meta.PartitionID]motion) error {
	request, versionMax := s.request(motions)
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
		for _, verdict := range topic.Partitions {
			motion, asked := motions[meta.PartitionID{Topic: topic.Topic, Index: verdict.Partition}]
			if !asked {
				continue
			}
			if before := s.settle(motion, verdict); before != nil {
				changed++
				s.noteChange(motion.partition.ID(), before, meta.BrokerIDs(verdict.ISR), changed <= isrChangesLoggedMax)
			}
		}
	}
	if changed > isrChangesLoggedMax {
		s.manager.Log.Info("more ISRs changed", "partitions", changed-isrChangesLoggedMax)
	}
	return nil
}

func (s *proposer) request(motions map[meta.PartitionID]motion) (_ *kmsg.AlterPartitionRequest, versionMax int16) {
	request := kmsg.NewPtrAlterPartitionRequest()
	request.BrokerID, request.BrokerEpoch = int32(s.manager.Self), int64(s.manager.BrokerEpoch())
	versionMax = alterPartitionVersionMax
	places := map[string]int{}
	for id, motion := range motions {
		place, listed := places[id.Topic]
		if !listed {
			place, places[id.Topic] = len(request.Topics), len(request.Topics)
			request.Topics = append(request.Topics, kmsg.AlterPartitionRequestTopic{Topic: id.Topic, TopicID: motion.partition.TopicID()})
		}
		if motion.partition.TopicID().IsZero() {
			versionMax = alterPartitionByNameVersion
		}
		entry := kmsg.NewAlterPartitionRequestTopicPartition()
		entry.Partition, entry.NewISR = id.Index, meta.Int32s(motion.proposal.isr)
		entry.LeaderEpoch, entry.PartitionEpoch = int32(motion.proposal.leaderEpoch), int32(motion.proposal.partitionEpoch)
		for i, member := range entry.NewISR {
			entry.NewEpochISR = append(entry.NewEpochISR, kmsg.AlterPartitionRequestTopicPartitionNewEpochISR{
				BrokerID: member, BrokerEpoch: int64(motion.proposal.brokerEpochs[i]),
			})
		}
		request.Topics[place].Partitions = append(request.Topics[place].Partitions, entry)
	}
	return request, versionMax
}

// settle applies the controller's verdict, and returns the ISR that it replaced, if any.
func (s *proposer) settle(motion motion, verdict kmsg.AlterPartitionResponseTopicPartition) []meta.BrokerID {
	err := kerr.ErrorForCode(verdict.ErrorCode)
	switch {
	case err == nil && meta.LeaderEpoch(verdict.LeaderEpoch) == motion.proposal.leaderEpoch:
		elr, _ := wire.TagELR.Get(&verdict.UnknownTags)
		return motion.partition.accepted(motion.proposal, meta.BrokerIDs(verdict.ISR), meta.ConvertIDs[meta.BrokerID](elr), meta.PartitionEpoch(verdict.PartitionEpoch))
	case errors.Is(err, kerr.IneligibleReplica), errors.Is(err, kerr.OperationNotAttempted):
		motion.partition.refused(motion.proposal, time.Now())
	}
	// Any other answer means that the controller knows of a state that this broker does not.
	// The proposal stands, and is put again, until a directive says what that state is.
	s.manager.Log.Debug("the controller did not take an ISR change", "partition", motion.partition.ID(), "error", err)
	return nil
}

func (s *proposer) noteChange(id meta.PartitionID, before, after []meta.BrokerID, logged bool) {
	dropped := meta.Without(before, after...)
	if len(dropped) == 0 {
		if s.grows.Add(1); logged {
			s.manager.Log.Info("ISR grew", "partition", id, "isr", after)
		}
	} else if s.shrinks.Add(1); logged {
		s.manager.Log.Warn("ISR shrank: followers lagged for longer than replica.lag.time.max.ms", "partition", id, "isr", after, "dropped", dropped)
	}
}
