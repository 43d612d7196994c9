package zkstore

import (
	"context"
	"slices"
	"strings"
	"time"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
)

// feed keeps a copy of some znodes current by the sequential notices that their writers post.
type feed struct {
	session *Session
	parents []string
	prefix  string
	loadAll func(context.Context) error
	apply   func(ctx context.Context, paths []string, notices []zkclient.Node) error

	watcher *zkclient.Watcher
	seen    []string // the notices at the last listing, sorted
}

// follow loads everything, calls loaded, and then applies notices. It returns
// ErrExpired when the session ends, and nil when ctx does.
func (f *feed) follow(ctx context.Context, loaded func()) (err error) {
	f.watcher = f.session.NewWatcher()
	defer f.watcher.Close()
	// The notices are listed first: what they announce is then part of what is loaded.
	if f.seen, err = f.listNotices(ctx); err == nil {
		err = f.loadAll(ctx)
	}
	if err == nil {
		loaded()
		err = f.keepUp(ctx)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (f *feed) listNotices(ctx context.Context) (paths []string, _ error) {
	for _, parent := range f.parents {
		names, err := f.watcher.Children(ctx, parent)
		if zkclient.Ignore(err, zkclient.ErrNoNode) != nil {
			return nil, err
		}
		for _, name := range names {
			if strings.HasPrefix(name, f.prefix) {
				paths = append(paths, parent+"/"+name)
			}
		}
	}
	slices.Sort(paths)
	return paths, nil
}

func (f *feed) keepUp(ctx context.Context) error {
	purge := time.NewTicker(noticeAgeMax / 3)
	defer purge.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-f.session.Expired():
			return zkclient.ErrExpired
		case <-f.watcher.Changed():
			f.watcher.Take()
			if err := f.catchUp(ctx); err != nil {
				return err
			}
		case now := <-purge.C:
			if err := f.purge(ctx, now.Add(-noticeAgeMax)); err != nil {
				f.session.Log().Warn("could not remove old change notices", "error", err)
			}
		}
	}
}

func (f *feed) catchUp(ctx context.Context) error {
	listed, err := f.listNotices(ctx)
	if err != nil {
		return err
	}
	fresh := slices.DeleteFunc(slices.Clone(listed), func(path string) bool {
		_, seen := slices.BinarySearch(f.seen, path)
		return seen
	})
	f.seen = listed
	notices, err := f.session.GetMany(ctx, fresh)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(notices, func(notice zkclient.Node) bool { return !notice.Exists }) {
		return f.loadAll(ctx) // one was removed unread, so it could have been about anything
	}
	return f.apply(ctx, fresh, notices)
}

// purge removes the notices that were posted before cutoff.
func (f *feed) purge(ctx context.Context, cutoff time.Time) error {
	for paths := range slices.Chunk(f.seen, zkclient.BatchOpsMax) {
		notices, err := f.session.GetMany(ctx, paths)
		if err != nil {
			return err
		}
		var deletes []zkclient.Op
		for i, notice := range notices {
			if notice.Exists && notice.CreatedAt.Before(cutoff) {
				deletes = append(deletes, zkclient.Delete(paths[i], zkclient.AnyVersion))
			}
		}
		// Every broker purges. If another is at it too, leave the rest to that one.
		if err := f.session.Commit(ctx, deletes...); err != nil {
			return zkclient.Ignore(err, zkclient.ErrNoNode)
		}
	}
	return nil
}

// DirChanges is how the log directories that have changed were and are, by path. Kafka neither writes nor reads it.
type DirChanges struct {
	Before map[string]string `json:"klamm_before,omitempty"`
	After  map[string]string `json:"klamm_after,omitempty"`
}

type logDirEventJSON struct {
	Version int            `json:"version"`
	Broker  *meta.BrokerID `json:"broker"`
	Event   int            `json:"event"`
	DirChanges
}

// LogDirEvent tells the controller that one of the broker's logs or log directories has failed, or is full or no longer so.
func LogDirEvent(broker meta.BrokerID, dirs DirChanges) zkclient.Op {
	return zkclient.CreateSequential(LogDirEventsPath+"/log_dir_event_", encode(logDirEventJSON{1, &broker, 1, dirs}))
}

// DecodeLogDirEvent reads a child of LogDirEventsPath: the broker that has lost a log directory.
func DecodeLogDirEvent(data []byte) (meta.BrokerID, DirChanges, error) {
	const what = "log directory event"
	var document logDirEventJSON
	if err := decode(what, data, &document); err != nil {
		return meta.NoBroker, DirChanges{}, err
	}
	if document.Broker == nil {
		return meta.NoBroker, DirChanges{}, malformed(what, `it has no "broker"`)
	}
	return *document.Broker, document.DirChanges, nil
}
