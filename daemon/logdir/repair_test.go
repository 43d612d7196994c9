package logdir

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/vfs"
)

// mends expects a preview that changes nothing, and then a repair that loses just this range, which may be empty.
func (d disk) mends(first, last meta.Offset) Repairs {
	d.t.Helper()
	losses := []Loss{}
	if first <= last {
		losses = []Loss{{"orders-0", int64(first), int64(last)}}
	}
	before := d.on(d.Kill())
	d.SetFault(func(operation vfs.Operation) error {
		if operation.Writes && !strings.HasSuffix(operation.Path, logformat.LockName) {
			d.t.Errorf("the preview wrote: %+v", operation)
		}
		return nil
	})
	preview := d.repair(false)
	d.SetFault(nil)
	equal(d.t, "losses", preview.Losses, losses)

	done := d.repair(true)
	equal(d.t, "changes", done.Changes, preview.Changes)
	d = d.on(d.Crash())
	d.isSound()
	for _, change := range done.Changes {
		if original, err := vfs.ReadFile(before, change.File); err == nil {
			equal(d.t, "the original of "+change.File, d.read(done.Quarantine+strings.TrimPrefix(change.File, root)), original)
		}
	}
	_, wasUnclean := before.Stat(root + "/" + logformat.CleanStopName)
	_, unclean := d.Stat(root + "/" + logformat.CleanStopName)
	equal(d.t, "whether the next start is unclean", unclean != nil, wasUnclean != nil || first <= last)
	equal(d.t, "offsets served", d.served(), allBut(first, last))
	return done
}

// Each byte of a header is tried, since the checksum covers only some.
func TestAFlippedBitCostsAtMostItsBatch(t *testing.T) {
	const leaderEpochAt, magicAt = 12, 16
	sound := stoppedDisk(t)
	for _, offset := range []meta.Offset{0, 10, 14} {
		path, position, _ := sound.batchAt(offset)
		for at := range int64(record.HeaderSize + 2) {
			if at > 27 && at < record.HeaderSize {
				continue
			}
			d := sound.on(sound.Crash())
			d.flip(path, position+at, 4)
			finding := d.verify().Findings[0]
			equal(t, "place", []any{offset, at, finding.File, finding.Position}, []any{offset, at, path, position})
			if at >= leaderEpochAt && at < magicAt {
				d.mends(0, -1)
				equal(t, "restamped segment", d.read(path), sound.read(path))
			} else {
				d.mends(offset, offset)
			}
		}
	}
}

func TestRecordsAreSalvaged(t *testing.T) {
	overwrite := func(d disk, first, last meta.Offset, with byte) {
		path, from, _ := d.batchAt(first)
		_, to, _ := d.batchAt(last)
		data := d.read(path)
		copy(data[from+3:], bytes.Repeat([]byte{with}, int(to-from)+30))
		d.write(path, data)
	}
	cut := func(d disk, offset meta.Offset, keptBytes int64) {
		path, position, _ := d.batchAt(offset)
		d.write(path, d.read(path)[:position+keptBytes])
	}
	for name, test := range map[string]struct {
		damage      func(disk)
		code        string
		first, last meta.Offset
	}{
		"zeroed sectors":    {func(d disk) { overwrite(d, 2, 6, 0) }, codeUnreadable, 2, 6},
		"garbage":           {func(d disk) { overwrite(d, 13, 15, 2) }, codeUnreadable, 13, 15},
		"torn segment":      {func(d disk) { cut(d, 7, 70) }, codeTruncated, 7, 10},
		"shortened segment": {func(d disk) { cut(d, 3, 0) }, codeIndex, 3, 10},
		"torn end":          {func(d disk) { cut(d, 23, 20) }, codeTruncated, 23, 29},
		"shortened end":     {func(d disk) { cut(d, 24, 0) }, codeIndex, 24, 29},
		"missing segment":   {func(d disk) { must(d.t, d.Remove(d.files(".log")[1])) }, codeRecordsMissing, 11, 21},
		"trailing garbage": {func(d disk) {
			path := d.files(".log")[2]
			d.write(path, append(d.read(path), "what a text editor might add"...))
		}, codeUnreadable, 0, -1},
	} {
		t.Run(name, func(t *testing.T) {
			d := stoppedDisk(t)
			test.damage(d)
			equal(t, "code", d.mends(test.first, test.last).Findings[0].Code, test.code)
		})
	}
}

func TestAKilledBrokersLogKeepsWhatFollowsTheDamage(t *testing.T) {
	d := killedDisk(t)
	path, position, sizeBytes := d.batchAt(10)
	d.flip(path, position+sizeBytes-1, 1)
	equal(t, "offsets served without a repair", d.served(), allBut(10, batchCount))
	d.mends(10, 10)
}

func TestDerivedFilesAreRebuiltAsTheyWere(t *testing.T) {
	sound := stoppedDisk(t)
	random := rand.New(rand.NewPCG(1, 2))
	for suffix, code := range map[string]string{
		".index": codeIndex, ".timeindex": codeIndex, ".txnindex": codeIndex, ".snapshot": codeSnapshot,
		logformat.EpochsName: codeEpochs, logformat.TopicIDName: codeMetadata,
	} {
		for _, path := range sound.files(suffix) {
			original := sound.read(path)
			noise := make([]byte, len(original))
			for i := range noise {
				noise[i] = byte(random.Uint32())
			}
			for _, contents := range [][]byte{noise, original[:len(original)-3]} {
				d := sound.on(sound.Crash())
				d.write(path, contents)
				findings := d.mends(0, -1).Findings
				equal(t, "findings in "+path, []any{len(findings), findings[0].Code, findings[0].File}, []any{1, code, path})
				if suffix == ".txnindex" || suffix == ".snapshot" || suffix == logformat.EpochsName {
					equal(t, path, d.read(path), original)
				}
			}
		}
	}
	for _, path := range slices.Concat(sound.files("index"), sound.files(logformat.EpochsName)) {
		d := sound.on(sound.Crash())
		must(t, d.Remove(path))
		equal(t, "the missing file", d.mends(0, -1).Findings[0].File, path)
	}
	for _, name := range checkpointNames {
		d := sound.on(sound.Crash())
		d.write(root+"/"+name, []byte("garbage"))
		equal(t, "code", d.mends(0, -1).Findings[0].Code, codeCheckpoint)
	}
}

func TestRepairCanBeInterruptedAnywhere(t *testing.T) {
	for name, start := range map[string]func(testing.TB) disk{"stopped": stoppedDisk, "killed": killedDisk} {
		t.Run(name, func(t *testing.T) {
			d := start(t)
			must(t, d.SyncDir(root))
			for _, path := range d.files("") {
				d.write(path, d.read(path)) // What the broker had not synced would hide what the repair loses.
			}
			early, earlyAt, _ := d.batchAt(5)
			late, lateAt, _ := d.batchAt(29)
			d.flip(early, earlyAt+70, 1)
			d.flip(late, lateAt+70, 1)
			damaged := map[string][]byte{early: d.read(early), late: d.read(late)}
			want := slices.DeleteFunc(allBut(5, 5), func(offset meta.Offset) bool { return offset == 29 })
			killed, cut := d.crashesDuring(func() { d.repair(true) })
			// Most writes change nothing that survives a power cut, or only the size of a temporary file.
			same := func(a, b disk) bool { return a.listing(root) == b.listing(root) }
			for _, left := range slices.Concat(slices.CompactFunc(killed, same), slices.CompactFunc(cut, same)) {
				if len(left.verify().Findings) == 0 {
					equal(t, "offsets of a log that passes", left.served(), want)
				}
				if left.repair(true).Quarantine != "" {
					left = left.on(left.Crash())
				}
				left.isSound()
				equal(t, "offsets", left.served(), want)
				if _, err := left.Stat(root + "/" + logformat.CleanStopName); err == nil {
					t.Fatal("records were dropped, but the stop still counts as clean")
				}
				for path, original := range damaged {
					equal(t, "whether the original is kept", left.quarantines(path, original), true)
				}
			}
		})
	}
}

// listing has every name under a folder, and the contents of all but temporary files.
func (d disk) listing(folder string) string {
	var text strings.Builder
	entries, err := d.ReadDir(folder)
	must(d.t, err)
	for _, entry := range entries {
		path := folder + "/" + entry.Name()
		text.WriteString(path)
		if entry.IsDir() {
			text.WriteString(d.listing(path))
		} else if !strings.HasSuffix(path, ".tmp") {
			text.Write(d.read(path))
		}
	}
	return text.String()
}

func (d disk) quarantines(path string, original []byte) bool {
	const aside = root + "/klamm+aside-0/"
	runs, err := d.ReadDir(aside)
	must(d.t, err)
	for _, run := range runs {
		if kept, err := vfs.ReadFile(d, aside+run.Name()+strings.TrimPrefix(path, root)); err == nil && bytes.Equal(kept, original) {
			return true
		}
	}
	return false
}

func TestRepairRefuses(t *testing.T) {
	refuses := func(d disk, reason string) {
		t.Helper()
		for _, execute := range []bool{false, true} {
			if _, err := repair(t.Context(), d, folder, execute, nil); err == nil || !strings.Contains(err.Error(), reason) {
				t.Fatalf("got error %v, want one with %q", err, reason)
			}
		}
	}
	d := stoppedDisk(t)
	store := d.startBroker()
	refuses(d, "in use")
	must(t, store.Close())

	d.write(folder+logformat.FileName(5, ".log"), nil)
	report := d.repair(true)
	equal(t, "overlapping segments", []any{report.Unrepaired[0].Code, report.Changes}, []any{codeOverlap, []Change{}})

	d.write(root+"/"+logformat.IdentityName, []byte("version=1\nnode.id=4\n"))
	refuses(d, "KRaft")
}
