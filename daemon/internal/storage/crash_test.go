package storage

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

func newRandom() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

// script goes through every kind of write. Each step only appends, only cuts, or does neither.
func script(w *world) []func() {
	clock := recently
	appendSome := func(count int) func() {
		return func() {
			for i := range count {
				clock++
				w.produceAs(meta.ProducerID(i%2), clock, clock)
			}
			w.endTransaction(1, false)
		}
	}
	return []func(){
		appendSome(6), w.forgetCommitted, w.beginEpoch, appendSome(7), w.flush, w.checkpoint,
		func() { w.truncate(9) }, w.beginEpoch, appendSome(5), func() { w.replicate(0, 5, 0, 0, 0) }, w.forgetCommitted, w.checkpoint,
		func() { w.truncate(w.log().LogEndOffset() - 3) }, w.flush, appendSome(4), w.checkpoint,
		func() { w.reset(4) }, w.beginEpoch, appendSome(5),
		func() { check(w.t, w.Close()) },
	}
}

// crashesDuring returns what each kind of crash would leave before each write of the action, and after the last.
func crashesDuring(disk *vfs.Memory, random *rand.Rand, action func()) (disks []*vfs.Memory) {
	crash := func() { disks = append(disks, disk.Crash(), disk.CrashTorn(random), disk.Kill()) }
	disk.SetFault(func(operation vfs.Operation) error {
		if operation.Writes {
			crash()
		}
		return nil
	})
	action()
	disk.SetFault(nil)
	crash()
	return disks
}

// survive checks that the disk recovers to a prefix of the model that has all of its durable batches,
// and that the log then takes more.
func survive(t *testing.T, disk *vfs.Memory, expected model) {
	t.Helper()
	w := &world{rig: &rig{t: t, settings: smallSegments}, model: expected, epoch: 9}
	w.recoverOn(disk)
	w.verify()
	w.produceAs(0, recently+500)
	w.restartCleanly()
	w.verify()
}

func TestCrashAtEveryWrite(t *testing.T) {
	w, random := newWorld(t), newRandom()
	for _, step := range script(w) {
		before := model{slices.Clone(w.batches), w.durable}
		disks := crashesDuring(w.disk, random, step)
		expected := model{w.batches, min(before.durable, w.durable)}
		if len(before.batches) > len(w.batches) {
			expected.batches = before.batches
		}
		for _, disk := range disks {
			survive(t, disk, expected)
		}
		survive(t, w.disk.Crash(), w.model)
	}
}

func TestCrashAtEveryWriteOfRecovery(t *testing.T) {
	w, random := newWorld(t), newRandom()
	for _, step := range script(w)[:10] {
		step()
	}
	for _, first := range []*vfs.Memory{w.disk.Kill(), w.disk.CrashTorn(random), w.disk.CrashTorn(random)} {
		r := &rig{t: t, settings: smallSegments}
		for _, second := range crashesDuring(first, random, func() { r.start(first); r.forgetCommitted() }) {
			survive(t, second, w.model)
		}
	}
}

func TestFailedWriteStopsTheDirectory(t *testing.T) {
	for n := 1; ; n++ {
		r := newRig(t, smallSegments)
		l := r.fill(4)
		check(t, l.flush(everything))
		r.disk.FailFromWrite(n)
		var err error
		for i := 0; i < 4 && err == nil; i++ {
			_, err = l.AppendAsLeader(plain(t, 1), 1)
		}
		for _, step := range []func() error{func() error { return l.flush(everything) }, func() error { return l.TruncateTo(5) }} {
			if err == nil {
				err = step()
			}
		}
		if err == nil {
			equal(t, "whether many writes were tried", n > 20, true)
			return
		}
		refused(t, err, kerr.KafkaStorageError)
		r.disk.SetFault(nil)
		_, err = l.AppendAsLeader(plain(t, 1), 1)
		refused(t, err, vfs.ErrInjected)
		mentions(t, r.Run(context.Background()), "/data has failed")
		refused(t, r.Dirs()[0].Err, kerr.KafkaStorageError)
		refused(t, r.Close(), vfs.ErrInjected)
		equal(t, "clean-stop markers", len(r.find("/data/"+logformat.CleanStopName)), 0)
		equal(t, "open files", r.disk.OpenFiles(), 0)
		r.start(r.disk.Crash())
		equal(t, "whether the flushed batches survived", len(fetchAll(t, r.Log(orders))) >= 4, true)
	}
}

func TestRecreatedLogInheritsNothing(t *testing.T) {
	for _, dirs := range []string{"/data", "/data,/more"} {
		r := newRig(t, settings{"log.dirs": dirs})
		r.fill(5).SetHighWatermark(5)
		check(t, r.Log(orders).AdvanceStartOffset(2))
		r.restart()
		check(t, r.Delete(orders))
		_, err := r.Create(meta.PartitionID{Topic: "filler"}, meta.TopicID{})
		check(t, err)
		l, err := r.Create(orders, meta.TopicID{9})
		check(t, err)
		for range 6 {
			produce(t, l, plain(t, 1), 3)
		}
		check(t, l.flush(everything))
		r.start(r.disk.Crash())
		l = r.Log(orders)
		equal(t, "topic id", l.TopicID(), meta.TopicID{9})
		equal(t, "offsets", [3]meta.Offset{l.LogStartOffset(), l.HighWatermark(), l.LogEndOffset()}, [3]meta.Offset{0, 0, 6})
	}
}

func TestTruncationWithdrawsTheCheckpointedHighWatermark(t *testing.T) {
	r := newRig(t, nil)
	l := r.fill(5)
	l.SetHighWatermark(5)
	check(t, r.dirs[0].checkpointAll())
	l.SetHighWatermark(1)
	check(t, l.TruncateTo(2))
	r.fill(4)
	r.start(r.disk.Kill())
	equal(t, "high watermark", r.Log(orders).HighWatermark(), 1)
}
