package zkstore

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"klamm/daemon/internal/events"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
)

// EventsPath has a sequential child for each of the latest notes of the history. Brokers keep the rest.
const EventsPath = klammPath + "/events"

const (
	notePrefix   = "note_"
	seriesFormat = 1
	// ZooKeeper keeps this many notes, of this size in all, and any that a broker may not have had time to copy.
	notesKept     = 500
	noteBytesKept = 8 << 20
	noteCopyTime  = time.Minute
	// notesPerRead is how many a search reads at a time. Most searches need only the last few.
	notesPerRead = 16
)

type seriesJSON struct {
	versionJSON
	Series int64 `json:"series"`
}

// BeginEvents creates EventsPath unless it exists, and has this session record its changes there.
func (s *Session) BeginEvents(ctx context.Context) error {
	err := s.Ensure(ctx, klammPath, EventsPath)
	s.audits.Store(err == nil)
	return err
}

// JoinEvents has this session record its changes if a broker has begun a history. A cluster of Apache Kafka alone is left without one.
func (s *Session) JoinEvents(ctx context.Context) error {
	folder, err := s.LookUp(ctx, EventsPath)
	s.audits.Store(folder.Exists)
	return err
}

// HasEvents reports what BeginEvents or JoinEvents found.
func (s *Session) HasEvents() bool { return s.audits.Load() }

// Note is the write that adds a note to the history.
func Note(data []byte) zkclient.Op { return zkclient.CreateSequential(EventsPath+"/"+notePrefix, data) }

func notePath(position events.Position) string {
	return fmt.Sprintf("%s/%s%010d", EventsPath, notePrefix, position.Sequence)
}

// NotePositions lists the notes that ZooKeeper has, oldest first. It watches the list, unless watcher is nil.
func (s *Session) NotePositions(ctx context.Context, watcher *zkclient.Watcher) (positions []events.Position, _ error) {
	get, list := s.Get, s.Children
	if watcher != nil {
		get, list = watcher.Get, watcher.Children
	}
	folder, err := get(ctx, EventsPath)
	if err != nil {
		return nil, err
	}
	series := seriesJSON{Series: folder.CreatedAt.UnixMilli()}
	if len(folder.Data) > 0 {
		if err := decodeVersioned("series of events", folder.Data, seriesFormat, &series); err != nil {
			return nil, heldAt(EventsPath, err)
		}
	}
	names, err := list(ctx, EventsPath)
	for _, name := range names {
		if sequence, err := strconv.ParseUint(strings.TrimPrefix(name, notePrefix), 10, 31); err == nil {
			positions = append(positions, events.Position{Series: series.Series, Sequence: int64(sequence)})
		}
	}
	return positions, err
}

// RenumberEvents gives the notes a series after that of end. It is for a ZooKeeper that has gone back in time, and
// so would number new notes like some that brokers have already.
func (s *Session) RenumberEvents(ctx context.Context, end events.Position) error {
	series := seriesJSON{versionJSON{seriesFormat}, max(time.Now().UnixMilli(), end.Series+1)}
	return s.Commit(ctx, zkclient.Set(EventsPath, encode(series), zkclient.AnyVersion))
}

// readNotes leaves out the notes that have been removed.
func (s *Session) readNotes(ctx context.Context, positions []events.Position) (notes []events.Note, nodes []zkclient.Node, _ error) {
	read, err := s.GetMany(ctx, meta.Map(positions, notePath))
	for i, node := range read {
		if node.Exists {
			notes, nodes = append(notes, events.Note{Position: positions[i], Time: node.CreatedAt.UTC(), Data: node.Data}), append(nodes, node)
		}
	}
	return notes, nodes, err
}

// Notes reads those of the notes that are still there.
func (s *Session) Notes(ctx context.Context, positions []events.Position) ([]events.Note, error) {
	notes, _, err := s.readNotes(ctx, positions)
	return notes, err
}

// StoredNote is a note with the zxid that created it.
type StoredNote struct {
	events.Note
	Created int64
}

// NotesBackward yields the notes that ZooKeeper has after a position, from the newest.
func (s *Session) NotesBackward(ctx context.Context, after events.Position) iter.Seq2[StoredNote, error] {
	return func(yield func(StoredNote, error) bool) {
		var positions []events.Position
		err := s.Sync(ctx)
		if err == nil {
			positions, err = s.NotePositions(ctx, nil)
		}
		positions = slices.DeleteFunc(positions, func(p events.Position) bool { return p.Compare(after) <= 0 })
		slices.Reverse(positions)
		for chunk := range slices.Chunk(positions, notesPerRead) {
			notes, nodes, err := s.readNotes(ctx, chunk)
			if err != nil {
				yield(StoredNote{}, err)
				return
			}
			for i, note := range notes {
				if !yield(StoredNote{note, nodes[i].Created}, nil) {
					return
				}
			}
		}
		if err != nil && !errors.Is(err, zkclient.ErrNoNode) {
			yield(StoredNote{}, err)
		}
	}
}

// TrimEvents removes the notes that ZooKeeper need not keep. The newest stays, since it shows how far the history goes.
func (s *Session) TrimEvents(ctx context.Context, now time.Time, ageMax time.Duration) error {
	var deletes []zkclient.Op
	count, sizeBytes := 0, 0
	for note, err := range s.NotesBackward(ctx, events.Position{}) {
		if err != nil {
			return err
		}
		count, sizeBytes = count+1, sizeBytes+len(note.Data)
		if age := now.Sub(note.Time); count > 1 && age >= noteCopyTime && (count > notesKept || sizeBytes > noteBytesKept || age > ageMax) {
			deletes = append(deletes, zkclient.Delete(notePath(note.Position), zkclient.AnyVersion))
		}
	}
	slices.Reverse(deletes) // so that stopping halfway leaves no hole
	for chunk := range slices.Chunk(deletes, zkclient.BatchOpsMax) {
		if err := s.Commit(ctx, chunk...); err != nil {
			return zkclient.Ignore(err, zkclient.ErrNoNode) // Someone else is at it.
		}
	}
	return nil
}

// EventsNeedTrimming reports whether the notes have piled up, as they do once no Klamm broker runs.
func (s *Session) EventsNeedTrimming(ctx context.Context) (bool, error) {
	positions, err := s.NotePositions(ctx, nil)
	return len(positions) > 2*notesKept, zkclient.Ignore(err, zkclient.ErrNoNode)
}
