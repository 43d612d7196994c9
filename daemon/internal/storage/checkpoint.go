package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

// tableHeader begins one of Kafka's checkpoint files: a version, a count, and then one row a line.
func tableHeader(rows int) []byte { return fmt.Appendf(nil, "0\n%d\n", rows) }

func decodeTable(data []byte, columns int) ([][]string, error) {
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	if len(lines) < 2 || strings.TrimSpace(lines[0]) != "0" {
		return nil, errors.New("it does not begin with version 0 and a count")
	}
	rows := make([][]string, len(lines)-2)
	if strings.TrimSpace(lines[1]) != strconv.Itoa(len(rows)) {
		return nil, fmt.Errorf("its count does not match its %d entries", len(rows))
	}
	for i := range rows {
		if rows[i] = strings.Fields(lines[i+2]); len(rows[i]) != columns {
			return nil, fmt.Errorf("line %d does not have %d fields", i+3, columns)
		}
	}
	return rows, nil
}

// checkpoint is a file with an offset for each log of a directory.
type checkpoint struct {
	name     string
	offsetOf func(*Log) meta.Offset // NoOffset leaves the log out
	stored   map[meta.PartitionID]meta.Offset
}

// hiddenBelow is the log's start offset, unless its first segment's name says as much.
func hiddenBelow(l *Log) meta.Offset {
	if start := l.StartOffset(); start > l.firstBase.load() {
		return start
	}
	return meta.NoOffset
}

// appendOffsetRow does without fmt, since one busy log has every row written again every few seconds.
func appendOffsetRow(rows []byte, id meta.PartitionID, offset meta.Offset) []byte {
	rows = append(append(rows, id.Topic...), ' ')
	rows = append(strconv.AppendInt(rows, int64(id.Index), 10), ' ')
	return append(strconv.AppendInt(rows, int64(offset), 10), '\n')
}

func decodeOffsets(data []byte) (map[meta.PartitionID]meta.Offset, error) {
	rows, err := decodeTable(data, 3)
	offsets := make(map[meta.PartitionID]meta.Offset, len(rows))
	for _, row := range rows {
		id, ok := meta.ParsePartitionID(row[0] + "-" + row[1])
		offset, err := strconv.ParseInt(row[2], 10, 64)
		if !ok || err != nil {
			return nil, fmt.Errorf("%q is not a topic, a partition and an offset", row)
		}
		offsets[id] = max(meta.Offset(offset), 0)
	}
	return offsets, err
}

func (d *logDir) readCheckpoint(c *checkpoint) error {
	data, err := d.root.read(c.name)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0 { // Kafka creates it empty.
		return nil
	}
	if err != nil {
		return err
	}
	if c.stored, err = decodeOffsets(data); err != nil {
		c.stored = nil
		return d.setAsideGarbage(d.root, c.name, err)
	}
	return nil
}

// current reports whether the file already says what it would be made to say.
func (c *checkpoint) current(logs []*Log) bool {
	count := 0
	for _, l := range logs {
		if offset := c.offsetOf(l); offset != meta.NoOffset {
			if stored, ok := c.stored[l.id]; !ok || stored != offset {
				return false
			}
			count++
		}
	}
	return c.stored != nil && count == len(c.stored)
}

// writeCheckpoint rewrites the file if it has changed. The caller holds checkpointMutex.
func (d *logDir) writeCheckpoint(c *checkpoint) error {
	logs := d.logs()
	if c.current(logs) {
		return nil
	}
	offsets := c.stored                 // for its room
	if c.stored = nil; offsets == nil { // Unknown, should the write fail.
		offsets = make(map[meta.PartitionID]meta.Offset, len(logs))
	}
	clear(offsets)
	var rows []byte
	for _, l := range logs {
		if offset := c.offsetOf(l); offset != meta.NoOffset {
			offsets[l.id], rows = offset, appendOffsetRow(rows, l.id, offset)
		}
	}
	if err := vfs.ReplaceFile(d.root.fs, d.root.join(c.name), append(tableHeader(len(offsets)), rows...)); err != nil {
		return err
	}
	c.stored = offsets
	return nil
}

// overstates reports whether any checkpoint may have a higher offset for the log than is now true.
func (d *logDir) overstates(l *Log) bool {
	d.checkpointMutex.Lock()
	defer d.checkpointMutex.Unlock()
	return slices.ContainsFunc(d.checkpoints(), func(c *checkpoint) bool {
		return c.stored == nil || c.stored[l.id] > max(c.offsetOf(l), 0)
	})
}

func (d *logDir) checkpointOne(c *checkpoint) error {
	d.checkpointMutex.Lock()
	defer d.checkpointMutex.Unlock()
	return d.writeCheckpoint(c)
}

// checkpointOrPostpone is for a checkpoint that would vouch for the wrong records if others were appended.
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
