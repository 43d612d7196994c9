package storage

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/storage/filecache"
	"klamm/daemon/internal/vfs"
)

const asideTop = "/data/" + logformat.AsideFolderName

func offsetsOf(l *Log) [3]meta.Offset {
	return [3]meta.Offset{l.LogStartOffset(), l.HighWatermark(), l.LogEndOffset()}
}

// fillWithHistory makes orders a log of several segments that starts at 3, is committed to 15 and ends at 20.
func (r *rig) fillWithHistory() *Log {
	l := r.fill(20)
	l.SetHighWatermark(15)
	check(r.t, l.AdvanceStartOffset(3))
	return l
}

func (r *rig) onlyAside() logformat.Aside {
	r.t.Helper()
	equal(r.t, "asides", len(r.Asides()), 1)
	return r.Asides()[0]
}

func (r *rig) restore() *Log {
	r.t.Helper()
	l, err := r.Restore(orders, ordersID)
	check(r.t, err)
	return l
}

func (r *rig) remove(path string) {
	r.t.Helper()
	check(r.t, errors.Join(r.disk.RemoveAll(path), r.disk.SyncDir(filepath.Dir(path))))
}

// interruptions returns what a power cut and a kill would leave before each write of the action, and after the last.
// Unlike crashesDuring it tears no rename between two folders, which no journaling file system does.
func interruptions(disk *vfs.Memory, action func()) (disks []*vfs.Memory) {
	interrupt := func() { disks = append(disks, disk.Crash(), disk.Kill()) }
	disk.SetFault(func(operation vfs.Operation) error {
		if operation.Writes {
			interrupt()
		}
		return nil
	})
	action()
	disk.SetFault(nil)
	interrupt()
	return disks
}

func TestDisplacedLogReturnsAsItWas(t *testing.T) {
	for _, restart := range []bool{false, true} {
		r := newRig(t, smallSegments)
		l := r.fillWithHistory()
		produce(t, l, idempotent(t, 0, 0, 1), 4)
		check(t, r.SetAside(orders, logformat.AsideDisplaced, "a \"reason\"\nof two lines"))
		_, err := l.AppendAsLeader(plain(t, 1), 4)
		refused(t, err, kerr.NotLeaderForPartition)
		equal(t, "end of a new log", r.fill(0).LogEndOffset(), 0)
		aside := r.onlyAside()
		if restart {
			r.restart()
		}
		equal(t, "aside", r.onlyAside(), logformat.Aside{
			Partition: orders, TopicID: ordersID, Cause: logformat.AsideDisplaced, Reason: "a \"reason\"\nof two lines",
			Path: aside.Path, SizeBytes: aside.SizeBytes, Offsets: aside.Offsets,
		})
		equal(t, "whether its size covers the records", aside.SizeBytes >= l.SizeBytes(), true)
		equal(t, "whether another topic can have it", r.CanRestore(orders, meta.TopicID{9}) || r.CanRestore(orders, meta.TopicID{}), false)
		equal(t, "whether it can return", r.CanRestore(orders, ordersID), true)

		l = r.restore()
		equal(t, "log in the store", r.Log(orders), l)
		equal(t, "offsets", offsetsOf(l), [3]meta.Offset{3, 15, 21})
		equal(t, "epoch", l.LatestEpoch(), 4)
		equal(t, "offset of a retry", produce(t, l, idempotent(t, 0, 0, 1), 4).BaseOffset, 20)
		equal(t, "asides", len(r.Asides())+len(r.find(asideTop)), 0)
		produce(t, l, plain(t, 1), 5)
		r.restart()
		equal(t, "batches", len(fetchAll(t, r.Log(orders))), 19)
	}
}

func TestOnlyALogThatNeverHadARecordIsEmpty(t *testing.T) {
	r := newRig(t, nil)
	r.fill(0)
	check(t, r.SetAside(orders, logformat.AsideDisplaced, "empty"))
	equal(t, "logs and asides", len(r.Logs())+len(r.Asides()), 0)

	check(t, r.fill(0).ResetTo(50))
	check(t, r.SetAside(orders, logformat.AsideDisplaced, "emptied by retention"))
	check(t, r.fill(0).ResetTo(70))
	_, err := r.Restore(orders, ordersID)
	mentions(t, err, "orders-0", "in use")
	check(t, r.Delete(orders))
	equal(t, "end", r.restore().LogEndOffset(), 50)
}

func TestBestDisplacedLogReturnsFirst(t *testing.T) {
	r := newRig(t, settings{"log.dirs": "/data,/more"})
	for _, log := range [][2]int{{1, 9}, {2, 4}, {2, 3}, {0, 20}} {
		l := r.fill(0)
		produce(t, l, plain(t, log[1]), meta.LeaderEpoch(log[0]))
		check(t, r.SetAside(orders, logformat.AsideDisplaced, "in the way"))
	}
	produce(t, r.fill(0), plain(t, 30), 7)
	check(t, r.SetAside(orders, logformat.AsideDamaged, "it failed"))
	for _, end := range []meta.Offset{4, 3, 9, 20} {
		equal(t, "end", r.restore().LogEndOffset(), end)
		check(t, r.Delete(orders))
	}
	equal(t, "whether a damaged log can return", r.CanRestore(orders, ordersID), false)
	_, err := r.Restore(orders, ordersID)
	refused(t, err, kerr.KafkaStorageError)
}

func TestInterruptedSetAsideAndRestoreLoseNothing(t *testing.T) {
	r := newRig(t, settings{"log.dirs": "/data,/more", "log.segment.bytes": "600"})
	r.fillWithHistory()
	r.restart()
	disks := interruptions(r.disk, func() {
		check(t, r.SetAside(orders, logformat.AsideDisplaced, "in the way"))
		_, err := r.Create(meta.PartitionID{Topic: "filler"}, ordersID) // so that the empty log is in the other directory
		check(t, err)
		check(t, r.fill(0).flush(everything))
		r.restore()
	})
	for _, disk := range disks {
		after := startRig(t, disk, r.settings)
		l := after.Log(orders)
		if l == nil || l.LogEndOffset() == 0 {
			l = after.restore()
		}
		equal(t, "offsets", offsetsOf(l), [3]meta.Offset{3, 15, 20})
		equal(t, "batches", len(fetchAll(t, l)), 17)
		if len(after.Asides()) == 0 && len(after.find(asideTop)) > 0 {
			equal(t, "leftovers", len(after.find(asideTop+"/*")), 0)
		}
	}
}

func TestRestoreThatFailsCanBeTriedAgain(t *testing.T) {
	for allowed := 0; ; allowed++ {
		r := newRig(t, smallSegments)
		r.fillWithHistory()
		check(t, r.SetAside(orders, logformat.AsideDisplaced, "in the way"))
		left := allowed
		r.disk.SetFault(func(operation vfs.Operation) error {
			if operation.Name == "create" || operation.Name == "open" {
				if left--; left < 0 {
					return syscall.EMFILE
				}
			}
			return nil
		})
		l, err := r.Restore(orders, ordersID)
		r.disk.SetFault(nil)
		if err != nil {
			equal(t, "log", r.Log(orders), nil)
			l = r.restore()
		}
		equal(t, "offsets", offsetsOf(l), [3]meta.Offset{3, 15, 20})
		check(t, r.Close())
		equal(t, "open files", r.disk.OpenFiles(), 0)
		if left >= 0 {
			return
		}
	}
}

func TestLogThatReturnsShortEndsTheIncarnation(t *testing.T) {
	r := newRig(t, nil)
	r.fill(4)
	before := r.incarnation()
	check(t, r.SetAside(orders, logformat.AsideDisplaced, "in the way"))
	r.restart()
	equal(t, "incarnation while it is aside", r.incarnation(), before)
	segment := r.onlyAside().Path + "/" + logformat.FileName(0, logformat.LogSuffix)
	r.write(segment, r.read(segment)[:len(plain(t, 1))+5])
	equal(t, "end", r.restore().LogEndOffset(), 1)
	r.restart()
	equal(t, "whether the incarnation is kept", r.incarnation() == before, false)
}

func TestFailedLogIsSetAsideOrDeleted(t *testing.T) {
	for name, harm := range map[string]func(*rig){
		"half changed": func(*rig) {},
		"segment gone": func(r *rig) { r.Log(orders).eachFile((*filecache.File).Release); r.remove(firstLog) },
		"folder gone":  func(r *rig) { r.Log(orders).eachFile((*filecache.File).Release); r.remove("/data/orders-0") },
	} {
		for _, deleted := range []bool{false, true} {
			r := newRig(t, smallSegments)
			before := r.incarnation()
			l := r.fill(20)
			harm(r)
			l.Fail(errors.New(name))
			if deleted {
				check(t, r.Delete(orders))
			} else {
				check(t, r.SetAside(orders, logformat.AsideDamaged, name))
			}
			equal(t, "end of a new log", r.fill(1).LogEndOffset(), 1)
			r.restart()
			equal(t, name+": whether it is kept", len(r.Asides()) == 1, !deleted && name != "folder gone")
			if !deleted {
				equal(t, name+": whether the incarnation is kept", r.incarnation() == before, false)
			}
		}
	}
}

func TestLogIsSetAsideOnAFullDisk(t *testing.T) {
	for _, noRoomForAFolder := range []bool{false, true} {
		r := newRig(t, smallSegments)
		check(t, r.fill(20).flush(everything))
		r.fill(2)
		r.disk.SetFault(func(operation vfs.Operation) error {
			if operation.Name == "truncate" && strings.HasSuffix(operation.Path, logformat.OffsetIndexSuffix) {
				noRoomForAFolder = false
			}
			if operation.Name == "write" && !strings.HasSuffix(operation.Path, "index") || operation.Name == "mkdir" && noRoomForAFolder {
				return syscall.ENOSPC
			}
			return nil
		})
		check(t, r.SetAside(orders, logformat.AsideDisplaced, "in the way"))
		r.start(r.disk.Crash())
		equal(t, "cause", r.onlyAside().Cause, logformat.AsideDisplaced)
		equal(t, "batches", len(fetchAll(t, r.restore())), 22)
	}
}

func TestFoldersOfEarlierReleasesAreRead(t *testing.T) {
	r := newRig(t, smallSegments)
	r.fill(20)
	check(t, r.Close())
	r.settings = settings{"log.cleanup.policy": "compact"}
	const log, future, repair = asideTop + "/20260101T000000.000000001Z", asideTop + "/20260101T000000.000000002Z", asideTop + "/20260101T000000.000000003Z"
	for _, path := range r.find(ordersFolder + "*") {
		for _, folder := range []string{log + "/orders-0/", future + "/orders-0.abc-future/", repair + "/orders-0/"} {
			r.write(folder+filepath.Base(path), r.read(path))
		}
	}
	r.write(log+"/reason.txt", []byte("it belongs to an earlier topic\n"))
	r.write(future+"/reason.txt", []byte("it is left from a move\n"))
	r.write(repair+"/repair.json", []byte("{}"))
	r.write(asideTop+"/"+logformat.FileName(0, logformat.LogSuffix), nil) // Kafka has run here.
	r.remove("/data/orders-0")
	r.start(r.disk.Crash())
	var listed []string
	for _, aside := range r.Asides() {
		equal(t, "partition and topic id", fmt.Sprint(aside.Partition, aside.TopicID), fmt.Sprint(orders, ordersID))
		listed = append(listed, fmt.Sprint(aside.Cause, ": ", aside.Reason))
	}
	equal(t, "asides", strings.Join(listed, "; "), "displaced: it belongs to an earlier topic; incomplete: it is left from a move")
	equal(t, "batches", len(fetchAll(t, r.restore())), 20)
	equal(t, "offset below which tombstones may be missing", r.Log(orders).removals.current().removedBelow, 18)
	check(t, r.DeleteAside(r.onlyAside()))
	equal(t, "what is left", fmt.Sprint(r.find(asideTop+"/2*")), fmt.Sprint([]string{repair}))
}

func TestUnreadableRecordLosesNoLog(t *testing.T) {
	r := newRig(t, nil)
	r.fill(3)
	check(t, errors.Join(r.AllLogsAccountedFor(), r.SetAside(orders, logformat.AsideDisplaced, "in the way")))
	record := filepath.Join(filepath.Dir(r.onlyAside().Path), logformat.AsideRecordName)
	r.write(record, []byte("garbage"))
	r.restart()
	equal(t, "whether it can return", r.CanRestore(orders, ordersID), true)
	equal(t, "whether logs may be missing", r.MayLackLogs(), false)
	r.write(record, []byte(`{"version": 2}`))
	r.restart()
	equal(t, "whether logs may be missing", r.MayLackLogs(), true)
	equal(t, "record", string(r.read(record)), `{"version": 2}`)
}

func TestDeletedAsideIsWholeOrGone(t *testing.T) {
	r := newRig(t, smallSegments)
	r.fill(20)
	check(t, r.SetAside(orders, logformat.AsideDisplaced, "in the way"))
	aside := r.onlyAside()
	disks := crashesDuring(r.disk, newRandom(), func() { check(t, r.DeleteAside(aside)) })
	equal(t, "asides and folders", len(r.Asides())+len(r.find(asideTop)), 0)
	check(t, r.DeleteAside(aside))
	equal(t, "asides after a power cut", len(startRig(t, r.disk.Crash(), nil).Asides()), 0)
	for _, disk := range disks {
		if after := startRig(t, disk, smallSegments); after.CanRestore(orders, ordersID) {
			equal(t, "batches", len(fetchAll(t, after.restore())), 20)
		} else if len(after.find(asideTop)) > 0 {
			equal(t, "leftovers", len(after.find(asideTop+"/*")), 0)
		}
	}
}

func TestOperatorMayRemoveAnAside(t *testing.T) {
	for _, levels := range []string{"", "/..", "/../.."} {
		for _, notice := range []func(*rig, logformat.Aside){
			func(r *rig, aside logformat.Aside) { check(t, r.DeleteAside(aside)) },
			func(r *rig, _ logformat.Aside) { r.releaseIdle() },
		} {
			r := newRig(t, nil)
			r.fill(1)
			check(t, r.SetAside(orders, logformat.AsideDisplaced, "in the way"))
			aside := r.onlyAside()
			r.remove(filepath.Clean(aside.Path + levels))
			equal(t, "whether it can return", r.CanRestore(orders, ordersID), false)
			notice(r, aside)
			equal(t, "asides", len(r.Asides()), 0)
		}
	}
}

func TestDeletingAnAsideFreesADiskWithNoByteLeft(t *testing.T) {
	r := newRig(t, smallSegments)
	sizeBytes := r.fill(40).SizeBytes()
	total, usable, err := r.disk.Space("/data")
	check(t, err)
	r.disk.SetCapacity("/data", total-usable)
	check(t, r.SetAside(orders, logformat.AsideDisplaced, "in the way"))
	r.start(r.disk.Crash())
	check(t, r.DeleteAside(r.onlyAside()))
	_, usable, err = r.disk.Space("/data")
	check(t, err)
	equal(t, "whether its room is free", usable >= sizeBytes, true)
}

func TestLogThatFailedToLoadIsSetAsideWithItsOffsets(t *testing.T) {
	r := newRig(t, smallSegments)
	r.fillWithHistory()
	check(t, r.Close())
	disk := r.disk.Crash()
	disk.SetFault(func(operation vfs.Operation) error {
		if strings.HasPrefix(operation.Path, ordersFolder) && operation.Name != "stat" {
			return syscall.EACCES
		}
		return nil
	})
	r.start(disk)
	disk.SetFault(nil)
	refused(t, r.Log(orders).Failure(), syscall.EACCES)
	check(t, r.SetAside(orders, logformat.AsideDisplaced, "in the way"))
	equal(t, "offsets", offsetsOf(r.restore()), [3]meta.Offset{3, 15, 20})
}
