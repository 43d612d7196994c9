package fetcher

import (
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/storage"
	"klamm/daemon/internal/wire"
)

// fetchByNameVersion is the last Fetch that names topics; later ones need every topic's id.
const fetchByNameVersion = 12

// refusingLogPause is how often a partition is looked at while its log takes no records.
const refusingLogPause = 500 * time.Millisecond

// followed is one partition of a session.
type followed struct {
	partition *replica.Partition
	topicID   meta.TopicID
	epoch     meta.LeaderEpoch
	asked     replica.FetchPosition // what the leader was last told
	lagging   bool                  // short of the leader's high watermark, and so subject to the throttle

	leaderStart meta.Offset // as last listed while the disk was full

	listed bool // the leader's side of the session has it
	// heldBack keeps it out of one request, which may have the leader forget an earlier entry of the same name.
	heldBack     bool
	missedAnswer bool // one came after its role had changed
	queued       bool
	dropped      bool
	resumeAt     time.Time
	failures     int
}

// session is the follower's side of a fetch session (KIP-227). After the first
// request it names only the partitions that changed, so idle ones cost nothing.
type session struct {
	replicas *replica.Manager

	id, epoch  int32 // epoch 0 opens a new session, and closes the one with this id
	answered   bool  // since the last reset
	partitions meta.PartitionMap[*followed]
	names      map[meta.TopicID]string
	withoutID  int         // partitions whose topic has no id
	queue      []*followed // those to look at for the next request, the longest unserved first
	unlisted   []*followed // those that the leader is yet to forget
}

func newSession(replicas *replica.Manager) *session {
	return &session{replicas: replicas, names: map[meta.TopicID]string{}}
}

// anew returns a session that knows nothing of this one but its partitions.
func (s *session) anew() *session {
	fresh := newSession(s.replicas)
	for _, f := range s.partitions.All() {
		fresh.add(f.partition, replica.Source{Epoch: f.epoch, InSync: !f.lagging})
	}
	return fresh
}

func (s *session) add(partition *replica.Partition, source replica.Source) {
	f := &followed{partition: partition, topicID: partition.TopicID(), epoch: source.Epoch, lagging: !source.InSync}
	s.partitions.Set(partition.ID(), f)
	s.names[f.topicID] = partition.ID().Topic
	if f.topicID.IsZero() {
		s.withoutID++
	}
	if f.topicID.IsZero() {
		s.reset() // a session cannot switch between names and ids
	} else if s.epoch > 0 {
		f.heldBack = len(s.unlisted) > 0
		s.touch(f)
	}
}

// follow adds a partition, or moves it to another leader epoch. The leader's side can keep its entry for that, unless
// it takes for delivered an answer that was not: it would not repeat the high watermark.
func (s *session) follow(partition *replica.Partition, source replica.Source) {
	f := s.partitions.Get(partition.ID())
	if f == nil || f.partition != partition || f.topicID != partition.TopicID() || f.missedAnswer {
		s.drop(partition.ID())
		s.add(partition, source)
		return
	}
	f.epoch, f.lagging, f.failures, f.resumeAt, f.leaderStart = source.Epoch, !source.InSync, 0, time.Time{}, 0
	if s.epoch > 0 {
		s.touch(f)
	}
}

func (s *session) drop(id meta.PartitionID) {
	f := s.partitions.Get(id)
	if f == nil {
		return
	}
	s.partitions.Delete(id)
	f.dropped = true
	s.unlist(f)
	if f.topicID.IsZero() {
		s.withoutID--
		s.reset()
	}
}

// reset makes the next request a full one, to be answered at once.
func (s *session) reset() { s.epoch, s.answered = 0, false }

// advance follows a successful response. A leader with no room for a session gives it id 0.
func (s *session) advance(id int32) {
	s.id, s.answered = id, true
	if id == 0 {
		s.epoch = 0
	} else {
		s.epoch = s.epoch%math.MaxInt32 + 1
	}
}

func (s *session) versionMax() int16 {
	if s.withoutID > 0 {
		return fetchByNameVersion
	}
	return math.MaxInt16
}

// find returns the partition that a response names, or nil.
func (s *session) find(topic *kmsg.FetchResponseTopic, index int32) *followed {
	id := meta.PartitionID{Topic: topic.Topic, Index: index}
	if id.Topic == "" {
		id.Topic = s.names[topic.TopicID]
	}
	return s.partitions.Get(id)
}

// touch has the next request look at the partition again.
func (s *session) touch(f *followed) {
	if !f.queued {
		f.queued = true
		s.queue = append(s.queue, f)
	}
}

func (s *session) unlist(f *followed) {
	if f.listed {
		f.listed = false
		s.unlisted = append(s.unlisted, f)
	}
}

// request returns the next request or, if every partition is paused, nil and how long they will be.
func (s *session) request(now time.Time) (*kmsg.FetchRequest, time.Duration) {
	settings := s.replicas.Settings.Broker()
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID = int32(s.replicas.Self)
	request.ReplicaState.ID, request.ReplicaState.Epoch = request.ReplicaID, int64(s.replicas.BrokerEpoch())
	request.MinBytes, request.MaxBytes = int32(settings.ReplicaFetchBytesMin), int32(settings.ReplicaFetchResponseBytesMax)
	request.SessionID, request.SessionEpoch = s.id, s.epoch
	if s.epoch == 0 {
		s.queueAll()
	}

	wait, paused := settings.ReplicaFetchWaitMax, 0
	s.queue = slices.DeleteFunc(s.queue, func(f *followed) bool {
		if f.dropped {
			return true
		}
		if f.heldBack {
			f.heldBack, wait = false, 0
			return false
		}
		bytesMax, pause := s.allowance(f, settings, now)
		if pause > 0 {
			wait, paused = min(wait, pause), paused+1
			s.unlist(f)
			return false
		}
		s.list(request, f, bytesMax)
		// While it is paced or its disk is full, every request decides afresh how much to ask for.
		f.queued = bytesMax < settings.ReplicaFetchBytesMax || f.lagging && f.partition.Throttled()
		return !f.queued
	})
	if paused == s.partitions.Len() {
		return nil, max(wait, backoffFirst)
	}
	for _, f := range s.unlisted {
		if !f.listed {
			forget(request, f)
		}
	}
	s.unlisted = nil
	if s.answered {
		request.MaxWaitMillis = int32((wait + time.Millisecond - 1).Milliseconds())
	}
	return request, 0
}

// queueAll starts over. Those queued already, having just been served, go last.
func (s *session) queueAll() {
	served := s.queue
	s.queue, s.unlisted = make([]*followed, 0, s.partitions.Len()), nil
	clear(s.names)
	for _, f := range s.partitions.Sorted() {
		s.names[f.topicID], f.listed, f.heldBack = f.partition.ID().Topic, false, false
		s.touch(f)
	}
	s.queue = append(s.queue, served...)
}

// allowance returns how much to ask for or, if nothing, for how long the partition is paused.
func (s *session) allowance(f *followed, settings *config.Broker, now time.Time) (int, time.Duration) {
	switch {
	case f.resumeAt.After(now):
		return 0, f.resumeAt.Sub(now)
	case !f.partition.AcceptsRecords():
		if f.leaderStart > f.partition.StartOffset() && s.awaitsRoom(f) {
			return 1, 0 // It is the leader's offsets that are wanted. The records will be refused.
		}
		return 0, refusingLogPause
	case f.lagging && f.partition.Throttled():
		return s.replicas.FollowerThrottle.Allowance(now, settings.ReplicaFetchBytesMax)
	}
	return settings.ReplicaFetchBytesMax, 0
}

// awaitsRoom reports whether a full disk is all that keeps the partition from taking records.
func (s *session) awaitsRoom(f *followed) bool {
	return !f.partition.AcceptsRecords() && s.replicas.Store.CheckOnline(f.partition.ID(), true) == nil
}

func (s *session) list(request *kmsg.FetchRequest, f *followed, bytesMax int) {
	id := f.partition.ID()
	f.listed, f.asked = true, f.partition.FetchPosition(f.epoch)
	if count := len(request.Topics); count == 0 || request.Topics[count-1].Topic != id.Topic {
		request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: id.Topic, TopicID: f.topicID})
	}
	entry := kmsg.NewFetchRequestTopicPartition()
	entry.Partition, entry.PartitionMaxBytes = id.Index, int32(bytesMax)
	entry.CurrentLeaderEpoch, entry.LastFetchedEpoch = int32(f.epoch), int32(f.asked.LastEpoch)
	entry.FetchOffset, entry.LogStartOffset = int64(f.asked.Offset), int64(f.asked.StartOffset)
	if f.asked.CopyID != storage.NoCopyID {
		wire.TagCopyID.Set(&entry.UnknownTags, int64(f.asked.CopyID))
	}
	topic := &request.Topics[len(request.Topics)-1]
	topic.Partitions = append(topic.Partitions, entry)
}

func forget(request *kmsg.FetchRequest, f *followed) {
	id, topics := f.partition.ID(), request.ForgottenTopics
	if count := len(topics); count == 0 || topics[count-1].Topic != id.Topic || topics[count-1].TopicID != f.topicID {
		request.ForgottenTopics = append(request.ForgottenTopics, kmsg.FetchRequestForgottenTopic{Topic: id.Topic, TopicID: f.topicID})
	}
	topic := &request.ForgottenTopics[len(request.ForgottenTopics)-1]
	topic.Partitions = append(topic.Partitions, id.Index)
}
