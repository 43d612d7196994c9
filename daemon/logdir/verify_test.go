package logdir

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/vfs"
)

func TestKafkasDirectoryIsSound(t *testing.T) {
	d := kafkaDisk(t)
	writes := d.Writes()
	report := d.verify()
	equal(t, "report", report, Verification{16, 30, report.SizeBytes, []Finding{}, []Finding{}})
	equal(t, "writes", d.Writes(), writes)
	equal(t, "open files", d.OpenFiles(), 0)

	// As a kill leaves it: no marker, preallocated indexes, and half a write.
	must(t, d.Remove(root+"/"+logformat.CleanStopName))
	active := root + "/plain-0/" + logformat.FileName(1600, "")
	for suffix, tail := range map[string][]byte{".index": make([]byte, 8000), ".timeindex": make([]byte, 12000), ".log": d.read(active + ".log")[:100]} {
		d.write(active+suffix, append(d.read(active+suffix), tail...))
	}
	d.isSound()
	equal(t, "note", d.verify().Notes[0].Code, codeTornTail)

	// The next start rebuilds this index, so it counts only for someone who asks about its segment.
	for _, findings := range []int{0, 1} {
		report, err := verify(t.Context(), d, active+".log", nil)
		must(t, err)
		equal(t, "findings in the segment", len(report.Findings), findings)
		d.flip(active+".index", 7, 1)
		d.isSound()
	}
}

func TestWhateverAKilledBrokerLeavesIsSound(t *testing.T) {
	d := disk{vfs.NewMemory(), t}
	killed, _ := d.crashesDuring(func() {
		store := d.fill()
		must(t, store.Log(orders).TruncateTo(8))
		must(t, store.Close())
	})
	checked := 0
	for _, left := range killed {
		if _, err := left.Stat(folder); err == nil {
			left.isSound()
			checked++
		}
	}
	equal(t, "whether many states were checked", checked > batchCount, true)
}

func TestDescription(t *testing.T) {
	d := stoppedDisk(t)
	for _, name := range []string{"notes.txt", "old-0.0123-stray/x", "old-1.0123-delete/x", "lost+found/x", "orders-0/core"} {
		d.write(root+"/"+name, nil)
	}
	report, err := describe(t.Context(), d, root, nil)
	must(t, err)
	got := report.Partitions[0]
	equal(t, "description", report, Description{
		Path: root, Broker: 4, Cluster: "cluster", Stop: "clean", Notes: []Finding{},
		Partitions: []Partition{{
			Name: "orders-0", TopicID: meta.TopicID{1}.String(), SizeBytes: d.verify().SizeBytes, Segments: 3, EndOffset: batchCount,
			MinTimestamp: got.MinTimestamp, MaxTimestamp: got.MinTimestamp + batchCount - 1,
			Epochs: []Epoch{{1, 0}, {3, epochChangeAt}}, OpenTransactions: []Transaction{{7, openFrom}},
		}},
		Others: []Other{
			{Path: root + "/notes.txt", Kind: "foreign"}, {Path: root + "/old-0.0123-stray", Kind: "stray"},
			{Path: root + "/old-1.0123-delete", Kind: "awaiting-deletion"}, {Path: folder + "core", Kind: "foreign"},
		},
	})

	report, err = describe(t.Context(), killedDisk(t), folder+logformat.FileName(0, ".log"), nil)
	must(t, err)
	equal(t, "a killed broker's segment", []any{report.Stop, report.Partitions[0].Segments, report.Partitions[0].Epochs}, []any{"unclean", 1, []Epoch{{1, 0}}})

	for _, path := range []string{root + "/lost+found", root + "/notes.txt", "/absent"} {
		if _, err := describe(t.Context(), d, path, nil); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("describing %s gave the error %v", path, err)
		}
	}
}

func oldMessage(offset int64) []byte {
	message := kmsg.MessageV1{Offset: offset, Magic: 1, Timestamp: 5, Value: []byte("old")}
	data := message.AppendTo(nil)
	binary.BigEndian.PutUint32(data[8:], uint32(len(data)-12))
	binary.BigEndian.PutUint32(data[12:], crc32.ChecksumIEEE(data[16:]))
	return data
}

func TestOldFormatsAreVerifiedRepairedAndDumped(t *testing.T) {
	d := stoppedDisk(t)
	path, position, _ := d.batchAt(2)
	d.write(path, slices.Concat(oldMessage(0), oldMessage(1), d.read(path)[position:]))
	d.isSound()
	equal(t, "note", d.verify().Notes[0].Code, codeOldFormat)

	d.flip(path, 30, 1)
	equal(t, "finding", d.verify().Findings[0].Code, codeUnreadable)
	d.repair(true)
	d.isSound()
	equal(t, "whether the sound message stays", bytes.HasPrefix(d.read(path), oldMessage(1)), true)

	file := filepath.Join(t.TempDir(), "copy.log")
	must(t, os.WriteFile(file, oldMessage(9), 0o644))
	var entries []Entry
	must(t, Dump(file, true, func(entry Entry) error {
		entries = append(entries, entry)
		return nil
	}))
	equal(t, "dump", []any{entries[0].Batch.Magic, entries[0].Batch.Valid, string(entries[1].Record.Value)}, []any{int8(1), true, "old"})
}

func BenchmarkVerify(b *testing.B) {
	const segments, batchesEach, recordsEach = 4, 1024, 64
	dir := filepath.Join(b.TempDir(), "orders-0")
	must(b, os.Mkdir(dir, 0o755))
	var builder record.Builder
	value := make([]byte, 1000)
	_, err := rand.NewChaCha8([32]byte{}).Read(value)
	must(b, err)
	for range recordsEach {
		builder.Add(record.Record{Value: value})
	}
	batch, err := builder.Build()
	must(b, err)
	for s := range meta.Offset(segments) {
		var data []byte
		for i := range meta.Offset(batchesEach) {
			batch.SetBaseOffset((s*batchesEach + i) * recordsEach)
			data = append(data, batch...)
		}
		must(b, os.WriteFile(filepath.Join(dir, logformat.FileName(s*batchesEach*recordsEach, ".log")), data, 0o644))
	}
	b.SetBytes(int64(segments * batchesEach * len(batch)))
	b.ReportAllocs()
	for b.Loop() {
		report, err := Verify(b.Context(), dir, nil)
		must(b, err)
		equal(b, "findings", report.Findings, []Finding{})
	}
}
