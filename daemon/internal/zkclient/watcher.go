package zkclient

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/go-zookeeper/zk"

	"klamm/daemon/internal/routine"
)

// Watcher reads znodes and marks each as dirty when it next changes. To hear
// of further changes, read it again. A path may be marked without having
// changed; a change is never missed while the session lives.
type Watcher struct {
	session *Session
	changed chan struct{}
	dirty   map[string]struct{} // guarded by the session's watchTable
}

// NewWatcher returns a watcher that watches nothing yet.
func (s *Session) NewWatcher() *Watcher {
	return &Watcher{session: s, changed: make(chan struct{}, 1), dirty: map[string]struct{}{}}
}

// Changed receives when there may be something to Take. It says nothing of expiry.
func (w *Watcher) Changed() <-chan struct{} { return w.changed }

// Take returns the dirty paths, sorted, and forgets them.
func (w *Watcher) Take() []string {
	table := &w.session.watches
	table.mu.Lock()
	defer table.mu.Unlock()
	paths := slices.Sorted(maps.Keys(w.dirty))
	clear(w.dirty)
	return paths
}

// Wait blocks until there may be something to Take, and takes it.
func (w *Watcher) Wait(ctx context.Context) ([]string, error) {
	select {
	case <-w.changed:
		return w.Take(), nil
	case <-w.session.ended:
		return nil, ErrExpired
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Close stops watching.
func (w *Watcher) Close() {
	table := &w.session.watches
	table.mu.Lock()
	defer table.mu.Unlock()
	for _, watch := range table.watches {
		delete(watch.watchers, w)
	}
}

// Get reads a znode and watches its data. On ErrNoNode it watches for its creation.
func (w *Watcher) Get(ctx context.Context, path string) (Node, error) {
	s := w.session
	return readWatching(ctx, w, path, false, s.Get, func() (Node, error) {
		data, stat, _, err := s.conn.GetW(s.absolute(path))
		return s.nodeOf(data, stat, err)
	})
}

// GetMany is Get for many znodes, concurrently. One that is absent comes back as the zero Node.
func (w *Watcher) GetMany(ctx context.Context, paths []string) ([]Node, error) {
	return readMany(ctx, paths, w.Get)
}

// Children lists the names under a znode, sorted, and watches the list. On ErrNoNode it watches for its creation.
func (w *Watcher) Children(ctx context.Context, path string) ([]string, error) {
	s := w.session
	return readWatching(ctx, w, path, true, s.Children, func() ([]string, error) {
		names, _, _, err := s.conn.ChildrenW(s.absolute(path))
		slices.Sort(names)
		return names, err
	})
}

// readWatching asks ZooKeeper for a watch only if none is armed, because the
// library keeps memory for every such request until the znode changes.
func readWatching[T any](ctx context.Context, w *Watcher, path string, children bool,
	read func(context.Context, string) (T, error), readAndArm func() (T, error),
) (T, error) {
	s := w.session
	for {
		watch, armed := s.watches.subscribe(w, watchKey{s.absolute(path), children}, path)
		if armed {
			return read(ctx, path)
		}
		result, err := persist(ctx, s, path, readAndArm)
		if errors.Is(err, ErrNoNode) {
			exists, err := persist(ctx, s, path, func() (bool, error) {
				exists, _, _, err := s.conn.ExistsW(s.absolute(path))
				return exists, err
			})
			if err != nil {
				return result, err
			}
			if exists {
				continue
			}
		} else if err != nil {
			return result, err
		}
		s.watches.markArmed(watch)
		return result, err
	}
}

type watchKey struct {
	absolutePath string
	children     bool
}

type watch struct {
	path     string
	armed    bool
	watchers map[*Watcher]struct{}
}

// watchTable holds the watches that have not fired yet.
type watchTable struct {
	mu      sync.Mutex
	watches map[watchKey]*watch
}

func (t *watchTable) subscribe(w *Watcher, key watchKey, path string) (_ *watch, armed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.watches == nil {
		t.watches = map[watchKey]*watch{}
	}
	if t.watches[key] == nil {
		t.watches[key] = &watch{path: path, watchers: map[*Watcher]struct{}{}}
	}
	found := t.watches[key]
	found.watchers[w] = struct{}{}
	return found, found.armed
}

func (t *watchTable) markArmed(w *watch) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w.armed = true
}

func (t *watchTable) fire(event zk.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if event.Type != zk.EventNodeChildrenChanged {
		t.fireLocked(watchKey{event.Path, false})
	}
	if event.Type != zk.EventNodeDataChanged {
		t.fireLocked(watchKey{event.Path, true})
	}
}

// fireAll follows a reconnection. The library does restore its watches then,
// but as of whatever it has heard by that time, which can skip a change.
func (t *watchTable) fireAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key := range t.watches {
		t.fireLocked(key)
	}
}

func (t *watchTable) fireLocked(key watchKey) {
	fired := t.watches[key]
	if fired == nil {
		return
	}
	delete(t.watches, key)
	for w := range fired.watchers {
		w.dirty[fired.path] = struct{}{}
		routine.Signal(w.changed)
	}
}
