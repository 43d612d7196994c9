package storage

import (
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/producerstate"
	"klamm/daemon/internal/storage/filecache"
)

// Log is one partition's records. It is safe for concurrent use, and readers never wait for an append's I/O.
// It owns no goroutine, and while idle no open file or buffer.
type Log struct {
	id       meta.PartitionID
	store    *Store
	settings func() *config.Topic
	isFuture bool
	future   atomic.Pointer[Log] // nil unless it is moving; changed under the name's lock

	// A move changes these under all of the locks and the name's, so any one is enough to read them.
	dir    *logDir
	folder *filecache.Folder

	start, end, highWatermark atomicOffset
	recoveryPoint             atomicOffset // everything below is durable, with its indexes and epochs
	firstBase                 atomicOffset // of the oldest segment
	leaderHighWatermark       atomicOffset // as last set, even beyond the end: how far a replica has to copy
	sizeBytes                 atomic.Int64
	closed                    atomic.Bool
	failure                   atomic.Pointer[error]
	queued                    atomic.Bool // for a flush in the background
	awaitsQuiet               bool        // it is among the store's newLogs, whose lock guards this
	flushDue                  atomic.Bool // flush.ms has passed
	unstable                  unstable

	cleaning cleaning
	removals removals

	// The five locks are taken in this order.

	cleanup cleanup

	// flushMutex spans syncs, which must not hold up appends.
	flushMutex    sync.Mutex
	snapshots     []meta.Offset // on disk, ascending
	needsRecovery bool          // it was closed with no room for its indexes or its snapshot

	// writeMutex makes its holder the log's one writer.
	writeMutex     sync.Mutex
	producers      producerstate.Producers
	rolledSnapshot *snapshot // taken at the last roll and not yet written
	topicIDDirty   bool      // partition.metadata is not yet durable
	flushTimer     *time.Timer
	appended       bool // since the last releaseIdle

	// truncateMutex is shared by readers that search files, and keeps truncation out meanwhile.
	truncateMutex sync.RWMutex

	// mutex never spans I/O. The writer holds it to change what follows, and needs no lock to read it.
	mutex    sync.Mutex
	segments []*segment // never empty; a reader may keep the slice
	epochs   logformat.LeaderEpochCache
	tail     *tail // nil while idle
	topicID  meta.TopicID
}

type atomicOffset struct{ value atomic.Int64 }

func (a *atomicOffset) load() meta.Offset        { return meta.Offset(a.value.Load()) }
func (a *atomicOffset) store(offset meta.Offset) { a.value.Store(int64(offset)) }

// lower brings the offset down to limit, if it is above.
func (a *atomicOffset) lower(limit meta.Offset) {
	for {
		old := a.value.Load()
		if old <= int64(limit) || a.value.CompareAndSwap(old, int64(limit)) {
			return
		}
	}
}

func newLog(dir *logDir, id meta.PartitionID, folderName string) *Log {
	l := &Log{
		id: id, store: dir.store, dir: dir, settings: dir.store.settings.TopicHandle(id.Topic), producers: producerstate.Producers{},
		folder: dir.root.At(dir.root.Join(folderName)),
	}
	l.cleanup.log = l
	return l
}

// ID names the partition.
func (l *Log) ID() meta.PartitionID { return l.id }

// Settings are those of the log's topic, as they are now.
func (l *Log) Settings() *config.Topic { return l.settings() }

// SizeBytes is the size of the .log files.
func (l *Log) SizeBytes() int64 { return l.sizeBytes.Load() }

// LogStartOffset is the first offset that may be read.
func (l *Log) LogStartOffset() meta.Offset { return l.start.load() }

// LogEndOffset is the offset of the next record.
func (l *Log) LogEndOffset() meta.Offset { return l.end.load() }

// HighWatermark is the first offset not known to be committed.
func (l *Log) HighWatermark() meta.Offset { return max(l.highWatermark.load(), l.LogStartOffset()) }

// SetHighWatermark moves the high watermark, no further than either end of the log.
func (l *Log) SetHighWatermark(offset meta.Offset) {
	l.leaderHighWatermark.store(offset)
	l.highWatermark.store(min(offset, l.LogEndOffset()))
	l.highWatermark.lower(l.LogEndOffset()) // A truncation may have come in between.
}

// TopicID is zero if the folder does not say which topic it belongs to.
func (l *Log) TopicID() meta.TopicID {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.topicID
}

// AssignTopicID gives the log a topic id if it has none, and refuses one that differs from its own.
func (l *Log) AssignTopicID(id meta.TopicID) error {
	if id.IsZero() || id == l.TopicID() {
		return nil
	}
	l.writeMutex.Lock()
	defer l.writeMutex.Unlock()
	if l.topicID.Conflicts(id) {
		return meta.Refuse(kerr.InconsistentTopicID, "The log of %s belongs to topic id %s, not %s.", l.id, l.topicID, id)
	}
	if err := l.writable(); err != nil {
		return err
	}
	if err := l.writeTopicID(id); err != nil {
		return l.writeFailed(err)
	}
	l.store.flushSoon(l)
	return nil
}

// writeTopicID leaves the sync to the next flush. Loading puts up with what a crash before it leaves.
func (l *Log) writeTopicID(id meta.TopicID) error {
	if err := l.folder.Write(logformat.TopicIDName, logformat.EncodeTopicID(id), false); err != nil {
		return err
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.topicID, l.topicIDDirty = id, true
	return nil
}

// home is dir, for those who hold no lock.
func (l *Log) home() *logDir {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.dir
}

func (l *Log) active() *segment { return l.segments[len(l.segments)-1] }

// segmentsFrom returns the segment that would hold the offset, or else the first, and those after it.
func (l *Log) segmentsFrom(offset meta.Offset) []*segment {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	after := sort.Search(len(l.segments), func(i int) bool { return l.segments[i].Base > offset })
	return l.segments[max(after-1, 0):]
}

// setSegments publishes a new list of segments and the end of the last one.
func (l *Log) setSegments(segments []*segment, end meta.Offset) {
	var sizeBytes int64
	for _, s := range segments {
		sizeBytes += s.sizeBytes.Load()
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.segments, l.tail = segments, nil
	l.firstBase.store(segments[0].Base)
	l.sizeBytes.Store(sizeBytes)
	l.end.store(end)
}

func (l *Log) readable() error {
	if l.closed.Load() {
		return meta.Refuse(kerr.NotLeaderForPartition, "This broker no longer serves %s.", l.id)
	}
	return l.Failure()
}

func (l *Log) writable() error {
	if err := l.readable(); err != nil {
		return err
	}
	return l.dir.err()
}

// exclusively runs action while nothing else uses the log's files.
func (l *Log) exclusively(action func() error) error {
	defer l.cleanup.seize()()
	l.flushMutex.Lock()
	defer l.flushMutex.Unlock()
	l.writeMutex.Lock()
	defer l.writeMutex.Unlock()
	l.truncateMutex.Lock()
	defer l.truncateMutex.Unlock()
	return l.guarded(action)
}

// holding runs action under a lock that a panic does not leave taken, since the log must still close.
func holding(lock sync.Locker, action func() error) error {
	lock.Lock()
	defer lock.Unlock()
	return action()
}

// shut refuses all further use. The caller is the writer.
func (l *Log) shut() {
	l.closed.Store(true)
	l.stopFlushTimer()
}

func (l *Log) eachFile(action func(*filecache.File)) {
	for _, s := range l.segmentsFrom(0) {
		for _, f := range s.files() {
			action(f)
		}
	}
}
