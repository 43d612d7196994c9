package logdir

import (
	"cmp"
	"context"
	"slices"

	"klamm/daemon/internal/vfs"
)

// Describe says what a path holds, going by the batches' headers. It writes nothing.
func Describe(ctx context.Context, path string, progress Progress) (Description, error) {
	return describe(ctx, vfs.OS, path, progress)
}

func describe(ctx context.Context, fsys vfs.FS, path string, progress Progress) (Description, error) {
	d, err := examinePath(ctx, fsys, path, true, progress)
	if err != nil {
		return Description{}, err
	}
	report := Description{
		Path: path, Broker: int32(d.identity.Broker), Cluster: d.identity.Cluster, Stop: "unclean",
		Partitions: []Partition{}, Others: list(d.others),
	}
	if d.cleanStop {
		report.Stop = "clean"
	} else if d.standalone {
		report.Stop = "unknown"
	}
	for _, p := range d.partitions {
		report.Partitions = append(report.Partitions, p.describe())
	}
	if len(d.findings) > 0 {
		d.note(codeDamage, d.findings[0].File, d.findings[0].Position, "there is damage here, and perhaps elsewhere; `inspect verify` lists it")
	}
	report.Notes = list(d.notes)
	return report, nil
}

func (p *partition) describe() Partition {
	described := Partition{
		Name: p.name, SizeBytes: p.sizeBytes(), Segments: len(p.segments), StartOffset: int64(p.start), EndOffset: int64(p.end),
		MinTimestamp: -1, MaxTimestamp: -1, Epochs: []Epoch{}, OpenTransactions: []Transaction{},
	}
	if !p.topicID.IsZero() {
		described.TopicID = p.topicID.String()
	}
	for _, s := range p.segments {
		if earliest := int64(s.minTimestamp); earliest >= 0 && (described.MinTimestamp < 0 || earliest < described.MinTimestamp) {
			described.MinTimestamp = earliest
		}
		described.MaxTimestamp = max(described.MaxTimestamp, int64(s.maxTimestamp))
	}
	epochs := p.epochs
	if p.narrowed || !p.atRest() { // The file may lag behind.
		epochs = p.epochChanges()
	}
	for _, epoch := range epochs {
		described.Epochs = append(described.Epochs, Epoch{int32(epoch.Epoch), int64(epoch.Start)})
	}
	for id, first := range p.open {
		described.OpenTransactions = append(described.OpenTransactions, Transaction{int64(id), int64(first)})
	}
	slices.SortFunc(described.OpenTransactions, func(a, b Transaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	return described
}
