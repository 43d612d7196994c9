package api

import (
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/replica"
)

var consumerKind, followerKind = fetcherKind{follower: meta.NoBroker}, fetcherKind{follower: 1}

func oneSlot(t *testing.T) func(id, epoch int32, kind fetcherKind, elapsed time.Duration) (int32, error) {
	settings, err := config.Parse(map[string]string{"max.incremental.fetch.session.cache.slots": "1"})
	if err != nil {
		t.Fatal(err)
	}
	sessions, began := newFetchSessions(replica.NewManager(replica.Options{Settings: config.NewLive(settings)})), time.Now()
	return func(id, epoch int32, kind fetcherKind, elapsed time.Duration) (int32, error) {
		session, err := sessions.acquire(id, epoch, kind, began.Add(elapsed))
		if err != nil {
			return 0, err
		}
		sessions.release(session)
		return session.id, nil
	}
}

func TestASessionTakesOnlyItsNextEpochFromItsOwner(t *testing.T) {
	fetch := oneSlot(t)
	id, _ := fetch(0, epochOpensSession, consumerKind, 0)
	for i, step := range []struct {
		epoch int32
		kind  fetcherKind
		want  error
	}{
		{1, consumerKind, nil},
		{1, consumerKind, kerr.InvalidFetchSessionEpoch},
		{2, followerKind, kerr.FetchSessionIDNotFound},
		{2, fetcherKind{follower: meta.NoBroker, byTopicID: true}, kerr.FetchSessionTopicIDError},
		{2, consumerKind, nil},
		{epochNoSession, consumerKind, nil},
		{3, consumerKind, kerr.FetchSessionIDNotFound},
	} {
		if _, err := fetch(id, step.epoch, step.kind, 0); !errors.Is(err, step.want) {
			t.Errorf("step %d: got %v, want %v", i, err, step.want)
		}
	}
}

func TestAFullCacheMakesRoomForFollowersAndByAge(t *testing.T) {
	fetch := oneSlot(t)
	for i, step := range []struct {
		kind    fetcherKind
		elapsed time.Duration
		granted bool
	}{
		{consumerKind, 0, true},
		{consumerKind, 0, false},
		{followerKind, 0, true},
		{followerKind, 0, false},
		{consumerKind, sessionIdleMax + time.Second, true},
	} {
		if id, err := fetch(0, epochOpensSession, step.kind, step.elapsed); err != nil || (id != 0) != step.granted {
			t.Errorf("step %d: got session %d, %v", i, id, err)
		}
	}
}

func TestSessionsRememberOnlySoManyPartitions(t *testing.T) {
	sessions := newFetchSessions(replica.NewManager(replica.Options{Settings: config.NewLive(config.Defaults())}))
	open := func(kind fetcherKind, partitions int) bool {
		session, err := sessions.acquire(0, epochOpensSession, kind, time.Now())
		if err != nil {
			t.Fatal(err)
		}
		defer sessions.release(session)
		return sessions.retain(session, partitions)
	}
	if open(followerKind, sessionPartitionsMax+1) {
		t.Error("kept a session that is too large")
	}
	for range cachedPartitionsMax / sessionPartitionsMax {
		if !open(consumerKind, sessionPartitionsMax) {
			t.Error("dropped a session that fits")
		}
	}
	if open(consumerKind, 1) || !open(followerKind, 1) {
		t.Error("a full cache must turn away consumers, and only them")
	}
}

func TestAFollowersRestartEndsItsEarlierSessions(t *testing.T) {
	sessions := newFetchSessions(replica.NewManager(replica.Options{Settings: config.NewLive(config.Defaults())}))
	open := func(follower meta.BrokerID, epoch meta.BrokerEpoch) int32 {
		session, err := sessions.acquire(0, epochOpensSession, fetcherKind{follower: follower}, time.Now())
		if err != nil {
			t.Fatal(err)
		}
		defer sessions.release(session)
		sessions.noteBrokerEpoch(session, epoch)
		return session.id
	}
	open(1, 10)
	want := []int32{open(2, 5), open(1, 20), open(1, 20)}
	if slices.Sort(want); !slices.Equal(slices.Sorted(maps.Keys(sessions.sessions)), want) {
		t.Errorf("kept %v, want %v", sessions.sessions, want)
	}
}
