package coordinator

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
)

// Do runs an operation, a read or a write, on a partition's machine. It returns the result once all that the
// operation saw or wrote is committed. Its own errors are NOT_COORDINATOR, COORDINATOR_LOAD_IN_PROGRESS and,
// when time is up, COORDINATOR_NOT_AVAILABLE; after the first or the last, a write may yet take effect.
// The operation may outlive the call, so the two must share no memory that changes.
func Do[M Machine, R any](ctx context.Context, r *Runtime[M], partition int32, operation func(M) (R, error)) (R, error) {
	var none R
	s, err := r.shard(partition)
	if err != nil {
		return none, err
	}
	ctx, cancel := context.WithTimeout(ctx, r.options.CommitTimeout)
	defer cancel()
	type provisional struct {
		result R
		err    error
		end    meta.Offset
	}
	outcome, err := call(ctx, s, func(l *instance[M], reply func(provisional, error)) {
		result, err := operation(l.machine)
		reply(provisional{result, err, l.applied}, nil)
	})
	if err == nil {
		err = awaitCommit(ctx, s.leaderLog, outcome.end)
	}
	if err != nil {
		return none, err
	}
	return outcome.result, outcome.err
}

// Call is Do for an operation that replies when it sees fit: at once, in a later turn or from
// Host.AfterCommit. Only its first reply counts. Call waits for as long as ctx and the machine last.
func Call[M Machine, R any](ctx context.Context, r *Runtime[M], partition int32, operation func(machine M, reply func(R, error))) (R, error) {
	s, err := r.shard(partition)
	if err != nil {
		var none R
		return none, err
	}
	return call(ctx, s, func(l *instance[M], reply func(R, error)) { operation(l.machine, reply) })
}

// Gather is Do on every machine. It returns what it could get, and the first error.
func Gather[M Machine, R any](ctx context.Context, r *Runtime[M], operation func(M) ([]R, error)) (all []R, first error) {
	ctx, cancel := context.WithTimeout(ctx, r.options.CommitTimeout)
	defer cancel()
	for _, s := range r.led() {
		some, err := Do(ctx, r, s.index, operation)
		if !errors.Is(err, kerr.NotCoordinator) { // its new leader answers for it
			all, first = append(all, some...), cmp.Or(first, err)
		}
	}
	return all, first
}

// Tell queues news for every machine, ahead of later requests. One that is loading hears it once it has started.
func (r *Runtime[M]) Tell(ctx context.Context, news func(M)) (first error) {
	for _, s := range r.led() {
		if err := s.enqueue(ctx, func(l *instance[M]) { news(l.machine) }); !errors.Is(err, kerr.NotCoordinator) {
			first = cmp.Or(first, err)
		}
	}
	return first
}

func call[M Machine, R any](ctx context.Context, s *shard[M], operation func(*instance[M], func(R, error))) (result R, err error) {
	serving, err := s.serving(ctx)
	if err != nil {
		return result, err
	}
	type answer struct {
		result R
		err    error
	}
	answered := make(chan answer, 1)
	reply := func(result R, err error) {
		select {
		case answered <- answer{result, err}:
		default:
		}
	}
	turn := func(l *instance[M]) {
		// A caller who has given up may have gone on to newer requests, which this one must not undo.
		if l == serving && ctx.Err() == nil {
			operation(l, reply)
		}
	}
	if !serving.tryTurn(turn) {
		if err := s.enqueue(ctx, turn); err != nil {
			return result, err
		}
	}
	select {
	case a := <-answered:
		return a.result, a.err
	case <-serving.ended:
		return result, kerr.NotCoordinator
	case <-ctx.Done():
		return result, kerr.CoordinatorNotAvailable
	}
}
