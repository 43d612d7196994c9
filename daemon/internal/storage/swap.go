package storage

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

var errOverflow = errors.New("the compacted segment would exceed 2 GiB")

// errNoRoom puts off a compaction.
var errNoRoom = errors.New("the compacted segment does not fit on the disk")

// checkRoomToCompact keeps compaction out of the reserve, where it would stop the appends to every log in the directory.
// Once those have stopped anyway it may use half, or a disk that compacted topics have filled would stay full.
func (d *logDir) checkRoomToCompact(neededBytes int64) error {
	err := d.checkRoom(neededBytes)
	if err == nil || blamesDisk(err) {
		return err
	}
	if d.full.Load() && d.space.usableBytes.Load()-neededBytes >= d.space.reserveBytes.Load()/2 {
		return nil
	}
	return fmt.Errorf("%w: %w", errNoRoom, err)
}

// draft is a compacted segment while it is written, under names that a restart deletes.
type draft struct {
	*segment
	dir            *logDir
	settings       *config.Topic
	trial          bool // it is only measured, and has no files
	buffer         []byte
	bufferBytesMax int
}

func newDraft(l *Log, base meta.Offset) *draft {
	cleaner := l.store.settings.Broker().Cleaner
	d := &draft{segment: newSegment(l.folder, base), dir: l.dir, settings: l.settings(), bufferBytesMax: cleaner.IOBufferBytes / max(cleaner.Threads, 1)}
	for _, f := range d.files() {
		f.Relabel(f.Name() + logformat.CleanedSuffix)
	}
	return d
}

func (d *draft) begin() error {
	if d.trial {
		return nil
	}
	if err := d.data.Create(); err != nil {
		return err
	}
	return d.storeIndexes()
}

func (d *draft) add(batch record.Batch) error {
	position := d.sizeBytes.Load()
	if position+int64(len(batch)) > math.MaxInt32 {
		return errOverflow
	}
	d.note(batch, position, d.settings)
	if d.sizeBytes.Add(int64(len(batch))); d.trial {
		return nil
	}
	if d.buffer = append(d.buffer, batch...); len(d.buffer) < d.bufferBytesMax {
		return nil
	}
	return d.drain()
}

func (d *draft) drain() error {
	// Appends and other cleaners draw on the room that there was at the beginning.
	if err := d.dir.checkRoomToCompact(int64(len(d.buffer))); err != nil {
		return err
	}
	if err := d.data.WriteAt(d.buffer, d.sizeBytes.Load()-int64(len(d.buffer))); err != nil {
		return err
	}
	d.buffer = d.buffer[:0]
	return d.spillIndexes()
}

// finish makes the draft's contents durable.
func (d *draft) finish() error {
	d.indexMaxTimestamp()
	if err := errors.Join(d.drain(), d.storeIndexes()); err != nil {
		return err
	}
	for _, x := range d.indexes() {
		x.shrink()
	}
	d.durable = true
	return d.sync()
}

// swapIn puts a finished draft in the place of the outgoing segments, by the steps that
// resolveLeftovers and Kafka's own recovery can complete or undo. Appends and reads go on meanwhile.
func (l *Log) swapIn(cleaned *segment, outgoing []*segment) error {
	l.flushMutex.Lock()
	defer l.flushMutex.Unlock()
	retireOutgoing := func() error {
		l.replaceSegments(outgoing, cleaned)
		for _, s := range outgoing {
			if err := l.markDeleted(s); err != nil {
				return err
			}
		}
		return l.dispose(outgoing)
	}
	for _, step := range []func() error{
		func() error { return cleaned.changeSuffix(logformat.CleanedSuffix, logformat.SwapSuffix) },
		retireOutgoing,
		func() error { return cleaned.changeSuffix(logformat.SwapSuffix, "") },
	} {
		if err := errors.Join(step(), l.folder.Sync()); err != nil {
			return l.fail(err)
		}
	}
	return nil
}

// changeSuffix renames the data first, as Kafka does.
func (s *segment) changeSuffix(from, to string) error {
	for _, f := range s.files() {
		if f == s.aborted.File && !s.aborted.exists {
			f.Relabel(strings.TrimSuffix(f.Name(), from) + to)
		} else if err := f.Rename(strings.TrimSuffix(f.Name(), from) + to); err != nil {
			return err
		}
	}
	return nil
}
