package storage

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

var twoDisks = with(smallSegments, settings{"log.dirs": "/data,/more"})

// busy is a log on the first of two disks, with several segments, epochs and aborted transactions.
func busy(t tester) *world {
	w := &world{rig: newRig(t, twoDisks)}
	w.fill(0)
	for i := range meta.ProducerID(12) {
		w.produceAs(i%2, recently+meta.Timestamp(i))
		if i%5 == 4 {
			w.endTransaction(1, false)
			w.beginEpoch()
		}
	}
	w.flush()
	w.checkpoint()
	return w
}

func (w *world) finishMove() {
	for l := w.log(); l.future.Load() != nil; {
		l.advanceMove(400)
	}
}

func (w *world) isIn(dir string) {
	w.t.Helper()
	equal(w.t, "directory", w.log().home().root.Path(), dir)
}

func failUnder(dir string, cause error) func(vfs.Operation) error {
	return func(operation vfs.Operation) error {
		if strings.HasPrefix(operation.Path, dir) && (operation.Writes || !errors.Is(cause, syscall.EROFS)) {
			return cause
		}
		return nil
	}
}

func TestMoveKeepsEverything(t *testing.T) {
	w := busy(t)
	check(t, w.Move(orders, "/more/"))
	w.log().advanceMove(400)
	future := w.Dirs()[1].Logs[0]
	equal(t, "whether a part has been copied", future.IsFuture() && future.LogEndOffset() > 0 && future.LogEndOffset() < 10, true)
	equal(t, "futures", len(w.find("/more/orders-0.*-future")), 1)
	w.produceAs(1, recently)
	span, err := w.log().Read(0, 1, 1000, true)
	check(t, err)

	w.finishMove()
	w.isIn("/more")
	w.verify()
	equal(t, "high watermark", w.log().HighWatermark(), 14)
	check(t, span.ReadInto(make([]byte, span.Length)))
	equal(t, "folders left", len(w.find("/data/orders-0"))+len(w.find("/more/*-future")), 0)
	w.endTransaction(1, false)
	w.restartCleanly()
	w.isIn("/more")
	w.verify()
}

func TestMoveCarriesWhatRetentionLeft(t *testing.T) {
	for seconds, start := range map[int64]meta.Offset{0: 2, 22: 12, 30: 20} {
		w := aged(t, with(twoDisks, settings{"log.retention.ms": "10000"}))
		check(t, w.log().AdvanceStartOffset(2))
		check(t, w.Move(orders, "/more"))
		w.log().advanceMove(1)
		w.expireAt(seconds)
		w.finishMove()
		w.start(w.disk.Crash())
		w.isIn("/more")
		l := w.log()
		equal(t, "start, end and producers", [3]meta.Offset{l.LogStartOffset(), l.LogEndOffset(), meta.Offset(len(l.ActiveProducers()))}, [3]meta.Offset{start, 20, 2})
		equal(t, "agreement of the batches", sameBatches(fetchAll(t, l), w.from(start)), true)
	}
}

func TestMoveHoldsCompactionBack(t *testing.T) {
	g := newLedger(t, with(compacted, twoDisks))
	g.put(-1, "a")
	g.put(-1, "-a", "b")
	g.seal()
	check(t, g.Move(orders, "/more"))
	g.log().advanceMove(1)
	g.compactAfter(0)
	equal(t, "contents during the move", g.contents(), "[a@0][-a@1 b@2]")
	g.finishMove()
	g.seal()
	g.compactAfter(0)
	equal(t, "contents after it", g.contents(), "[-a@1 b@2]")
}

func TestMoveIsRefusedCancelledOrRemembered(t *testing.T) {
	w, other := busy(t), meta.PartitionID{Topic: "other"}
	refused(t, w.Move(orders, "/elsewhere"), kerr.LogDirNotFound)
	refused(t, w.Move(other, "/data"), kerr.ReplicaNotAvailable)
	l, err := w.Create(other, meta.TopicID{})
	check(t, err)
	equal(t, "directory of the late replica", l.dir.root.Path(), "/data")

	for _, cancel := range []func() error{func() error { return w.Move(orders, "/data") }, func() error { return w.Delete(orders) }} {
		check(t, w.Move(orders, "/more"))
		check(t, cancel())
		equal(t, "futures", len(w.find("/more/*-future"))+len(w.Dirs()[1].Logs)+len(w.dirs[1].incoming), 0)
	}
}

func TestMoveKeepsToItsRateAndResumes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := busy(t)
		const rate = "replica.alter.log.dirs.io.max.bytes.per.second"
		check(t, w.Store.settings.SetBroker(settings{rate: "100"}))
		check(t, w.Move(orders, "/more"))
		stop := w.run()
		time.Sleep(5 * time.Second)
		check(t, stop())
		copiedBytes := w.Dirs()[1].Logs[0].SizeBytes()
		equal(t, "whether it copied at its rate", copiedBytes >= 500 && copiedBytes <= 620, true)

		w.restartCleanly()
		equal(t, "bytes kept", w.Dirs()[1].Logs[0].SizeBytes(), copiedBytes)
		stop = w.run()
		check(t, w.Store.settings.SetBroker(nil))
		time.Sleep(2 * time.Minute)
		check(t, stop())
		w.isIn("/more")
		w.verify()
		equal(t, "folders left", len(w.find("/data/orders*")), 0)
	})
}

func TestCrashAtEveryWriteOfAMove(t *testing.T) {
	w := busy(t)
	for _, disk := range crashesDuring(w.disk, newRandom(), func() { check(t, w.Move(orders, "/more")); w.finishMove() }) {
		after := &world{rig: startRig(t, disk, twoDisks), model: w.below(99), epoch: 9}
		after.verify()
		after.produceAs(0, recently+500)
		check(t, after.Move(orders, "/more"))
		after.finishMove()
		after.restartCleanly()
		after.isIn("/more")
		after.verify()
		equal(t, "folders set aside", len(after.find("/more/"+logformat.AsideFolderName)), 0)
	}
}

// Whichever disk fails, and whenever, a log that is still online takes writes that survive the repair.
func TestEitherDiskFailsAtEveryWriteOfAMove(t *testing.T) {
	for _, dir := range []string{"/data", "/more"} {
		for n, failed := 1, true; failed; n++ {
			w, writes := busy(t), 0
			w.disk.SetFault(func(operation vfs.Operation) error {
				if operation.Writes && strings.HasPrefix(operation.Path, dir) {
					if writes++; writes >= n {
						return vfs.ErrInjected
					}
				}
				return nil
			})
			if w.Move(orders, "/more") == nil {
				w.finishMove()
			}
			failed = writes >= n
			w.disk.SetFault(nil)
			if w.CheckOnline(orders, false) == nil {
				w.produceAs(0, recently+500)
				w.flush()
			}
			w.start(w.disk.Kill())
			w.verify()
		}
	}
}

func TestFutureWaitsForItsLogOrIsSetAside(t *testing.T) {
	w := busy(t)
	check(t, w.Move(orders, "/more"))
	w.log().advanceMove(400)
	check(t, w.Close())
	w.disk.SetFault(failUnder("/data", syscall.EIO))
	w.start(w.disk)
	refused(t, w.CheckOnline(orders, false), kerr.KafkaStorageError)
	equal(t, "futures while the log's disk is offline", len(w.find("/more/*-future")), 1)
	check(t, w.Close())

	w.disk.SetFault(nil)
	check(t, w.disk.RemoveAll("/data"))
	w.start(w.disk)
	equal(t, "futures once it is replaced", len(w.find("/more/*-future")), 0)
	mentions(t, errors.New(w.logged.String()), "set aside a log", logformat.AsideFolderName)
}

func TestFutureDropsBatchesWhereItsLogNowHasAGap(t *testing.T) {
	w := &world{rig: newRig(t, twoDisks)}
	w.fill(0)
	for range 4 {
		w.produceAs(0, recently, recently)
	}
	check(t, w.Move(orders, "/more"))
	w.log().advanceMove(1)
	w.log().advanceMove(1)
	equal(t, "end of the future", w.log().future.Load().LogEndOffset(), 4)
	w.truncate(2)
	w.epoch++
	w.replicate(2, 0)
	w.finishMove()
	w.isIn("/more")
	w.verify()
}

func TestMovingLogFollowsItsModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &world{rig: newRig(t, twoDisks)}
		w.fill(0)
		step := func(action func()) func(*rapid.T) { return func(*rapid.T) { action() } }
		t.Repeat(map[string]func(*rapid.T){
			"": step(w.verify),
			"append": step(func() {
				for range rapid.IntRange(1, 4).Draw(t, "batches") {
					w.produceAs(meta.ProducerID(rapid.IntRange(0, 1).Draw(t, "producer")), recently, recently)
				}
			}),
			"abort":     step(func() { w.endTransaction(1, false) }),
			"replicate": step(func() { w.replicate(2, 0) }),
			"truncate": step(func() {
				w.truncate(max(w.log().LogEndOffset()-meta.Offset(rapid.IntRange(0, 9).Draw(t, "records")), 0))
				w.beginEpoch()
			}),
			"move": step(func() {
				check(t, w.Move(orders, map[string]string{"/data": "/more", "/more": "/data"}[w.log().dir.root.Path()]))
			}),
			"copy":    step(func() { w.log().advanceMove(rapid.Int64Range(1, 900).Draw(t, "bytes")) }),
			"finish":  step(w.finishMove),
			"settle":  step(w.forgetCommitted),
			"restart": step(w.restartCleanly),
			"power cut": step(func() {
				w.recoverOn(w.disk.CrashTorn(rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))))
				w.beginEpoch()
			}),
		})
		equal(t, "whether a move was given up", strings.Contains(w.logged.String(), "gave up"), false)
	})
}

func TestFailedDiskTakesOnlyItsOwnLogsOffline(t *testing.T) {
	other, absent := meta.PartitionID{Topic: "other"}, meta.PartitionID{Topic: "absent"}
	for _, cause := range []error{syscall.EIO, syscall.EROFS} {
		w := busy(t)
		healthy, err := w.Create(other, meta.TopicID{})
		check(t, err)
		stop := w.run()
		w.disk.SetFault(failUnder("/data", cause))
		_, err = w.log().AppendAsLeader(plain(t, 1), w.epoch)
		refused(t, err, kerr.KafkaStorageError)
		<-w.Failures()
		produce(t, healthy, plain(t, 1), 0)
		refused(t, w.CheckOnline(orders, true), cause)
		refused(t, w.Move(other, "/data"), kerr.KafkaStorageError)
		check(t, errors.Join(w.CheckOnline(absent, false), w.RememberSession(7), stop(), w.Close()))

		// At a start nothing says what the disk holds.
		w.start(w.disk)
		<-w.Failures()
		refused(t, w.CheckOnline(orders, false), kerr.KafkaStorageError)
		refused(t, w.CheckOnline(absent, false), kerr.KafkaStorageError)
		check(t, errors.Join(w.CheckOnline(absent, true), w.CheckOnline(other, false)))
		equal(t, "end of the healthy log", w.Log(other).LogEndOffset(), 1)

		w.disk.SetFault(failUnder("/", cause))
		refused(t, w.RememberSession(8), cause)
		mentions(t, w.Run(context.Background()), "/data has failed", "/more has failed")
		refused(t, w.Close(), cause)
		w.start(w.disk.Crash())
		w.verify()
	}
}

func TestVanishedDirectoryIsNoticedWithoutAWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := busy(t)
		stop := w.run()
		check(t, w.disk.RemoveAll("/data"))
		<-w.Failures()
		refused(t, w.CheckOnline(orders, false), kerr.KafkaStorageError)
		check(t, stop())
	})
}

// cramped is a disk that reports no free space, though it still takes writes.
type cramped struct{ vfs.FS }

func (cramped) Space(string) (totalBytes, usableBytes int64, err error) { return 1 << 30, 0, nil }

func TestMoveDoesNotFillADisk(t *testing.T) {
	w := busy(t)
	check(t, w.Move(orders, "/more"))
	w.dirs[1].root.FS = cramped{w.disk}
	w.finishMove()
	w.isIn("/data")
	mentions(t, errors.New(w.logged.String()), "gave up", "0 bytes free")
	equal(t, "futures", len(w.find("/more/*-future")), 0)
	refused(t, w.Move(orders, "/more"), kerr.KafkaStorageError)
	check(t, w.dirs[1].err())
}
