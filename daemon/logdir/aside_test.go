package logdir

import (
	"path/filepath"
	"slices"
	"testing"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

func (d disk) asides() []Other {
	report, err := describe(d.t.Context(), d, root, nil)
	must(d.t, err)
	return slices.DeleteFunc(report.Others, func(other Other) bool { return other.Cause == "" })
}

func TestSetAsideLogsAreListedAndReadable(t *testing.T) {
	d := disk{vfs.NewMemory(), t}
	store := d.fill()
	must(t, store.Log(orders).TruncateKeeping(8, "the leader has less"))
	must(t, store.SetAside(orders, logformat.AsideDisplaced, "it is in the way"))
	known := store.Asides()
	must(t, store.Close())
	d.isSound()

	listed := d.asides()
	equal(t, "logs listed", len(listed), 2)
	for i, other := range listed {
		want := known[i]
		equal(t, "entry", other, Other{want.Path, "set-aside", string(want.Cause), want.Reason, meta.TopicID{1}.String(), want.SizeBytes})
		report, err := describe(t.Context(), d, other.Path, nil)
		must(t, err)
		offsets := map[string][]int64{"truncated": {8, batchCount}, "displaced": {0, 8}}[other.Cause]
		equal(t, "offsets", []int64{report.Partitions[0].StartOffset, report.Partitions[0].EndOffset}, offsets)
		verified, err := verify(t.Context(), d, other.Path, nil)
		must(t, err)
		equal(t, "findings in what was "+other.Cause, verified.Findings, []Finding{})
	}
}

func TestSetAsideLogCanBeRepairedWhereItLies(t *testing.T) {
	d := disk{vfs.NewMemory(), t}
	store := d.fill()
	must(t, store.SetAside(orders, logformat.AsideDamaged, "it failed"))
	must(t, store.Close())
	path := d.asides()[0].Path
	d.flip(filepath.Join(path, logformat.FileName(0, logformat.LogSuffix)), 70, 1)
	repairs, err := repair(t.Context(), d, path, true, nil)
	must(t, err)
	equal(t, "losses", repairs.Losses, []Loss{{"orders-0", 0, 0}})
	equal(t, "path afterwards", d.asides()[0].Path, path)
}
