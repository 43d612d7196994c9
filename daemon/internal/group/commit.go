package group

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/coordinator"
	"klamm/daemon/internal/group/offsets"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

// Offset is a group's place in a partition.
type Offset = offsets.Offset

// Commit is a request to store offsets, all or none.
type Commit struct {
	Group           string
	From            Identity // a negative generation is a client that is not a member
	Offsets         []Committed
	RetentionMillis int64                    // negative: the broker's
	Transaction     *coordinator.Transaction // nil: the offsets count at once
}

// Committed is one offset of a Commit.
type Committed struct {
	Partition meta.PartitionID
	Offset
	Time meta.Timestamp // negative: now
}

// Fetched is the answer about one partition.
type Fetched struct {
	Partition meta.PartitionID
	Offset
	Err error
}

// NoOffset is the place of a group that has committed none.
var NoOffset = Offset{Next: meta.NoOffset, LeaderEpoch: meta.NoLeaderEpoch}

func (m *machine) commit(c Commit) error {
	if err := m.checkCommitter(c); err != nil {
		return err
	}
	now := meta.Timestamp(m.host.Now().UnixMilli())
	records := make([]record.Record, len(c.Offsets))
	for i, committed := range c.Offsets {
		offset := offsets.Stored{Offset: committed.Offset, CommittedAt: committed.Time, ExpiresAt: meta.NoTimestamp}
		if offset.CommittedAt < 0 {
			offset.CommittedAt = now
		}
		if c.RetentionMillis >= 0 {
			offset.ExpiresAt = now + min(meta.Timestamp(c.RetentionMillis), endOfTime-now)
		}
		records[i] = offsetRecord(c.Group, committed.Partition, offset)
	}
	var err error
	if c.Transaction == nil {
		err = m.host.Write(records...)
	} else {
		err = m.host.WriteInTransaction(*c.Transaction, records...)
	}
	if errors.Is(err, kerr.MessageTooLarge) {
		return kerr.InvalidCommitOffsetSize
	}
	return err
}

func (m *machine) checkCommitter(c Commit) error {
	g, outsider := m.groups[c.Group], c.From.Generation < 0
	switch {
	case outsider && (g == nil || g.state == empty):
		return nil
	case outsider && c.Transaction != nil && c.From.Member == "" && c.From.Instance == nil:
		return nil // older producers cannot say which member they act for
	case g == nil && c.Transaction == nil:
		return kerr.IllegalGeneration
	}
	committer, err := g.current(c.From)
	switch {
	case err != nil || c.Transaction != nil:
		return err
	case g.state == syncing: // it does not know yet which partitions are its own
		return kerr.RebalanceInProgress
	}
	g.renewSession(committer)
	return nil
}

// fetch looks up partitions, or with nil all that have an offset.
func (m *machine) fetch(id string, partitions []meta.PartitionID, requireStable bool) []Fetched {
	g := m.groups[id]
	if g == nil {
		g = &group{}
	}
	if partitions == nil {
		partitions = slices.DeleteFunc(g.offsets.Committed(), isKept)
	}
	fetched := make([]Fetched, len(partitions))
	for i, partition := range partitions {
		fetched[i] = Fetched{Partition: partition, Offset: NoOffset}
		if requireStable && g.offsets.IsPending(partition) {
			fetched[i].Err = kerr.UnstableOffsetCommit
		} else if offset, exists := g.offsets.Get(partition); exists && !isKept(partition) {
			fetched[i].Offset = offset.Offset
		}
	}
	return fetched
}
