package storage

import (
	"errors"
	"io/fs"
	"maps"
	"slices"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

// checkpoint is a file with an offset for each log of a directory.
type checkpoint struct {
	name     string
	offsetOf func(*Log) meta.Offset // NoOffset leaves the log out
	stored   meta.PartitionMap[meta.Offset]
	known    bool // the file is known to say what stored does
}

// checkpointedStartOffset is the log's start offset, unless its first segment's name says as much.
func checkpointedStartOffset(l *Log) meta.Offset {
	if start := l.LogStartOffset(); start > l.firstBase.load() {
		return start
	}
	return meta.NoOffset
}

func (d *logDir) readCheckpoint(c *checkpoint) error {
	data, err := d.root.Read(c.name)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0 { // Kafka creates it empty.
		return nil
	}
	if err != nil {
		return err
	}
	offsets, err := logformat.DecodeCheckpoint(data)
	if err != nil {
		return d.setAsideGarbage(d.root, c.name, err)
	}
	c.stored, c.known = meta.CollectPartitions(maps.All(offsets)), true
	return nil
}

// current reports whether the file already says what it would be made to say.
func (c *checkpoint) current(logs []*Log) bool {
	count := 0
	for _, l := range logs {
		if offset := c.offsetOf(l); offset != meta.NoOffset {
			if stored, ok := c.stored.Lookup(l.id); !ok || stored != offset {
				return false
			}
			count++
		}
	}
	return c.known && count == c.stored.Len()
}

// writeCheckpoint rewrites the file if it has changed. The caller holds checkpointMutex.
func (d *logDir) writeCheckpoint(c *checkpoint) error {
	logs := d.logs()
	if c.current(logs) {
		return nil
	}
	offsets := c.stored                                         // for its room
	c.stored, c.known = meta.PartitionMap[meta.Offset]{}, false // should the write fail
	offsets.Clear()
	var rows []byte
	for _, l := range logs {
		if offset := c.offsetOf(l); offset != meta.NoOffset {
			offsets.Set(l.id, offset)
			rows = logformat.AppendOffsetRow(rows, l.id, offset)
		}
	}
	if err := vfs.ReplaceFile(d.root.FS, d.root.Join(c.name), append(logformat.TableHeader(offsets.Len()), rows...)); err != nil {
		return err
	}
	c.stored, c.known = offsets, true
	return nil
}

// overstates reports whether any checkpoint may have a higher offset for the log than is now true.
func (d *logDir) overstates(l *Log) bool {
	d.checkpointMutex.Lock()
	defer d.checkpointMutex.Unlock()
	return slices.ContainsFunc(d.checkpoints(), func(c *checkpoint) bool {
		return !c.known || c.stored.Get(l.id) > max(c.offsetOf(l), 0)
	})
}

func (d *logDir) checkpointOne(c *checkpoint) error {
	d.checkpointMutex.Lock()
	defer d.checkpointMutex.Unlock()
	return d.writeCheckpoint(c)
}

// checkpointOrPostpone is for a checkpoint that would describe the wrong records if others were appended.
// On a volume with no byte left that can wait, since the directory takes none until it has been written.
func (d *logDir) checkpointOrPostpone() error { return d.unlessOutOfRoom(d.checkpointAll()) }

// checkpointAll also makes the disk forget the logs that have left the directory.
func (d *logDir) checkpointAll() (err error) {
	d.checkpointMutex.Lock()
	defer d.checkpointMutex.Unlock()
	defer func() {
		if err == nil || outOfRoom(err) {
			d.space.checkpointsStale.Store(err != nil)
		}
	}()
	d.store.mutex.RLock()
	departed := slices.Collect(maps.Keys(d.departed))
	d.store.mutex.RUnlock()
	if err := d.syncEntries(); err != nil {
		return err
	}
	for _, c := range d.checkpoints() {
		if err := d.writeCheckpoint(c); err != nil {
			return err
		}
	}
	d.store.mutex.Lock()
	defer d.store.mutex.Unlock()
	for _, id := range departed {
		delete(d.departed, id)
	}
	return nil
}
