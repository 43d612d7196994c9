package history

import (
	"context"
	"iter"
	"time"

	"klamm/daemon/internal/events"
	"klamm/daemon/internal/zkstore"
)

// zooKeeperWaitMax is how long a search waits for the notes that the journal may lack, before it goes on without them.
const zooKeeperWaitMax = time.Second

// Search answers from the journal and from what ZooKeeper has beyond it. So a command sees the change that it has just
// made, and a broker whose disks have failed still has the last events.
func (k *Keeper) Search(ctx context.Context, query events.Query, visible func(*events.Event) bool) (events.Page, error) {
	return events.Search(k.notes(ctx), query, visible)
}

func (k *Keeper) notes(ctx context.Context) iter.Seq2[events.Note, error] {
	return func(yield func(events.Note, error) bool) {
		onDisk := func(func(events.Note, error) bool) {}
		if journal := k.journal.Load(); journal != nil {
			onDisk = journal.Backward()
		}
		next, stop := iter.Pull2(onDisk)
		defer stop()
		note, err, more := next()
		for _, newer := range k.newerThan(ctx, note.Position) {
			if !yield(newer, nil) {
				return
			}
		}
		for more && yield(note, err) {
			note, err, more = next()
		}
	}
}

// newerThan returns nothing unless ZooKeeper answers in full, since half an answer would look like a gap.
func (k *Keeper) newerThan(ctx context.Context, position events.Position) (notes []events.Note) {
	session := k.Session()
	if session.Outage() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, zooKeeperWaitMax)
	defer cancel()
	for note, err := range session.NotesBackward(ctx, position) {
		if err != nil {
			k.Log.Debug("searching the events without ZooKeeper", "error", err)
			return nil
		}
		notes = append(notes, note.Note)
	}
	return notes
}

// NotesAfter gives another broker the next notes that it lacks.
func (k *Keeper) NotesAfter(position events.Position) ([]events.Note, error) {
	if journal := k.journal.Load(); journal != nil {
		return journal.After(position)
	}
	return nil, nil
}

// SearchZooKeeper answers from the last few notes alone, for when no broker runs.
func SearchZooKeeper(ctx context.Context, session *zkstore.Session, query events.Query) (events.Page, error) {
	return events.Search(func(yield func(events.Note, error) bool) {
		for note, err := range session.NotesBackward(ctx, events.Position{}) {
			if !yield(note.Note, err) {
				return
			}
		}
	}, query, func(*events.Event) bool { return true })
}
