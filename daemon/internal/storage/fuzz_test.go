package storage

import (
	"context"
	"math"
	"slices"
	"testing"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/vfs"
)

const damagedBatches = 15

// damagedDisk holds a log of three segments, in which patch overwrites part of one file. An empty patch cuts the file short.
func damagedDisk(t *testing.T, pattern string, file uint8, at uint16, patch []byte, cleanStop bool) *vfs.Memory {
	r := newRig(t, smallSegments)
	check(t, r.fill(damagedBatches).flush(everything))
	if cleanStop {
		check(t, r.Close())
	}
	r.disk = r.disk.Kill()
	paths := r.find(ordersFolder + pattern)
	path := paths[int(file)%len(paths)]
	data := r.read(path)
	start := int(at) % (len(data) + 1)
	damaged := slices.Concat(data[:start], patch)
	if len(patch) > 0 && len(damaged) < len(data) {
		damaged = append(damaged, data[len(damaged):]...)
	}
	r.write(path, damaged)
	return r.disk
}

// An index only speeds a search up. Whatever it holds, a read yields the batch that was asked for.
func FuzzIndexes(f *testing.F) {
	f.Add(uint8(0), uint16(4), []byte{0, 0, 1, 0}, true)
	f.Add(uint8(5), uint16(3), []byte{}, false)
	f.Fuzz(func(t *testing.T, file uint8, at uint16, patch []byte, cleanStop bool) {
		l := startRig(t, damagedDisk(t, "*index", file, at, patch, cleanStop), smallSegments).Log(orders)
		equal(t, "end offset", l.LogEndOffset(), damagedBatches)
		for offset := range meta.Offset(damagedBatches) {
			equal(t, "offset read", fetch(t, l, offset, math.MaxInt64, 1, true)[0].BaseOffset(), offset)
		}
	})
}

// A damaged segment may cost records or be refused, but the log never serves a batch from before the offset asked for.
func FuzzSegments(f *testing.F) {
	f.Add(uint8(0), uint16(8), []byte{0x7f, 0xff, 0xff, 0xff}, true)
	f.Add(uint8(2), uint16(100), []byte{}, false)
	f.Add(uint8(1), uint16(93), []byte{1, 2, 3, 4, 5, 6, 7, 8}, false)
	f.Fuzz(func(t *testing.T, file uint8, at uint16, patch []byte, cleanStop bool) {
		r := &rig{t: t, settings: smallSegments}
		check(t, r.open(damagedDisk(t, "*.log", file, at, patch, cleanStop)))
		if r.Load(context.Background()) != nil || r.Log(orders) == nil {
			return
		}
		l := r.Log(orders)
		equal(t, "whether the log starts before it ends", l.LogStartOffset() <= l.LogEndOffset(), true)
		for offset := range min(l.LogEndOffset(), damagedBatches) {
			span, err := l.Read(offset, math.MaxInt64, 1, true)
			if err != nil || span.Length == 0 {
				continue
			}
			data := make([]byte, span.Length)
			check(t, span.ReadInto(data))
			if batch, _, err := record.Next(data); err == nil {
				equal(t, "whether the batch reaches the offset", batch.LastOffset() >= offset, true)
			}
		}
	})
}
