package cli

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"klamm/daemon/logdir"
)

// kafkasDirectory unpacks a log directory that Kafka 2.8.2 wrote.
func kafkasDirectory(t *testing.T) string {
	dir := t.TempDir()
	if output, err := exec.Command("tar", "-xzf", "../../../daemon/internal/storage/testdata/kafka-2.8.2-broker.tar.gz", "-C", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return filepath.Join(dir, "data-0")
}

// runOnFiles expects the exit code, and a match of each pattern in stdout and stderr together. It returns stdout.
func runOnFiles(t *testing.T, code int, args []string, patterns ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	got := Run(t.Context(), Process{Args: append([]string{"klamm"}, args...), Stdout: &stdout, Stderr: &stderr, Getenv: os.Getenv})
	output := stdout.String() + stderr.String()
	if got != code {
		t.Fatalf("%v: exit code %d, want %d\n%s", args, got, code, output)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(output) {
			t.Fatalf("%v: no match of %q in:\n%.3000s", args, pattern, output)
		}
	}
	return stdout.String()
}

func flipBit(t *testing.T, path string, position int) {
	data, err := os.ReadFile(path)
	if err == nil {
		data[position] ^= 1
		err = os.WriteFile(path, data, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestInspectVerifyAndRepair(t *testing.T) {
	dir := kafkasDirectory(t)
	runOnFiles(t, 0, []string{"inspect", dir}, `^Broker: +0$`, `^Last stop: clean$`, `^plain-0 +145 KiB +5 +0 to 1999 `, `^awaiting-deletion +42 items`)
	runOnFiles(t, 0, []string{"inspect", "verify", dir + "/"}, `30 segments of 16 partitions: no damage`)
	runOnFiles(t, 0, []string{"inspect", "repair", dir, "--execute"}, `^Nothing to repair`)
	runOnFiles(t, 2, []string{"inspect", "verify"}, `give one log directory`)
	runOnFiles(t, 1, []string{"inspect", dir + "/absent"}, `absent.*check the path`)

	segment := filepath.Join(dir, "plain-0", "00000000000000000000.log")
	flipBit(t, segment, 100)
	runOnFiles(t, 3, []string{"inspect", "verify", segment}, `0\.log at byte 0: .*\[checksum\]$`, `inspect repair`)
	runOnFiles(t, 0, []string{"dump-log", "--files", segment}, `^baseOffset: 0 .* isvalid: false$`, `^baseOffset: 25 .* isvalid: true$`)
	runOnFiles(t, 0, []string{"inspect", "repair", dir, "--execute", "--dry-run"}, `^Would lose offsets 0 to 24 of plain-0`, `copied afresh`, `Nothing was changed`)
	runOnFiles(t, 0, []string{"inspect", "repair", dir, "--execute"}, `^Lost offsets 0 to 24 of plain-0`, `^The originals are in .*klamm\+aside-0/`)
	runOnFiles(t, 0, []string{"inspect", "verify", dir, "--output", "json"}, `"findings":\[\]`)
	runOnFiles(t, 0, []string{"inspect", dir}, `^Last stop: unclean`, `^set-aside `)
}

func TestDumpLog(t *testing.T) {
	dir := kafkasDirectory(t)
	first := func(partition, suffix string) string {
		return filepath.Join(dir, partition, "00000000000000000000"+suffix)
	}
	dump := func(files string, flags ...string) []string {
		return append([]string{"kafka-dump-log", "--files", files}, flags...)
	}

	runOnFiles(t, 0, dump(first("transactional-0", ".log")+","+first("transactional-0", ".txnindex"), "--deep-iteration"),
		`^Log starting offset: 0$`, ` endTxnMarker: ABORT coordinatorEpoch: 0$`, `^version: 0 producerId: \d+ firstOffset: `)
	runOnFiles(t, 0, dump(first("__consumer_offsets-4", ".log"), "--offsets-decoder", "--skip-record-metadata"),
		`^\| key: \{"type":"1","data":\{"group":"billing","topic":"plain","partition":0\}\} payload: \{"version":"3","data":\{"offset":\d+,`)
	runOnFiles(t, 0, dump(first("__transaction_state-1", ".log"), "--transaction-log-decoder"), `state=Ongoing,partitions=\[transactional-0\]`)
	runOnFiles(t, 0, dump(first("plain-0", ".log"), "--offsets-decoder"), `Unknown record type \d+ at offset 0`)
	runOnFiles(t, 0, dump(filepath.Join(dir, "meta.properties")), `^Ignoring unknown file`)
	runOnFiles(t, 1, dump(first("absent-0", ".log")+","+first("plain-0", ".index")), `no such file`, `^offset: \d+ position: \d+$`)
	runOnFiles(t, 2, dump("a.log", "--value-decoder-class", "com.example.Avro"), `loads no Java classes`)

	var document struct {
		Files []struct{ Entries []logdir.Entry }
	}
	text := runOnFiles(t, 0, dump(first("zstd-0", ".log")+","+first("plain-0", ".log"), "--print-data-log", "--max-bytes", "3000", "--output", "json"))
	if err := json.Unmarshal([]byte(text), &document); err != nil {
		t.Fatal(err)
	}
	entries := document.Files[1].Entries
	if record := entries[1].Record; len(entries) != 26 || entries[0].Batch.Count != 25 || *record.ValueText != string(record.Value) {
		t.Fatalf("want one batch and its 25 records, got %d entries from %+v", len(entries), entries[0].Batch)
	}

	index := first("plain-0", ".index")
	runOnFiles(t, 0, dump(index, "--index-sanity-check"), `\.index passed sanity check\.$`)
	flipBit(t, index, 15)
	runOnFiles(t, 3, dump(index, "--verify-index-only"), `\.index at byte 8: `)
	runOnFiles(t, 0, dump(index), `^Warning: .*\.index at byte 8: `)
}
