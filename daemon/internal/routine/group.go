package routine

import (
	"cmp"
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Group is an errgroup.Group in which a member's panic becomes that of the goroutine
// that waits, so that whatever contains the owner's panics contains its helpers' too.
type Group struct {
	members  *errgroup.Group
	panicked atomic.Pointer[panicError]
}

// Unlimited is the limit of a group whose members all run at once.
const Unlimited = -1

// NewGroup returns a group in which at most limit members run at a time.
func NewGroup(limit int) *Group {
	g := &Group{members: &errgroup.Group{}}
	g.members.SetLimit(limit)
	return g
}

// NewGroupContext is NewGroup with a context that ends once a member fails or panics.
func NewGroupContext(ctx context.Context, limit int) (*Group, context.Context) {
	members, ctx := errgroup.WithContext(ctx)
	members.SetLimit(limit)
	return &Group{members: members}, ctx
}

// Go starts a member, after waiting for room.
func (g *Group) Go(work func() error) {
	g.members.Go(func() (err error) {
		defer func() {
			if failure := recover(); failure != nil {
				found := panicErrorOf(failure)
				g.panicked.CompareAndSwap(nil, found)
				err = found
			}
		}()
		return work()
	})
}

// Wait returns the first error once every member has ended.
func (g *Group) Wait() error {
	err := g.members.Wait()
	if found := g.panicked.Load(); found != nil {
		panic(found)
	}
	return err
}

// ForEach calls work with each number below count, at most limit at a time, and returns one of the errors. An error
// stops no other call. With very many short calls it is far cheaper than a Group, which starts a goroutine for each.
func ForEach(count, limit int, work func(int) error) error {
	var taken atomic.Int64
	workers := NewGroup(Unlimited)
	for range min(count, limit) {
		workers.Go(func() (first error) {
			for i := int(taken.Add(1)) - 1; i < count; i = int(taken.Add(1)) - 1 {
				first = cmp.Or(first, work(i))
			}
			return first
		})
	}
	return workers.Wait()
}

// ForEachUntilError is ForEach, but begins no call after one has failed, and returns the earliest error.
// It waits for the calls that had begun.
func ForEachUntilError(count, limit int, work func(int) error) error {
	var failed atomic.Bool
	return ForEach(count, limit, func(i int) error {
		if failed.Load() {
			return nil
		}
		if err := work(i); err != nil && !failed.Swap(true) {
			return err
		}
		return nil
	})
}
