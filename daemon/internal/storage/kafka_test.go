package storage

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/producerstate"
	"klamm/daemon/internal/vfs"
)

// kafkaRig has the log directory of a Kafka 2.8.2 that was stopped cleanly. It is not yet open.
func kafkaRig(t *testing.T) *rig {
	t.Helper()
	archive, err := os.ReadFile("testdata/kafka-2.8.2-broker.tar.gz")
	check(t, err)
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	check(t, err)
	r := &rig{t: t, disk: vfs.NewMemory(), settings: settings{"log.dirs": "/data-0"}}
	for files := tar.NewReader(unzipped); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return r
		}
		check(t, err)
		data, err := io.ReadAll(files)
		check(t, err)
		if header.Typeflag == tar.TypeReg {
			r.write("/"+header.Name, data)
		}
	}
}

// checkConsumed looks for every record that a consumer got from Kafka.
func checkConsumed(r *rig) {
	var expected struct {
		Consumed map[string][][3]any `json:"read_committed"`
	}
	check(r.t, json.Unmarshal(r.read("/expected.json"), &expected))
	equal(r.t, "logs", len(r.Logs()), 16)
	for topic, rows := range expected.Consumed {
		values := map[any]string{}
		for _, batch := range fetchAll(r.t, r.Log(meta.PartitionID{Topic: topic})) {
			for record, err := range batch.Records() {
				check(r.t, err)
				values[float64(record.Offset)] = string(record.Value)
			}
		}
		for _, row := range rows {
			value, found := values[row[0]]
			equal(r.t, "whether a record of "+topic+" is there", found && (value == row[2] || value == ""), true)
		}
		if topic != "transactional" { // It has markers and aborted records besides.
			equal(r.t, "records in "+topic, len(values), len(rows))
		}
	}
}

func (r *rig) contents(patterns ...string) map[string]string {
	files := map[string]string{}
	for _, pattern := range patterns {
		for _, folder := range r.find("/data-0/*-[0-9]") {
			for _, path := range r.find(folder + "/" + pattern) {
				files[path] = string(r.read(path))
			}
		}
	}
	return files
}

func TestStartOnKafkasDirectory(t *testing.T) {
	r := kafkaRig(t)
	r.write("/data-0/"+logformat.CleanStopName, []byte(`{"version":0,"brokerEpoch":25}`)) // As Kafka 3.9 has it.
	patterns := []string{"*.log", "*index", "*.snapshot", logformat.EpochsName}
	before := r.contents(patterns...)
	r.start(r.disk)
	equal(t, "identity", r.Identity(), logformat.Identity{Broker: 0, Cluster: "nPx_CbWsQLmYt2IM1vbkAA"})
	equal(t, "log", r.logged.String(), "")
	equal(t, "high watermark", r.Log(meta.PartitionID{Topic: "plain"}).HighWatermark(), 2000)
	checkConsumed(r)
	check(t, r.Close())
	equal(t, "whether the files are unchanged", maps.Equal(r.contents(patterns...), before), true)
	equal(t, "deleted files", len(r.contents("*.deleted")), 0)
}

// What is derived from the batches must come out byte for byte as Kafka made it.
func TestRecoveryDerivesWhatKafkaWrote(t *testing.T) {
	r := kafkaRig(t)
	// Kafka was restarted at offset 1000, which shifted the index entries of the segments open then.
	want := r.contents(logformat.FileName(400, ".index"), logformat.FileName(1200, ".index"), logformat.FileName(2625, ".index"), "*.txnindex", logformat.EpochsName)
	for path := range r.contents("*index", logformat.EpochsName) {
		check(t, r.disk.Remove(path))
	}
	check(t, r.disk.Remove("/data-0/"+logformat.CleanStopName))
	check(t, r.disk.Remove("/data-0/recovery-point-offset-checkpoint"))
	r.start(r.disk)
	checkConsumed(r)
	for _, l := range r.Logs() {
		if l.LogEndOffset() == 0 || l.id.Topic == "compacted" { // No batch shows where their epoch began.
			delete(want, l.folder.Join(logformat.EpochsName))
		}
		if len(l.snapshots) == 0 {
			continue
		}
		kafkas, _, err := l.readSnapshot(l.LogEndOffset())
		check(t, err)
		ours := producerstate.Producers{}
		for _, batch := range fetchAll(t, l) {
			ours.Apply(batch)
		}
		equal(t, "number of producers of "+l.id.String(), len(ours), len(kafkas))
		for id := range ours { // Kafka keeps only the newest batch, and no marker's offset.
			described := ours.Describe(id)
			described.RetriableFrom, described.LastMarker = described.LastOffset, meta.NoOffset
			equal(t, "producer of "+l.id.String(), described, kafkas.Describe(id))
			equal(t, "records in its newest batch", ours[id].Newest().OffsetDelta, kafkas[id].Newest().OffsetDelta)
		}
	}
	check(t, r.Close())
	got := r.contents("*index", logformat.EpochsName)
	for path := range want {
		equal(t, "agreement of "+path, got[path] == want[path], true)
	}
	snapshot := r.read("/data-0/transactional-0/" + logformat.FileName(54, logformat.SnapshotSuffix))
	decoded, err := producerstate.Decode(snapshot)
	check(t, err)
	equal(t, "agreement of a snapshot", bytes.Equal(decoded.Encode(), snapshot), true)
}

func TestTruncationTrimsKafkasAbortedTransactions(t *testing.T) {
	r, path := kafkaRig(t), "/data-0/transactional-0/"+logformat.FileName(0, logformat.AbortedIndexSuffix)
	entries := r.read(path)
	r.start(r.disk)
	check(t, r.Log(meta.PartitionID{Topic: "transactional"}).TruncateTo(abortedAt(entries[logformat.AbortedEntryBytes:])))
	r.disk = r.disk.Crash()
	equal(t, "agreement of the index", bytes.Equal(r.read(path), entries[:logformat.AbortedEntryBytes]), true)
}

func TestInterruptedCompaction(t *testing.T) {
	compacted := slices.Concat(replicated(t, 3, 0, 1), replicated(t, 9, 0, 1))
	for name, test := range map[string]struct {
		files   settings
		batches int
	}{
		"still writing":  {settings{".log.cleaned": string(compacted[:50])}, 14},
		"half committed": {settings{".log.swap": string(compacted), ".index.cleaned": ""}, 14},
		"committed":      {settings{".log.swap": string(compacted), ".index.swap": "", ".timeindex.swap": ""}, 4},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, smallSegments)
			r.fill(14)
			check(t, r.Close())
			for suffix, data := range test.files {
				r.write(ordersFolder+logformat.FileName(0, suffix), []byte(data))
			}
			for _, disk := range crashesDuring(r.disk, newRandom(), func() { r.start(r.disk) }) {
				r.start(disk)
				equal(t, "batches", len(fetchAll(t, r.Log(orders))), test.batches)
				names := strings.Join(r.find(ordersFolder+"*"), " ")
				equal(t, "leftovers", strings.Contains(names, logformat.SwapSuffix) || strings.Contains(names, logformat.CleanedSuffix), false)
			}
		})
	}
}
