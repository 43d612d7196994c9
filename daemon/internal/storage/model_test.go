package storage

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/producerstate"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/vfs"
)

// model is a log as a list of batches.
type model struct {
	batches []record.Batch // including those below the start offset
	durable int            // how many of them no crash may lose
}

func (m model) producers() (state producerstate.Producers, aborted []byte) {
	state = producerstate.Producers{}
	for _, batch := range m.batches {
		aborted = append(aborted, state.Apply(batch)...)
	}
	return state, aborted
}

// below is the model without the batches that reach the offset.
func (m model) below(offset meta.Offset) model {
	kept := slices.DeleteFunc(slices.Clone(m.batches), func(batch record.Batch) bool { return batch.LastOffset() >= offset })
	return model{batches: kept, durable: min(m.durable, len(kept))}
}

func (m model) from(offset meta.Offset) []record.Batch {
	return m.batches[len(m.below(offset).batches):]
}

func sameBatches(a, b []record.Batch) bool {
	return slices.EqualFunc(a, b, func(a, b record.Batch) bool { return bytes.Equal(a, b) })
}

// world applies each step to a log and to its model.
type world struct {
	*rig
	model
	epoch meta.LeaderEpoch
}

func newWorld(t tester) *world {
	w := &world{rig: newRig(t, smallSegments)}
	w.fill(0)
	return w
}

func (w *world) log() *Log { return w.Log(orders) }

func (w *world) produce(batch record.Batch) {
	equal(w.t, "duplicate", produce(w.t, w.log(), batch, w.epoch).Duplicate, false)
	w.batches = append(w.batches, batch)
}

// produceAs continues a producer's sequence. Producers with odd ids use transactions.
func (w *world) produceAs(id meta.ProducerID, timestamps ...meta.Timestamp) {
	next := record.Producer{ID: id}
	if state, _ := w.producers(); state[id] != nil {
		next.BaseSequence = state[id].Newest().LastSequence + 1
	}
	w.produce(build(w.t, record.Builder{Producer: &next, Transactional: id%2 == 1}, timestamps...))
}

func (w *world) endTransaction(id meta.ProducerID, commit bool) {
	w.produce(markerBatch(w.t, record.Producer{ID: id}, record.Marker{Commit: commit, CoordinatorEpoch: int32(w.epoch)}))
}

// replicate appends one batch after each gap, all in one call.
func (w *world) replicate(gaps ...meta.Offset) {
	var data []byte
	next := w.log().LogEndOffset()
	for _, gap := range gaps {
		batch := replicated(w.t, next+gap, w.epoch, 2)
		data, next, w.batches = append(data, batch...), batch.LastOffset()+1, append(w.batches, batch)
	}
	check(w.t, w.log().AppendAsFollower(data, w.epoch))
}

func (w *world) beginEpoch() {
	w.epoch++
	start, err := w.log().BeginEpoch(w.epoch)
	check(w.t, err)
	equal(w.t, "start of the epoch", start, w.log().LogEndOffset())
}

func (w *world) truncate(offset meta.Offset) {
	check(w.t, w.log().TruncateTo(offset))
	w.model = w.below(offset)
}

func (w *world) reset(offset meta.Offset) {
	check(w.t, w.log().ResetTo(offset))
	w.model = model{}
}

func (w *world) flush() {
	check(w.t, w.log().flush(everything))
	w.durable = len(w.batches)
}

func (w *world) checkpoint() {
	w.log().SetHighWatermark(w.log().LogEndOffset())
	check(w.t, w.dirs[0].checkpointAll())
}

func (w *world) restartCleanly() {
	w.restart()
	w.durable = len(w.batches)
}

// recoverOn starts on what a crash left, and keeps as much of the model as survived.
func (w *world) recoverOn(disk *vfs.Memory) {
	w.start(disk)
	survived := w.below(w.fill(0).LogEndOffset())
	if w.log().SizeBytes() == 0 { // A reset leaves nothing, wherever the log ends.
		survived = model{}
	}
	equal(w.t, "number of durable batches", survived.durable, w.durable)
	w.model = survived
}

// verify compares everything that can be asked of the log with the model.
func (w *world) verify() {
	l := w.log()
	visible := w.from(l.LogStartOffset())
	equal(w.t, "agreement of the batches", sameBatches(fetchAll(w.t, l), visible), true)
	equal(w.t, "high watermark within the log", l.LogStartOffset() <= l.HighWatermark() && l.HighWatermark() <= l.LogEndOffset(), true)
	sizeBytes := 0
	for _, batch := range w.batches {
		sizeBytes += len(batch)
	}
	equal(w.t, "size", l.SizeBytes(), int64(sizeBytes))
	for _, batch := range visible {
		equal(w.t, "epoch", l.EpochAt(batch.LastOffset()), batch.LeaderEpoch())
	}
	state, aborted := w.producers()
	equal(w.t, "agreement of the producers", bytes.Equal(l.producers.Encode(), state.Encode()), true)
	equal(w.t, "agreement of the aborted transactions", bytes.Equal(w.abortedEntries(), aborted), true)
	w.verifyTimes(visible)
}

func (w *world) abortedEntries() (entries []byte) {
	for _, s := range w.log().segments {
		if s.aborted.stored > 0 {
			entries = append(entries, w.read(s.aborted.Path())[:s.aborted.stored*logformat.AbortedEntryBytes]...)
		}
		entries = append(entries, s.aborted.buffered...)
	}
	return entries
}

func (w *world) verifyTimes(visible []record.Batch) {
	// Only a record that is newer than all before it can be the answer to a search.
	var newest Found
	for _, batch := range visible {
		for r, err := range batch.Records() {
			check(w.t, err)
			if r.Offset < w.log().LogStartOffset() || r.Timestamp <= newest.Timestamp {
				continue
			}
			found, _, err := w.log().OffsetForTime(newest.Timestamp + 1)
			check(w.t, err)
			newest = Found{r.Offset, r.Timestamp, batch.LeaderEpoch()}
			equal(w.t, "record found by time", found, newest)
		}
	}
	found, _, err := w.log().OffsetOfMaxTime()
	check(w.t, err)
	equal(w.t, "newest record", found, newest)
}

func (w *world) verifyRead(from, before meta.Offset, bytesMax int, atLeastOne bool) {
	var want []record.Batch
	sizeBytes := 0
	for _, batch := range w.below(before).from(from) {
		sizeBytes += len(batch)
		if len(want) > 0 && w.log().segmentsFrom(batch.BaseOffset())[0].Base > want[0].BaseOffset() ||
			sizeBytes > bytesMax && (len(want) > 0 || !atLeastOne) {
			break
		}
		want = append(want, batch)
	}
	equal(w.t, "agreement of a read", sameBatches(fetch(w.t, w.log(), from, before, bytesMax, atLeastOne), want), true)
}

func TestLogFollowsItsModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		between := func(low, high meta.Offset) meta.Offset {
			return meta.Offset(rapid.Int64Range(int64(low), int64(high)).Draw(t, "offset"))
		}
		timestamps := rapid.SliceOfN(rapid.Map(rapid.IntRange(0, 99), func(i int) meta.Timestamp { return recently + meta.Timestamp(i) }), 1, 4)
		step := func(action func()) func(*rapid.T) { return func(*rapid.T) { action() } }
		t.Repeat(map[string]func(*rapid.T){
			"": step(w.verify),
			"append": step(func() {
				for range rapid.IntRange(1, 6).Draw(t, "batches") {
					w.produceAs(meta.ProducerID(rapid.IntRange(0, 3).Draw(t, "producer")), timestamps.Draw(t, "timestamps")...)
				}
			}),
			"abort":     step(func() { w.endTransaction(1, false) }),
			"commit":    step(func() { w.endTransaction(3, true) }),
			"replicate": step(func() { w.replicate(between(0, 3), 0, between(0, 3)) }),
			"epoch":     step(w.beginEpoch),
			"truncate":  step(func() { w.truncate(max(w.log().LogEndOffset()+1-between(0, 30), 0)) }),
			"reset": step(func() {
				if between(0, 3) == 3 {
					w.reset(between(0, 60))
				}
			}),
			"advance": step(func() { check(t, w.log().AdvanceStartOffset(between(0, w.log().HighWatermark()))) }),
			"read": step(func() {
				l := w.log()
				w.verifyRead(between(l.LogStartOffset(), l.LogEndOffset()), between(0, l.LogEndOffset()+1),
					rapid.IntRange(0, 700).Draw(t, "bytesMax"), rapid.Bool().Draw(t, "atLeastOne"))
			}),
			"settle":     step(w.forgetCommitted),
			"flush":      step(w.flush),
			"checkpoint": step(w.checkpoint),
			"sweep":      step(func() { w.releaseIdle() }),
			"restart":    step(w.restartCleanly),
			"kill": step(func() {
				count := len(w.batches)
				w.recoverOn(w.disk.Kill())
				equal(t, "batches after a kill", len(w.batches), count)
			}),
			"power cut": step(func() { w.recoverOn(w.disk.CrashTorn(rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)))) }),
		})
	})
}
