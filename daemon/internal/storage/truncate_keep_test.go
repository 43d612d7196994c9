package storage

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/vfs"
)

// keptOffsets reads the set-aside segments, and returns the base offset of each batch.
func (r *rig) keptOffsets() (offsets []meta.Offset) {
	r.t.Helper()
	for _, aside := range r.Asides() {
		for _, path := range r.find(aside.Path + "/*" + logformat.LogSuffix) {
			base, _, _ := logformat.ParseFileName(strings.TrimPrefix(path, aside.Path+"/"))
			for data := r.read(path); len(data) > 0; {
				batch, rest, err := record.Next(data)
				check(r.t, err)
				check(r.t, batch.VerifyChecksum())
				equal(r.t, "whether a batch is before its segment's name", batch.BaseOffset() < base, false)
				offsets, data = append(offsets, batch.BaseOffset()), rest
			}
		}
	}
	return offsets
}

// offsetsFrom lists the offsets up to the end of fillFromFive's log.
func offsetsFrom(from meta.Offset) (offsets []meta.Offset) {
	for offset := from; offset < 25; offset++ {
		offsets = append(offsets, offset)
	}
	return offsets
}

// fillFromFive makes orders a log of the offsets 5 to 24, in segments that begin at 5, 11, 17 and 23.
func (r *rig) fillFromFive() *Log {
	check(r.t, r.fill(0).ResetTo(5))
	l := r.fill(20)
	l.SetHighWatermark(25)
	equal(r.t, "base of the second segment", l.segments[1].Base, 11)
	return l
}

// The cuts are before the log, at its start, inside a segment, at the start of one, and inside the last.
var cutOffsets = []meta.Offset{0, 5, 8, 11, 24}

func TestTruncationKeepsWhatItCuts(t *testing.T) {
	for _, links := range []bool{true, false} {
		for _, offset := range cutOffsets {
			r := newRig(t, smallSegments)
			l, copies := r.fillFromFive(), 0
			r.disk.SetFault(func(operation vfs.Operation) error {
				if operation.Name == "link" && !links {
					return syscall.EPERM
				}
				if operation.Name == "write" && strings.HasSuffix(operation.Path, logformat.LogSuffix) {
					copies++
				}
				return nil
			})
			check(t, l.TruncateKeeping(offset, "the leader has less"))
			r.disk.SetFault(nil)
			if links {
				equal(t, "whether a segment was copied", copies > 0, offset == 8 || offset == 24)
			}
			equal(t, "end", l.LogEndOffset(), offset)
			for range 10 { // What takes their place must not reach the files that were kept.
				produce(t, l, plain(t, 2), 1)
			}
			aside := r.onlyAside()
			r.start(r.disk.Crash())
			equal(t, "aside", r.onlyAside(), logformat.Aside{
				Partition: orders, TopicID: ordersID, Cause: logformat.AsideTruncated, Reason: "the leader has less",
				Path: aside.Path, SizeBytes: aside.SizeBytes, Offsets: aside.Offsets,
			})
			equal(t, "kept", fmt.Sprint(r.keptOffsets()), fmt.Sprint(offsetsFrom(max(offset, 5))))
			equal(t, "whether it can return", r.CanRestore(orders, ordersID), false)
		}
	}
}

func TestTruncationThatCutsNoBatchKeepsNothing(t *testing.T) {
	r := newRig(t, nil)
	check(t, r.fill(3).TruncateKeeping(3, "at the end"))
	check(t, errors.Join(r.Log(orders).ResetTo(9), r.Log(orders).TruncateKeeping(2, "empty")))
	equal(t, "end", r.Log(orders).LogEndOffset(), 2)
	equal(t, "folders", len(r.find(asideTop)), 0)
}

func TestInterruptedTruncationLosesNoBatch(t *testing.T) {
	for _, offset := range cutOffsets {
		r := newRig(t, smallSegments)
		r.fillFromFive()
		r.restart()
		for _, disk := range crashesDuring(r.disk, newRandom(), func() { check(t, r.Log(orders).TruncateKeeping(offset, "cut")) }) {
			after := startRig(t, disk, smallSegments)
			offsets := after.keptOffsets()
			for _, batch := range fetchAll(t, after.Log(orders)) {
				offsets = append(offsets, batch.BaseOffset())
			}
			slices.Sort(offsets)
			equal(t, "batches in the log or kept", fmt.Sprint(slices.Compact(offsets)), fmt.Sprint(offsetsFrom(5)))
			if len(after.find(asideTop)) > 0 {
				equal(t, "folders", len(after.find(asideTop+"/*")), len(after.Asides()))
			}
		}
	}
}

func TestTruncationThatCannotKeepCutsNothing(t *testing.T) {
	for _, shortage := range []error{syscall.ENOSPC, syscall.EMFILE} {
		for allowed := 0; ; allowed++ {
			r := newRig(t, smallSegments)
			r.fillFromFive()
			r.restart()
			l, left := r.Log(orders), allowed
			r.disk.SetFault(func(operation vfs.Operation) error {
				cutting := operation.Writes && operation.Name != "create" && strings.HasPrefix(operation.Path, ordersFolder)
				// A full disk puts the checkpoints off, since it takes no record meanwhile.
				cutting = cutting || errors.Is(shortage, syscall.ENOSPC) && strings.Contains(operation.Path, "checkpoint")
				if cutting && left >= 0 {
					left = 1 << 30
				}
				if operation.Name == "create" || operation.Name == "mkdir" || operation.Name == "link" {
					if left--; left < 0 {
						return shortage
					}
				}
				return nil
			})
			err := l.TruncateKeeping(8, "cut")
			r.disk.SetFault(nil)
			if left >= 0 {
				check(t, err)
				equal(t, "whether many steps were tried", allowed > 6, true)
				break
			}
			refused(t, err, kerr.KafkaStorageError)
			check(t, r.CheckOnline(orders, false))
			equal(t, "offsets", offsetsOf(l), [3]meta.Offset{5, 25, 25})
			equal(t, "batches", len(fetchAll(t, l)), 20)
			equal(t, "asides", len(r.Asides()), 0)
			check(t, l.TruncateKeeping(8, "cut"))
			r.restart()
			equal(t, "kept", fmt.Sprint(r.keptOffsets()), fmt.Sprint(offsetsFrom(8)))
		}
	}
}

func TestTroubleInATruncationFailsOnlyItsLog(t *testing.T) {
	for name, harm := range map[string]func(*rig){
		"damaged batch": func(r *rig) {
			data := r.read(firstLog)
			data[len(plain(t, 1))+magicAt] = 9
			r.write(firstLog, data)
		},
		"segment gone": func(r *rig) { r.remove(firstLog) },
		"panic": func(r *rig) {
			r.disk.SetFault(func(operation vfs.Operation) error {
				if operation.Name == "remove" {
					panic("injected")
				}
				return nil
			})
		},
	} {
		r := newRig(t, smallSegments)
		r.fill(20)
		r.restart()
		harm(r)
		refused(t, r.Log(orders).TruncateKeeping(2, name), kerr.KafkaStorageError)
		r.disk.SetFault(nil)
		refused(t, r.Log(orders).Failure(), kerr.KafkaStorageError)
		check(t, r.Dirs()[0].Err)
		check(t, r.SetAside(orders, logformat.AsideDamaged, name))
		equal(t, "end of a new log", r.fill(1).LogEndOffset(), 1)
	}
}

func TestWholeSegmentsAreKeptWithLittleRoom(t *testing.T) {
	r := newRig(t, settings{"log.segment.bytes": "1000000"})
	l := r.fill(0)
	for range 30 {
		produce(t, l, plain(t, 3000), 0)
	}
	check(t, l.flush(everything))
	total, usable, err := r.disk.Space("/data")
	check(t, err)
	r.disk.SetCapacity("/data", total-usable+4096)
	mentions(t, l.TruncateKeeping(3000, "inside a segment"), "not cut", "free some space")
	equal(t, "end", l.LogEndOffset(), 90000)
	check(t, l.TruncateKeeping(0, "all of it"))
	equal(t, "batches kept", len(r.keptOffsets()), 30)
}

// The high watermark comes down before any file is cut, so the truncation that follows a crash keeps nothing by itself.
func TestRepeatingAnInterruptedTruncationErasesNothingThatWasKept(t *testing.T) {
	for _, again := range []meta.Offset{11, 13, 17} {
		r := newRig(t, smallSegments)
		r.fillFromFive()
		r.restart()
		for _, disk := range interruptions(r.disk, func() { check(t, r.Log(orders).TruncateKeeping(11, "cut")) }) {
			after := startRig(t, disk, smallSegments)
			if after.Log(orders).HighWatermark() > again {
				continue
			}
			check(t, after.Log(orders).TruncateTo(again))
			offsets := after.keptOffsets()
			for _, batch := range fetchAll(t, after.Log(orders)) {
				offsets = append(offsets, batch.BaseOffset())
			}
			slices.Sort(offsets)
			equal(t, "batches in the log or kept", fmt.Sprint(slices.Compact(offsets)), fmt.Sprint(offsetsFrom(5)))
		}
	}
}

func TestUncommittedRecordsAreNotKeptAfterAnEarlierCut(t *testing.T) {
	r := newRig(t, smallSegments)
	check(t, r.fillFromFive().TruncateKeeping(11, "cut"))
	check(t, r.fill(3).TruncateTo(12))
	r.onlyAside()
}
