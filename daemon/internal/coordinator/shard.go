package coordinator

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/routine"
)

const (
	inboxSize = 256
	// loadWaitMax is how long a request is held for a load to end, which spares the client an error and its backoff.
	loadWaitMax = 500 * time.Millisecond
)

var reloadBackoff = routine.Backoff{First: 100 * time.Millisecond, Max: time.Minute}

// shard serves one partition for one leader epoch.
type shard[M Machine] struct {
	runtime   *Runtime[M]
	index     int32
	leaderLog replica.LeaderLog
	log       *slog.Logger
	inbox     chan func(*instance[M])
	queued    atomic.Int32 // turns that have been given to the inbox and have not begun
	stop      context.CancelFunc
	loaded    chan struct{} // closed when the first load has ended, well or not
	stopped   chan struct{}

	mu      sync.Mutex
	current *instance[M]
	refusal error // why there is no current instance
}

func newShard[M Machine](r *Runtime[M], index int32, leaderLog replica.LeaderLog, stop context.CancelFunc) *shard[M] {
	return &shard[M]{
		runtime: r, index: index, leaderLog: leaderLog, stop: stop,
		log:     r.options.Log.With("partition", meta.PartitionID{Topic: r.options.Topic, Index: index}),
		inbox:   make(chan func(*instance[M]), inboxSize),
		loaded:  make(chan struct{}),
		stopped: make(chan struct{}),
		refusal: kerr.CoordinatorLoadInProgress,
	}
}

// run loads and serves until the epoch ends, and starts afresh if the log cannot be read or the machine panics.
func (s *shard[M]) run(ctx context.Context) {
	defer close(s.stopped)
	defer s.publish(nil, kerr.NotCoordinator)
	for failures := 0; ; failures++ {
		err := routine.Contain(func() error { return newInstance(s).run(ctx) })
		if _, over := s.leaderLog.HighWatermark(); over != nil || ctx.Err() != nil {
			return
		}
		s.publish(nil, kerr.CoordinatorNotAvailable)
		backoff := reloadBackoff.Delay(failures)
		s.log.Error("cannot coordinate from this partition; if that lasts, move its leadership to another replica", "error", err, "retry_in", backoff)
		if !routine.Pause(ctx, backoff) {
			return
		}
	}
}

func (s *shard[M]) publish(current *instance[M], refusal error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if errors.Is(s.refusal, kerr.CoordinatorLoadInProgress) {
		close(s.loaded)
	}
	s.current, s.refusal = current, refusal
}

func (s *shard[M]) serving(ctx context.Context) (*instance[M], error) {
	select {
	case <-s.loaded:
	default: // only now is a timer worth its cost
		select {
		case <-s.loaded:
		case <-time.After(loadWaitMax):
		case <-ctx.Done():
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current, s.refusal
}

func (s *shard[M]) enqueue(ctx context.Context, turn func(*instance[M])) (err error) {
	s.queued.Add(1)
	select {
	case s.inbox <- turn:
		return nil
	case <-s.stopped:
		err = kerr.NotCoordinator
	case <-ctx.Done():
		err = kerr.CoordinatorNotAvailable
	}
	s.queued.Add(-1)
	return err
}

// awaitCommit returns nil once everything before end is committed while this broker leads in this epoch.
func awaitCommit(ctx context.Context, leaderLog replica.LeaderLog, end meta.Offset) error {
	var wake chan struct{}
	for {
		switch committed, err := leaderLog.HighWatermark(); {
		case err != nil:
			return kerr.NotCoordinator
		case committed >= end:
			return nil
		case wake == nil:
			wake = make(chan struct{}, 1)
		}
		leaderLog.Watch(end, wake)
		select {
		case <-wake:
		case <-ctx.Done():
			leaderLog.Unwatch(wake)
			return kerr.CoordinatorNotAvailable
		}
	}
}
