package storage

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/producerstate"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/storage/filecache"
	"klamm/daemon/internal/vfs"
)

func with(base, more settings) settings {
	merged := maps.Clone(base)
	maps.Copy(merged, more)
	return merged
}

var compacted = with(smallSegments, settings{
	"log.cleanup.policy": "compact", "log.cleaner.min.cleanable.ratio": "0", "log.cleaner.delete.retention.ms": "1000",
	"log.cleaner.io.buffer.size": "300",
})

// ledger is a compacted log beside everything that was ever written to it.
type ledger struct {
	*world
	now time.Time
}

func newLedger(t tester, overrides settings) *ledger {
	g := &ledger{world: &world{rig: newRig(t, overrides)}, now: time.UnixMilli(int64(recently) + 1)}
	g.fill(0)
	return g
}

// put writes one batch. "a" is a record with that key, and "-a" its tombstone. Odd producers use transactions.
func (g *ledger) put(id meta.ProducerID, keys ...string) {
	builder := record.Builder{Codec: record.Codec(len(g.batches) % 3 / 2 * int(record.Snappy))}
	if id != meta.NoProducer {
		builder.Producer = &record.Producer{ID: id, BaseSequence: g.log().Producer(id).LastSequence + 1}
		builder.Transactional = id%2 == 1
	}
	for i, key := range keys {
		r := record.Record{Timestamp: recently, Key: []byte(strings.TrimPrefix(key, "-"))}
		if key[0] != '-' {
			r.Value = fmt.Appendf(nil, "value number %d", int(g.log().LogEndOffset())+i)
		}
		builder.Add(r)
	}
	g.produce(build(g.t, builder))
}

// seal rolls the log and commits all of it.
func (g *ledger) seal() {
	check(g.t, g.log().rollIf(func(*segment) bool { return true }))
	g.log().SetHighWatermark(g.log().LogEndOffset())
}

func (g *ledger) compactAfter(passed time.Duration) {
	g.now = g.now.Add(passed)
	g.log().AllowCleanup(true)
	g.compactDue(context.Background(), g.now)
	equal(g.t, "time until which compaction is put off", g.log().cleaning.postponedTill.Load(), 0)
	check(g.t, g.log().home().err())
}

func recordsOf(t tester, batch record.Batch) (records []record.Record) {
	for r, err := range batch.Records() {
		check(t, err)
		records = append(records, r)
	}
	return records
}

// contents shows each batch as its keys, or as the marker that it is.
func (g *ledger) contents() string {
	var shown []string
	for _, batch := range fetchAll(g.t, g.log()) {
		var keys []string
		for _, r := range recordsOf(g.t, batch) {
			keys = append(keys, fmt.Sprintf("%s%s@%d", map[bool]string{true: "-"}[r.Value == nil], r.Key, r.Offset))
		}
		if marker, err := batch.Marker(); err == nil {
			keys = []string{map[bool]string{true: "commit", false: "abort"}[marker.Commit]}
		}
		shown = append(shown, "["+strings.Join(keys, " ")+"]")
	}
	return strings.Join(shown, "")
}

// table is what a read_committed consumer makes of the batches. Open transactions count for nothing.
func table(t tester, batches []record.Batch, isAborted func(marker record.Batch) bool) map[string]string {
	var visible []record.Record
	open := map[meta.ProducerID][]record.Record{}
	for _, batch := range batches {
		switch id := batch.ProducerID(); {
		case batch.Control():
			if !isAborted(batch) {
				visible = append(visible, open[id]...)
			}
			delete(open, id)
		case batch.Transactional():
			open[id] = append(open[id], recordsOf(t, batch)...)
		default:
			visible = append(visible, recordsOf(t, batch)...)
		}
	}
	slices.SortFunc(visible, func(a, b record.Record) int { return int(a.Offset - b.Offset) })
	values := map[string]string{}
	for _, r := range visible {
		if values[string(r.Key)] = string(r.Value); r.Value == nil {
			delete(values, string(r.Key))
		}
	}
	return values
}

// audit checks all that compaction must leave as it was.
func (g *ledger) audit() {
	l := g.log()
	stored := fetchAll(g.t, l)
	equal(g.t, "whether the last batch is there", len(g.batches) == 0 || stored[len(stored)-1].LastOffset()+1 == l.LogEndOffset(), true)
	sizeBytes := 0
	for _, batch := range stored {
		sizeBytes += len(batch)
		original := g.from(batch.BaseOffset())[0]
		equal(g.t, "span of a batch", [2]meta.Offset{batch.BaseOffset(), batch.LastOffset()}, [2]meta.Offset{original.BaseOffset(), original.LastOffset()})
		equal(g.t, "epochs", [2]meta.LeaderEpoch{batch.LeaderEpoch(), l.EpochAt(batch.LastOffset())}, [2]meta.LeaderEpoch{original.LeaderEpoch(), original.LeaderEpoch()})
		for _, r := range recordsOf(g.t, batch) {
			equal(g.t, "agreement of a record", reflect.DeepEqual(r, recordsOf(g.t, original)[r.Offset-original.BaseOffset()]), true)
		}
	}
	equal(g.t, "size", l.SizeBytes(), int64(sizeBytes))

	byMarker := func(batch record.Batch) bool {
		marker, err := batch.Marker()
		check(g.t, err)
		return !marker.Commit
	}
	aborted, err := l.AbortedTransactions(0, l.LogEndOffset())
	check(g.t, err)
	byIndex := func(batch record.Batch) bool {
		return slices.ContainsFunc(aborted, func(a meta.AbortedTransaction) bool { return a.Marker == batch.BaseOffset() })
	}
	want := fmt.Sprint(table(g.t, g.batches, byMarker))
	equal(g.t, "table by the markers", fmt.Sprint(table(g.t, stored, byMarker)), want)
	equal(g.t, "table by the index", fmt.Sprint(table(g.t, stored, byIndex)), want)
	for _, a := range aborted {
		equal(g.t, "whether an aborted transaction has its marker", slices.ContainsFunc(stored, func(b record.Batch) bool { return b.BaseOffset() == a.Marker }), true)
	}

	// A replica that copies the log now must learn as much about producers as one that saw it all.
	history, _ := g.producers()
	replayed, _ := model{batches: stored}.producers()
	for id, p := range history {
		for _, other := range []*producerstate.Producer{l.producers[id], replayed[id]} {
			equal(g.t, "sequence", other.Newest().LastSequence, p.Newest().LastSequence)
			equal(g.t, "open transaction", other.TransactionStart, p.TransactionStart)
		}
	}
	for _, batch := range g.batches {
		if original, _ := history.Check(batch); original != nil && !batch.Transactional() {
			again, err := replayed.Check(batch)
			check(g.t, err)
			equal(g.t, "where a retry is found", again.LastOffset, original.LastOffset)
		}
	}
}

func TestCompactionKeepsTheBatchesThatAProducerMayRetry(t *testing.T) {
	for uncommitted, want := range []string{"[][][][][a@6]", "[][][][][a@6][a@7]"} {
		g := newLedger(t, compacted)
		for range 7 {
			g.put(2, "a")
		}
		g.seal()
		for range uncommitted {
			g.put(2, "a")
		}
		g.compactAfter(0)
		equal(t, "contents", g.contents(), want)
		g.audit()
		g.truncate(7)
		g.audit()
	}
}

func TestCompactionKeepsTheLatestOfEachKey(t *testing.T) {
	g := newLedger(t, compacted)
	g.put(-1, "a", "b", "c")
	g.put(-1, "a", "-b")
	g.seal()
	g.put(-1, "c") // The active segment supersedes nothing.
	g.compactAfter(0)
	equal(t, "contents", g.contents(), "[c@2][a@3 -b@4][c@5]")
	equal(t, "checkpoint", string(g.read("/data/cleaner-offset-checkpoint")), "0\n1\norders 0 5\n")

	g.compactAfter(999 * time.Millisecond)
	equal(t, "contents before the horizon", g.contents(), "[c@2][a@3 -b@4][c@5]")
	g.compactAfter(time.Millisecond)
	equal(t, "contents at the horizon", g.contents(), "[c@2][a@3][c@5]")
	g.audit()

	g.restart()
	stop := g.watch()
	g.compactAfter(time.Hour)
	equal(t, "operations on a clean log", len(stop()), 0)
}

// legacyMessage is "a" or "-a", as put takes them, in format v1.
func legacyMessage(offset int64, key string) []byte {
	message := kmsg.MessageV1{Offset: offset, Magic: 1, Timestamp: int64(recently), Key: []byte(strings.TrimPrefix(key, "-"))}
	if key[0] != '-' {
		message.Value = []byte("old")
	}
	data := message.AppendTo(nil)
	binary.BigEndian.PutUint32(data[8:], uint32(len(data)-12))
	binary.BigEndian.PutUint32(data[12:], crc32.ChecksumIEEE(data[16:]))
	return data
}

func TestCompactionOfOldFormats(t *testing.T) {
	g := newLedger(t, compacted)
	for offset, key := range []string{"a", "b", "c", "a", "-b"} {
		check(t, g.log().AppendAsFollower(legacyMessage(int64(offset), key), 0))
	}
	g.seal()
	g.compactAfter(0)
	equal(t, "contents", g.contents(), "[c@2][a@3][-b@4]")
	g.compactAfter(time.Second)
	g.restart()
	equal(t, "contents at the horizon", g.contents(), "[c@2][a@3][]")
	equal(t, "whether what stays is unchanged", bytes.Equal(fetchAll(t, g.log())[0], legacyMessage(2, "c")), true)
}

func TestCompactionOfTransactions(t *testing.T) {
	g := newLedger(t, compacted)
	g.put(1, "a")
	g.endTransaction(1, true)
	g.put(1, "a", "b")
	g.endTransaction(1, false)
	g.put(1, "b")
	g.endTransaction(1, false)
	g.seal()
	g.put(3, "a")
	g.put(-1, "c", "c")
	g.seal()
	g.compactAfter(0)
	equal(t, "contents with a transaction open", g.contents(), "[a@0][commit][abort][][abort][a@7][c@8 c@9]")
	g.audit()

	g.endTransaction(3, true)
	g.compactAfter(time.Second)
	equal(t, "contents while its marker is not replicated", g.contents(), "[a@0][commit][abort][][abort][a@7][c@8 c@9][commit]")
	g.seal()
	g.compactAfter(0)
	equal(t, "contents once it is", g.contents(), "[commit][][abort][a@7][c@9][commit]")
	g.audit()
}

func TestCompactionKeepsAMarkerThatFences(t *testing.T) {
	g := newLedger(t, compacted)
	g.put(1, "a")
	g.produce(markerBatch(t, record.Producer{ID: 1, Epoch: 1}, record.Marker{}))
	for range 3 {
		g.put(-1, "b")
		g.seal()
		g.compactAfter(time.Hour)
	}
	equal(t, "contents", g.contents(), "[abort][b@4]")
	equal(t, "segments after merging", len(g.log().segments), 2)
}

func TestCompactionWaitsUntilItIsDue(t *testing.T) {
	for name, test := range map[string]struct {
		settings settings
		sealed   bool
		want     string
	}{
		"min lag":     {settings{"log.cleaner.min.compaction.lag.ms": "5000"}, true, "[a@1]"},
		"max lag":     {settings{"log.cleaner.max.compaction.lag.ms": "5000", "log.cleaner.min.cleanable.ratio": "1"}, false, "[a@1]"},
		"dirty ratio": {settings{"log.cleaner.min.cleanable.ratio": "1"}, true, "[a@0 a@1]"},
		"disabled":    {settings{"log.cleaner.enable": "false"}, true, "[a@0 a@1]"},
	} {
		g := newLedger(t, with(compacted, test.settings))
		g.put(-1, "a", "a")
		if g.log().SetHighWatermark(2); test.sealed {
			g.seal()
		}
		g.compactAfter(4 * time.Second)
		equal(t, name+": early contents", g.contents(), "[a@0 a@1]")
		g.compactAfter(2 * time.Second)
		equal(t, name+": late contents", g.contents(), test.want)
	}
}

func TestCompactionGetsByWithRoomForOneKey(t *testing.T) {
	g := newLedger(t, with(compacted, settings{"log.cleaner.dedupe.buffer.size": "1"}))
	g.put(-1, "a", "b", "-a", "c", "b")
	g.seal()
	for pass := range meta.Offset(5) {
		g.compactAfter(0)
		equal(t, "cleaned end", g.log().cleaning.end.load(), pass+1)
		g.audit()
	}
	equal(t, "contents", g.contents(), "[-a@2 c@3 b@4]")
}

func TestCompactionKeepsToItsRateAndYieldsToTruncation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newLedger(t, with(compacted, settings{"log.cleaner.io.max.bytes.per.second": "100"}))
		for range 20 {
			g.put(-1, "a")
		}
		g.seal()
		var compacting sync.WaitGroup
		compacting.Go(func() { g.compactAfter(0) })
		time.Sleep(time.Duration(g.log().SizeBytes()+200) * time.Second / 100)
		synctest.Wait()
		equal(t, "drafts once the keys are mapped", len(g.find(ordersFolder+"*.log.cleaned")), 1)

		began := time.Now()
		g.truncate(10)
		equal(t, "wait of the truncation", time.Since(began), 0)
		compacting.Wait()
		equal(t, "files left over", len(g.find(ordersFolder+"*.cleaned")), 0)
		equal(t, "agreement of the batches", sameBatches(fetchAll(t, g.log()), g.batches), true)
	})
}

func TestCompactionLeavesALogWholeIfItCannotFinish(t *testing.T) {
	for cause, harm := range map[string]func(*ledger){
		"checksum": func(g *ledger) {
			data := g.read(firstLog)
			data[len(data)-1]++
			g.write(firstLog, data)
			g.log().eachFile((*filecache.File).Release)
		},
		"no space": func(g *ledger) {
			g.disk.SetFault(func(operation vfs.Operation) error {
				if operation.Name == "write" && strings.HasSuffix(operation.Path, logformat.CleanedSuffix) {
					return syscall.ENOSPC
				}
				return nil
			})
		},
	} {
		g := newLedger(t, compacted)
		g.put(-1, "a", "a")
		g.seal()
		harm(g)
		before := string(g.read(firstLog))
		g.log().AllowCleanup(true)
		g.compactDue(context.Background(), g.now)
		mentions(t, fmt.Errorf("%s", &g.logged), "cannot compact", cause)
		equal(t, "segment", string(g.read(firstLog)), before)
		equal(t, "files left over", len(g.find(ordersFolder+"*.cleaned")), 0)
		g.put(-1, "b")
	}
}

func TestResponsesOutliveTheSegmentsThatCompactionReplaced(t *testing.T) {
	g := newLedger(t, compacted)
	var spans []vfs.Range
	var wanted []string
	for range 3 {
		g.put(-1, "a", "a")
		g.seal()
		span, err := g.log().Read(0, 99, 1000, true)
		check(t, err)
		spans, wanted = append(spans, span.Range), append(wanted, string(g.read(firstLog)))
		g.compactAfter(0)
	}
	g.files.CloseUnused()
	g.files.CloseUnused()
	for i, span := range spans {
		data := make([]byte, span.Length)
		check(t, span.ReadInto(data))
		equal(t, "bytes of the response", string(data), wanted[i])
	}
}

func TestCrashAtEveryWriteOfCompaction(t *testing.T) {
	g, random := newLedger(t, compacted), newRandom()
	for round := range 3 {
		g.put(1, "a", "b")
		g.put(2, "c", "d")
		g.seal()
		g.beginEpoch()
		g.put(-1, "-c", "e", "e")
		g.endTransaction(1, round == 0)
		g.seal()
		g.flush()
		for _, disk := range crashesDuring(g.disk, random, func() { g.compactAfter(time.Second) }) {
			after := &ledger{world: &world{rig: startRig(t, disk, compacted), model: g.model}, now: g.now}
			equal(t, "end", after.log().LogEndOffset(), g.log().LogEndOffset())
			equal(t, "files left over", len(after.find(ordersFolder+"0*.*.*")), 0)
			after.audit()
			after.seal()
			after.compactAfter(time.Second)
			after.audit()
		}
	}
	equal(t, "contents", g.contents(), "[a@0 b@1][][commit][][abort][][d@19][-c@20 e@22][abort]")
}

func TestCompactionFollowsItsModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := newLedger(t, with(compacted, settings{"log.cleaner.dedupe.buffer.size": rapid.SampledFrom([]string{"96", "9600"}).Draw(t, "memory")}))
		keys := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c", "d", "e", "-a", "-b", "-c"}), 1, 3)
		step := func(action func()) func(*rapid.T) { return func(*rapid.T) { action() } }
		// Only what has been committed is compacted, and that is never truncated.
		committed := meta.Offset(0)
		t.Repeat(map[string]func(*rapid.T){
			"": step(g.audit),
			"put": step(func() {
				for range rapid.IntRange(1, 4).Draw(t, "batches") {
					g.put(meta.ProducerID(rapid.IntRange(-1, 3).Draw(t, "producer")), keys.Draw(t, "keys")...)
				}
			}),
			"end": step(func() {
				g.endTransaction(rapid.SampledFrom([]meta.ProducerID{1, 3}).Draw(t, "producer"), rapid.Bool().Draw(t, "commit"))
			}),
			"epoch": step(g.beginEpoch),
			"commit": step(func() {
				g.seal()
				committed = g.log().LogEndOffset()
			}),
			"compact":  step(func() { g.compactAfter(time.Duration(rapid.IntRange(0, 1).Draw(t, "seconds")) * time.Second) }),
			"truncate": step(func() { g.truncate(max(committed, g.log().LogEndOffset()-3)) }),
			"restart":  step(g.restartCleanly),
			"power cut": step(func() {
				g.flush()
				g.recoverOn(g.disk.CrashTorn(rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))))
			}),
		})
	})
}
