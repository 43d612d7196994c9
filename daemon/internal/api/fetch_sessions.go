package api

import (
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/replica"
)

// A Fetch with one of these session epochs is a full one, and ends the session that it names (KIP-227).
const (
	epochOpensSession = 0
	epochNoSession    = -1
)

// sessionIdleMax is how long an unused session is kept. A client that comes back later sends a full fetch.
const sessionIdleMax = 2 * time.Minute

// cachedPartitionsMax bounds the partitions that all sessions remember, and sessionPartitionsMax those of one.
// A follower's session is held only to the second.
const (
	cachedPartitionsMax  = 500_000
	sessionPartitionsMax = 100_000
)

// fetchSessions keeps readers between fetches, so that a request names only what changed.
type fetchSessions struct {
	replicas *replica.Manager

	mu               sync.Mutex
	sessions         map[int32]*fetchSession
	cachedPartitions int
}

// fetcherKind is what must not change during a session.
type fetcherKind struct {
	follower  meta.BrokerID
	byTopicID bool
}

type fetchSession struct {
	id     int32 // zero if it lasts for one fetch only
	kind   fetcherKind
	reader *replica.Reader

	partitions  int // as counted in cachedPartitions
	nextEpoch   int32
	usedAt      time.Time
	busy        bool
	brokerEpoch meta.BrokerEpoch // that a follower last named
}

func newFetchSessions(replicas *replica.Manager) *fetchSessions {
	return &fetchSessions{replicas: replicas, sessions: map[int32]*fetchSession{}}
}

// acquire returns a session for the sole use of one fetch, which must release it.
func (s *fetchSessions) acquire(id, epoch int32, kind fetcherKind, now time.Time) (*fetchSession, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	session := s.sessions[id]
	if session != nil && session.kind.follower != kind.follower {
		session = nil
	}
	switch {
	case epoch == epochOpensSession || epoch == epochNoSession:
		if session != nil {
			s.evict(session)
		}
		session = &fetchSession{kind: kind, reader: s.replicas.NewReader(kind.follower)}
		if epoch == epochOpensSession && s.makeRoom(kind, now) {
			for session.id == 0 || s.sessions[session.id] != nil {
				session.id = rand.Int32()
			}
			s.sessions[session.id] = session
		}
	case session == nil:
		return nil, kerr.FetchSessionIDNotFound
	case session.busy || epoch != session.nextEpoch:
		return nil, kerr.InvalidFetchSessionEpoch
	case session.kind != kind:
		return nil, kerr.FetchSessionTopicIDError
	}
	session.nextEpoch, session.usedAt, session.busy = session.nextEpoch%math.MaxInt32+1, now, true
	return session, nil
}

// retain reports whether a session may go on now that it has so many partitions. If not, it ends with this fetch.
func (s *fetchSessions) retain(session *fetchSession, partitions int) bool {
	if partitions == session.partitions || session.id == 0 {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sessions[session.id] != session {
		return false
	}
	growth := partitions - session.partitions
	s.cachedPartitions, session.partitions = s.cachedPartitions+growth, partitions
	if partitions > sessionPartitionsMax || growth > 0 && s.cachedPartitions > cachedPartitionsMax && session.kind.follower == meta.NoBroker {
		s.evict(session)
		return false
	}
	return true
}

// noteBrokerEpoch ends the sessions that a follower had before its restart, which would hold their memory for long.
func (s *fetchSessions) noteBrokerEpoch(session *fetchSession, epoch meta.BrokerEpoch) {
	if epoch <= session.brokerEpoch {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	session.brokerEpoch = epoch
	for _, other := range s.sessions {
		if other.kind.follower == session.kind.follower && other.brokerEpoch < epoch && !other.busy {
			s.evict(other)
		}
	}
}

func (s *fetchSessions) release(session *fetchSession) {
	s.mu.Lock()
	defer s.mu.Unlock()
	session.busy = false
	if s.sessions[session.id] != session {
		session.reader.Close()
	}
}

// makeRoom drops idle sessions and, to admit a follower to a full cache, the least recently used consumer's.
func (s *fetchSessions) makeRoom(kind fetcherKind, now time.Time) bool {
	var stalest *fetchSession
	for _, session := range s.sessions {
		if now.Sub(session.usedAt) > sessionIdleMax {
			s.evict(session)
		} else if session.kind.follower == meta.NoBroker && (stalest == nil || session.usedAt.Before(stalest.usedAt)) {
			stalest = session
		}
	}
	slots := s.replicas.Settings.Broker().FetchSessionsMax
	if len(s.sessions) >= slots && kind.follower != meta.NoBroker && stalest != nil {
		s.evict(stalest)
	}
	return len(s.sessions) < slots
}

// evict leaves a session in use for release to close.
func (s *fetchSessions) evict(session *fetchSession) {
	delete(s.sessions, session.id)
	s.cachedPartitions -= session.partitions
	if !session.busy {
		session.reader.Close()
	}
}
