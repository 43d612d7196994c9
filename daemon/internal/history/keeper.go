package history

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/events"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/storage"
	"klamm/daemon/internal/vfs"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

const (
	// upkeepInterval is how often old events are deleted, and a failed copy is tried again.
	upkeepInterval = time.Minute
	// copyPause makes a burst of notes cost few listings.
	copyPause = 50 * time.Millisecond
	// peerWaitMax is how long another broker gets for each request for notes.
	peerWaitMax = 5 * time.Second
)

// Options is what a Keeper needs of its broker.
type Options struct {
	Self     meta.BrokerID
	Settings *config.Live
	FS       vfs.FS
	Store    *storage.Store
	Peers    *wire.Peers
	Session  func() *zkstore.Session
	Log      *slog.Logger
}

// Keeper keeps a broker's journal up to date, and searches it.
type Keeper struct {
	Options
	journal atomic.Pointer[events.Journal] // nil while no directory is online

	// Only Follow uses these.
	writer *events.Writer
	failed bool // so that an outage is logged once
}

// NewKeeper finds the journal, so that it can be searched at once.
func NewKeeper(options Options) *Keeper {
	k := &Keeper{Options: options}
	k.complain(k.openJournal())
	return k
}

func (k *Keeper) limits() events.Limits {
	settings := k.Settings.Broker()
	return events.Limits{Age: settings.EventsRetention, SizeBytes: settings.EventsRetentionBytes}
}

func (k *Keeper) onlineDirs() (paths []string) {
	for _, dir := range k.Store.DirStates() {
		if dir.Err == nil {
			paths = append(paths, dir.Path)
		}
	}
	return paths
}

// openJournal stays in one directory for as long as that is online. It prefers one that has a journal already.
func (k *Keeper) openJournal() (err error) {
	online := k.onlineDirs()
	if k.writer != nil && slices.Contains(online, k.writer.Dir) {
		return nil
	}
	k.writer = nil
	k.journal.Store(nil)
	if len(online) == 0 {
		return errors.New("no log directory is online")
	}
	used := slices.IndexFunc(online, func(dir string) bool {
		exists, err := events.Journal{FS: k.FS, Dir: dir}.Exists()
		return exists && err == nil
	})
	journal := events.Journal{FS: k.FS, Dir: online[max(used, 0)]}
	writer, err := events.OpenWriter(journal)
	if err == nil {
		k.writer = writer
		k.journal.Store(&journal)
	}
	return err
}

func (k *Keeper) complain(err error) {
	if err != nil && !k.failed {
		k.Log.Warn("this broker's copy of the events is falling behind; trying again", "error", err)
	}
	k.failed = err != nil
}

// Follow copies notes for as long as the session lasts. No fault of the history ends it, since that would end the session.
func (k *Keeper) Follow(ctx context.Context, session *zkstore.Session) error {
	watcher := session.NewWatcher()
	defer watcher.Close()
	upkeep := time.NewTicker(upkeepInterval)
	defer upkeep.Stop()
	for tidy := true; ; {
		watcher.Take()
		err := routine.Contain(func() error {
			err := k.copy(ctx, session, watcher)
			if tidy {
				err = errors.Join(err, k.expire(ctx, session))
			}
			return err
		})
		if ctx.Err() != nil || errors.Is(err, zkclient.ErrExpired) {
			return nil //nolint:nilerr // Whoever owns the session reports its end.
		}
		k.complain(err)
		select {
		case <-watcher.Changed():
			tidy = false
			routine.Pause(ctx, copyPause)
		case <-upkeep.C:
			tidy = true
		case <-ctx.Done():
			return nil
		}
	}
}

func (k *Keeper) copy(ctx context.Context, session *zkstore.Session, watcher *zkclient.Watcher) error {
	positions, err := session.NotePositions(ctx, watcher)
	if errors.Is(err, zkclient.ErrNoNode) {
		return session.BeginEvents(ctx) // which wakes the watcher
	}
	if err = errors.Join(err, k.openJournal()); err != nil || len(positions) == 0 {
		return err
	}
	if positions[len(positions)-1].Compare(k.writer.End) < 0 {
		return k.renumber(ctx, session)
	}
	if slices.ContainsFunc(k.Store.DirStates(), func(dir storage.DirReport) bool { return dir.Full && dir.Path == k.writer.Dir }) {
		return fmt.Errorf("%s is full", k.writer.Dir) // What is left there is the logs' reserve.
	}
	positions = slices.DeleteFunc(positions, func(p events.Position) bool { return p.Compare(k.writer.End) <= 0 })
	if len(positions) > 0 && !positions[0].Follows(k.writer.End) {
		if err := k.copyFromPeers(ctx, session, positions[0]); err != nil {
			return err
		}
	}
	notes, err := session.Notes(ctx, positions)
	return errors.Join(err, k.writer.Append(notes, k.limits()))
}

// renumber follows a listing that ends before the journal does. That may only be a server that is behind the others.
func (k *Keeper) renumber(ctx context.Context, session *zkstore.Session) error {
	for note, err := range session.NotesBackward(ctx, events.Position{}) {
		if err != nil || note.Position.Compare(k.writer.End) >= 0 {
			return err
		}
		break
	}
	k.Log.Warn("ZooKeeper has fewer events than this broker, so it has gone back in time; numbering them afresh")
	return session.RenumberEvents(ctx, k.writer.End)
}

// copyFromPeers asks the other brokers for the notes that ZooKeeper no longer has. What none of them gives is a gap.
func (k *Keeper) copyFromPeers(ctx context.Context, session *zkstore.Session, until events.Position) error {
	brokers, err := session.Brokers(ctx)
	for _, broker := range brokers {
		for broker.ID != k.Self && err == nil && !until.Follows(k.writer.End) && k.writer.End.Compare(until) < 0 {
			notes, failure := k.askPeer(ctx, broker, k.writer.End)
			if failure != nil {
				k.Log.Debug("cannot copy events from a broker", "broker", broker.ID, "error", failure)
			}
			before := k.writer.End
			if err = k.writer.Append(notes, k.limits()); k.writer.End == before {
				break
			}
		}
	}
	return err
}

func (k *Keeper) askPeer(ctx context.Context, broker meta.Broker, after events.Position) (notes []events.Note, _ error) {
	ctx, cancel := context.WithTimeout(ctx, peerWaitMax)
	defer cancel()
	client := k.Peers.Client(broker)
	defer client.Close()
	err := client.AskDocument(ctx, wire.FetchEvents, after, &notes)
	return notes, err
}

// expire leaves ZooKeeper to the controller, if that is Klamm's, so that a large cluster does not read every note many times.
func (k *Keeper) expire(ctx context.Context, session *zkstore.Session) error {
	controller, isKlamm, err := session.JobDriver(ctx)
	if err == nil && (controller == k.Self || !isKlamm) {
		err = session.TrimEvents(ctx, time.Now(), k.limits().Age)
	}
	for _, dir := range k.onlineDirs() {
		writer := &events.Writer{Journal: events.Journal{FS: k.FS, Dir: dir}}
		if k.writer != nil && k.writer.Dir == dir {
			writer = k.writer
		}
		err = errors.Join(err, writer.Expire(time.Now(), k.limits()))
	}
	return err
}
