package storage

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
)

// oldMessage is a record in format v1.
func oldMessage(offset uint64) []byte {
	body := slices.Concat([]byte{1, 0}, make([]byte, 8), []byte{255, 255, 255, 255, 0, 0, 0, 2}, []byte("hi"))
	message := binary.BigEndian.AppendUint64(nil, offset)
	message = binary.BigEndian.AppendUint32(message, uint32(4+len(body)))
	message = binary.BigEndian.AppendUint32(message, crc32.ChecksumIEEE(body))
	return append(message, body...)
}

func TestOnlyATornTailIsDropped(t *testing.T) {
	size := len(plain(t, 1))
	change := func(at int, to byte) func([]byte) []byte {
		return func(data []byte) []byte {
			data[at] = to
			return data
		}
	}
	for name, test := range map[string]struct {
		damage func([]byte) []byte
		end    int
		kept   bool
	}{
		"torn records":     {func(data []byte) []byte { return data[:4*size-5] }, 3, false},
		"torn header":      {func(data []byte) []byte { return data[:3*size+5] }, 3, false},
		"zeros":            {func(data []byte) []byte { return append(data, make([]byte, 5000)...) }, 4, false},
		"garbage":          {func(data []byte) []byte { return append(data, strings.Repeat("garbage", 20)...) }, 4, true},
		"damaged record":   {change(2*size-3, '!'), 1, true},
		"damaged length":   {change(size+8+1, 1), 1, true},
		"damaged format":   {change(size+magicAt, 1), 1, true},
		"offset goes back": {change(2*size+7, 0), 2, true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, nil)
			r.fill(4)
			damaged := test.damage(r.read(firstLog))
			r.write(firstLog, damaged)
			r.start(r.disk.Kill())
			equal(t, "end", r.Log(orders).LogEndOffset(), meta.Offset(test.end))
			aside := r.find(ordersFolder + "aside.*")
			equal(t, "whether anything is kept", len(aside) == 1, test.kept)
			if test.kept {
				equal(t, "agreement of what is kept", bytes.Equal(r.read(aside[0]), damaged[test.end*size:]), true)
				equal(t, "whether it is logged", strings.Contains(r.logged.String(), aside[0]), true)
			}
		})
	}
}

func TestSegmentsAfterLostRecordsAreSetAside(t *testing.T) {
	r := newRig(t, smallSegments)
	r.fill(14)
	r.write(firstLog, r.read(firstLog)[:2*len(plain(t, 1))])
	r.start(r.disk.Kill())
	equal(t, "end", r.Log(orders).LogEndOffset(), 2)
	equal(t, "segments kept", len(r.find(ordersFolder+"aside.*.log.*")), 2)
}

func TestDamageBelowTheRecoveryPointDropsNothing(t *testing.T) {
	r := newRig(t, smallSegments)
	r.fill(14)
	check(t, r.Close())
	data := r.read(firstLog)
	data[2*len(plain(t, 1))+magicAt] = 9
	r.write(firstLog, data)
	check(t, r.disk.Remove(ordersFolder+logformat.FileName(0, logformat.OffsetIndexSuffix)))
	r.start(r.disk)
	l := r.Log(orders)
	equal(t, "end", l.LogEndOffset(), 14)
	equal(t, "batches before the damage", len(fetch(t, l, 0, 14, 10000, true)), 2)
	_, err := l.Read(2, 14, 10000, true)
	mentions(t, err, firstLog, "damaged")
	equal(t, "whether the file is unchanged", bytes.Equal(r.read(firstLog), data), true)
}

func TestOldFormatsAreLoadedAndServedUnchanged(t *testing.T) {
	for _, cleanStop := range []bool{true, false} {
		r := newRig(t, smallSegments)
		l := r.fill(8)
		end := l.LogEndOffset()
		var old []byte
		for offset := range l.segments[1].Base {
			old = append(old, oldMessage(uint64(offset))...)
		}
		if cleanStop {
			check(t, r.Close())
		}
		r.write(firstLog, old)
		check(t, r.open(r.disk.Kill()))
		check(t, r.Load(t.Context()))
		equal(t, "end", r.Log(orders).LogEndOffset(), end)
		served := fetchAll(t, r.Log(orders))
		equal(t, "whether they are served as they were", bytes.HasPrefix(slices.Concat(served...), old), true)
	}
}

func TestGarbageIsSetAsideAndRebuilt(t *testing.T) {
	for _, pattern := range []string{
		"/data/recovery-point-offset-checkpoint", "/data/replication-offset-checkpoint", "/data/log-start-offset-checkpoint",
		ordersFolder + logformat.EpochsName, ordersFolder + logformat.TopicIDName, ordersFolder + "*.snapshot",
	} {
		t.Run(pattern, func(t *testing.T) {
			w := newWorld(t)
			for i := range 20 {
				w.produceAs(0, recently)
				if i%7 == 0 {
					w.beginEpoch()
				}
			}
			check(t, w.Close())
			paths := w.find(pattern)
			for _, path := range paths {
				w.write(path, []byte("0\n1\ngarbage\n"))
			}
			w.start(w.disk)
			w.verify()
			w.restartCleanly()
			w.verify()
			equal(t, "files kept", len(w.find("/data/aside.*"))+len(w.find(ordersFolder+"aside.*")), len(paths))
		})
	}
}

func TestBadIndexesDoNotMislead(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"preallocated": func(data []byte) []byte { return append(data, make([]byte, 2400)...) },
		"ragged":       func(data []byte) []byte { return append(data, 1) },
		"missing":      nil,
		"misaligned position": func(data []byte) []byte {
			if len(data) == 2*logformat.OffsetEntryBytes {
				data[7]++
			}
			return data
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			for i := range 17 {
				w.produceAs(0, recently+meta.Timestamp(i))
			}
			check(t, w.Close())
			for _, path := range w.find(ordersFolder + "*index") {
				if damage == nil {
					check(t, w.disk.Remove(path))
				} else {
					w.write(path, damage(w.read(path)))
				}
			}
			w.start(w.disk)
			for range 2 {
				w.verify()
				for offset := range meta.Offset(17) {
					w.verifyRead(offset, 17, 200, true)
				}
				w.restartCleanly()
			}
		})
	}
}

func TestEmptyTopicIDFileIsForgotten(t *testing.T) {
	r := newRig(t, nil)
	r.fill(1)
	r.write(ordersFolder+logformat.TopicIDName, nil)
	r.start(r.disk.Kill())
	equal(t, "topic id", r.Log(orders).TopicID(), meta.TopicID{})
	check(t, r.Log(orders).AssignTopicID(ordersID))
	r.restart()
	equal(t, "file", string(r.read(ordersFolder+logformat.TopicIDName)), "version: 0\ntopic_id: "+ordersID.String())
}
