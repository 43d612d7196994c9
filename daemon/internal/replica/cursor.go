package replica

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/load"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/storage"
	"klamm/daemon/internal/wire"
)

// cursor is a Reader's place in one partition.
type cursor struct {
	reader    *Reader
	target    Target
	position  Position
	partition *Partition // the one that marks it dirty; nil until found

	result    *wire.FetchedPartition // of the last pass; nil between fetches
	caughtUp  bool                   // there will be no news until it is marked dirty or moved
	throttled bool
	reported  bounds

	queued, forgotten bool
	dirty             bool // guarded by Reader.mu
}

type bounds struct{ start, stable, highWatermark meta.Offset }

// audience says which waiting fetches a change wakes. The rest report it when they next answer for another reason.
type audience uint8

const (
	wakeNone      audience = 0
	wakeConsumers audience = 1
	wakeFollowers audience = 2
	wakeAll                = wakeConsumers | wakeFollowers
)

func (p *Partition) markCursorsDirty(woken audience) {
	for _, c := range p.cursors {
		kind := wakeFollowers
		if c.reader.follower == meta.NoBroker {
			kind = wakeConsumers
		}
		c.reader.markDirty(c, woken&kind != 0)
	}
}

func (c *cursor) attach() error {
	manager, id := c.reader.manager, c.target.Partition
	if !c.target.TopicID.IsZero() {
		topic := manager.View.Cluster().TopicByID(c.target.TopicID)
		if topic == nil {
			return kerr.UnknownTopicID
		}
		id.Topic = topic.Name
	}
	p, err := manager.Partition(id)
	if err != nil {
		return err
	}
	if p.TopicID().Conflicts(c.target.TopicID) {
		return kerr.InconsistentTopicID
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cursors, c.partition = append(p.cursors, c), p
	return nil
}

func (c *cursor) detach() {
	if p := c.partition; p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.cursors, c.partition = slices.DeleteFunc(p.cursors, func(other *cursor) bool { return other == c }), nil
	}
}

// read fills in result, and adds it to the pass's totals.
func (c *cursor) read(s *readPass, result *wire.FetchedPartition) {
	c.result, *result = result, wire.FetchedPartition{
		Partition: c.target.Partition, TopicID: c.target.TopicID,
		HighWatermark: meta.NoOffset, LastStableOffset: meta.NoOffset, StartOffset: meta.NoOffset,
	}
	c.caughtUp, c.throttled = false, false
	if err := c.tryRead(s); err != nil {
		if errors.Is(err, kerr.KafkaStorageError) || meta.ErrorCode(err) == kerr.UnknownServerError.Code {
			c.reader.manager.Log.Error("cannot read a log", "partition", c.partition.ID(), "error", err)
		}
		c.result.ErrorCode = meta.ErrorCode(err)
		c.detach() // by the next fetch another partition may have the name
	}
	s.bytes += c.result.Records.Length
	s.urgent = s.urgent || c.result.ErrorCode != 0 || c.result.Diverged != nil || c.result.ReadFrom != nil || c.followerMustHear()
}

// followerMustHear is true of news that somebody waits for, though it comes with no records. DeleteRecords waits until
// the followers know of a new start, and a follower's consumers until it knows of a new high watermark.
func (c *cursor) followerMustHear() bool {
	return c.reader.follower != meta.NoBroker && c.reported.start != meta.NoOffset && (c.result.StartOffset > c.reported.start ||
		c.result.HighWatermark > c.reported.highWatermark && c.reader.manager.Settings.Broker().RackAwareFetching)
}

func (c *cursor) tryRead(s *readPass) error {
	if s.Authorize != nil {
		if err := s.Authorize(c.target); err != nil {
			return err
		}
	}
	if c.partition == nil {
		if err := c.attach(); err != nil {
			return err
		}
	}
	p := c.partition
	if topic := p.settings(); s.NoZstd && !topic.KeepCodec && record.Codec(topic.Codec) == record.Zstd {
		return kerr.UnsupportedCompressionType
	}
	end, err := p.serve(c, s)
	if err != nil || c.position.Offset >= end || s.NoRecords {
		return err
	}
	bytesMax := min(c.position.BytesMax, s.BytesMax-s.bytes)
	if c.throttled {
		allowedBytes, wait := p.manager.leaderThrottle.Allowance(s.now, s.BytesMax)
		bytesMax, s.throttledFor = min(bytesMax, allowedBytes-s.throttledBytes), wait
		if wait > 0 {
			return nil
		}
	}
	// The first batch of a response is sent whatever its size, or its reader would be stuck for good.
	if atLeastOne := s.bytes == 0; atLeastOne || bytesMax > 0 {
		if bytesMax = max(bytesMax, 0); c.reader.follower != meta.NoBroker {
			err = c.readAsFollower(end, bytesMax, atLeastOne)
		} else {
			err = c.readAsConsumer(end, bytesMax, atLeastOne, s.StableOnly)
		}
	}
	if c.throttled {
		s.throttledBytes += c.result.Records.Length
	}
	return err
}

func (c *cursor) readAsConsumer(end meta.Offset, bytesMax int, atLeastOne, stableOnly bool) (err error) {
	var batches storage.Batches
	if stableOnly {
		batches, c.result.Aborted, err = c.partition.log.ReadCommitted(c.position.Offset, end, bytesMax, atLeastOne)
	} else {
		batches, err = c.partition.log.Read(c.position.Offset, end, bytesMax, atLeastOne)
	}
	c.result.Records, c.result.Offsets = batches.Range, int(max(batches.End-c.position.Offset, 0))
	return err
}

// countServed adds the result to the partition's rates.
func (c *cursor) countServed() {
	counters := c.partition.counters()
	if c.reader.follower != meta.NoBroker {
		counters.Add(load.CopyBytesOut, c.result.Records.Length)
		return
	}
	counters.Add(load.Requests, 1)
	counters.Add(load.BytesOut, c.result.Records.Length)
	counters.Add(load.RecordsOut, c.result.Offsets)
}

func (c *cursor) readAsFollower(end meta.Offset, bytesMax int, atLeastOne bool) error {
	records, removedBelow, err := c.partition.log.ReadForFollower(c.asFollower(), end, bytesMax, atLeastOne)
	// Compaction leaves no gap above the high watermark, so a follower that keeps up is spared the field.
	if c.result.Records = records; c.position.Offset < max(removedBelow, c.result.HighWatermark) {
		c.result.RemovedBelow = new(removedBelow)
	}
	return err
}

func (c *cursor) asFollower() storage.Follower {
	return storage.Follower{Broker: c.reader.follower, CopyID: c.position.CopyID, Start: c.position.StartOffset, End: c.position.Offset}
}

// serve checks the cursor's position, learns from it if it is a follower's, and returns how far it may read.
func (p *Partition) serve(c *cursor, s *readPass) (meta.Offset, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkServes(c.position.Epoch, s.AnyReplica); err != nil {
		return 0, err
	}
	var f *follower
	if c.reader.follower != meta.NoBroker {
		if f = p.leader.follower(c.reader.follower); f == nil {
			return 0, kerr.UnknownLeaderEpoch // it has heard of a reassignment before this broker
		}
		if s.BrokerEpoch != meta.NoBrokerEpoch && s.BrokerEpoch < f.brokerEpoch {
			return 0, kerr.NotLeaderForPartition // from a process that has been replaced
		}
	}
	logEnd := p.log.LogEndOffset()
	diverged, err := p.findDivergence(c.position.FetchPosition, logEnd)
	if p.leader == nil && (diverged != nil || err != nil && s.Rack == "") {
		// Only the leader knows where the log ends. A consumer that was sent here takes an offset out of range back to
		// the leader, but one that mistakes this broker for the leader would reset its position.
		return 0, kerr.NotLeaderForPartition
	}
	if err != nil {
		return 0, err
	}
	if f != nil && diverged == nil && errors.Is(p.log.NoteFollower(c.asFollower(), s.now), storage.ErrStartAfresh) {
		// A follower that does not know the tag, as Kafka does not, gets there by truncating to 0.
		diverged, c.result.StartAfresh = &wire.EpochEnd{Epoch: max(c.position.LastEpoch, 0), End: 0}, true
	}
	if f != nil && diverged == nil {
		if s.first {
			f.brokerEpoch = s.BrokerEpoch
			f.fetched(c.position.Offset, logEnd, s.now)
			p.learnStart(f, c.position.StartOffset)
			p.maybeExpandISR(f, s.now)
			p.advanceHighWatermark(s.now)
		}
		if f.end != meta.NoOffset { // or its position was forgotten while this fetch waited
			f.servedEnd, f.servedAt = logEnd, s.now
		}
	}

	committed, stable := p.log.HighWatermark(), p.log.LastStableOffset()
	c.result.StartOffset, c.result.HighWatermark, c.result.LastStableOffset = p.log.LogStartOffset(), committed, stable
	c.result.Diverged = diverged
	switch {
	case diverged != nil:
		return meta.NoOffset, nil
	case f == nil:
		if c.result.ReadFrom = p.preferredReadReplica(s.Rack, c.position.Offset); c.result.ReadFrom != nil {
			return meta.NoOffset, nil
		}
		c.caughtUp = c.position.Offset >= committed
		if s.StableOnly {
			return stable, nil
		}
		return committed, nil
	}
	c.caughtUp = c.position.Offset >= logEnd && f.end == logEnd && slices.Contains(p.state.ISR, f.id)
	c.throttled = !p.inMaximalISR(f.id) && p.settings().LeaderThrottled.Contains(p.ID().Index, p.manager.Self)
	return logEnd, nil
}

// findDivergence reports where a reader's log parts from this one, if it does, going by the leader epoch of its last
// record (KIP-595).
func (p *Partition) findDivergence(tail FetchPosition, logEnd meta.Offset) (*wire.EpochEnd, error) {
	if tail.Offset < p.log.LogStartOffset() {
		return nil, kerr.OffsetOutOfRange
	}
	if tail.LastEpoch != meta.NoLeaderEpoch && tail.LastEpoch != p.state.LeaderEpoch {
		epoch, end := p.log.EndOfEpoch(tail.LastEpoch)
		if end == meta.NoOffset {
			return nil, kerr.OffsetOutOfRange
		}
		if epoch < tail.LastEpoch || end < tail.Offset {
			return &wire.EpochEnd{Epoch: epoch, End: end}, nil
		}
	}
	if tail.Offset > logEnd {
		return nil, kerr.OffsetOutOfRange
	}
	return nil, nil
}
