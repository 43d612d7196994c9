package decide

import (
	"slices"

	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
)

// listedBytesMax is the size at which /admin/reassign_partitions takes no more of the jobs' moves. It is
// rewritten whenever one ends, and has to leave room for requests.
const listedBytesMax = 256 << 10

// listJobsInPlan adds the jobs' moves to /admin/reassign_partitions, for the tools that learn of moves there alone.
//
// Every controller, Kafka's too, reads the znode as a request. So a move is listed only once its topic is saved
// as moving to that target, and like any entry it goes before another target is saved. Following it then changes
// nothing. The write names the znode's version, so it fails rather than replace a request that has yet to be read.
func (s *State) listJobsInPlan() {
	if len(s.jobs.active) == 0 {
		return
	}
	if s.plan.targets == nil {
		s.plan.targets = map[meta.PartitionID][]meta.BrokerID{}
	}
	sizeBytes := 0
	for id, target := range s.plan.targets {
		sizeBytes += entryBytesMax(id, target)
	}
	for _, j := range s.jobs.active {
		for _, i := range j.open {
			move := j.Plan[i]
			if j.Status.Moves[i] != job.Started || s.plan.targets[move.Partition] != nil {
				continue
			}
			if p, err := s.changeable(move.Partition); err != nil || !p.Moving() || !p.hasTarget(move.To) {
				continue
			}
			if sizeBytes += entryBytesMax(move.Partition, move.To); sizeBytes > listedBytesMax {
				return
			}
			s.plan.targets[move.Partition], s.plan.unsaved = move.To, true
		}
	}
}

// listedForDeletedTopic reports whether an entry is left from a job's move whose topic is gone. Its name may be another topic's by now.
func (s *State) listedForDeletedTopic(entry Move) bool {
	return slices.ContainsFunc(s.jobs.active, func(j *activeJob) bool {
		i, found := j.Plan.Find(entry.Partition)
		return found && j.Status.Moves[i] == job.Started && slices.Equal(j.Plan[i].To, entry.Replicas) && s.partitionOf(j.Plan[i]) == nil
	})
}

func entryBytesMax(id meta.PartitionID, target []meta.BrokerID) int {
	const numberBytesMax = len("2147483647,")
	return len(`{"topic":"","partition":"replicas":[]},`) + len(id.Topic) + numberBytesMax*(1+len(target))
}
