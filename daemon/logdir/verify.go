package logdir

import (
	"context"
	"runtime"
	"sync"

	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/vfs"
)

// Verify checks every batch and every file that is derived from them, on every core. It writes nothing.
// Damage is in the result; an error means that the check could not be made.
func Verify(ctx context.Context, path string, progress Progress) (Verification, error) {
	return verify(ctx, vfs.OS, path, progress)
}

func verify(ctx context.Context, fsys vfs.FS, path string, progress Progress) (Verification, error) {
	d, err := examinePath(ctx, fsys, path, false, progress)
	if err != nil {
		return Verification{}, err
	}
	report := Verification{Partitions: len(d.partitions), Findings: list(d.findings), Notes: list(d.notes)}
	for _, p := range d.partitions {
		report.Segments += len(p.segments)
		report.SizeBytes += p.sizeBytes()
	}
	return report, nil
}

func examinePath(ctx context.Context, fsys vfs.FS, path string, headersOnly bool, progress Progress) (*directory, error) {
	at, err := locate(fsys, path)
	if err != nil {
		return nil, err
	}
	d, err := open(fsys, at)
	if err != nil {
		return nil, err
	}
	return d, d.examine(&meter{ctx: ctx, progress: progress}, headersOnly)
}

// examine reads the segments side by side, and then gathers what was found, in order.
func (d *directory) examine(meter *meter, headersOnly bool) error {
	work := routine.NewGroup(runtime.GOMAXPROCS(0))
	for _, p := range d.partitions {
		meter.totalBytes += p.sizeBytes()
	}
	for _, p := range d.partitions {
		for _, s := range p.segments {
			work.Go(func() error { return meter.unlessStopped(func() error { return s.examine(meter, headersOnly) }) })
		}
	}
	if err := work.Wait(); err != nil {
		return err
	}
	for _, p := range d.partitions {
		work.Go(func() error { return meter.unlessStopped(p.check) })
	}
	err := work.Wait()
	for _, p := range d.partitions {
		d.add(p.remarks)
	}
	return err
}

func (p *partition) sizeBytes() (total int64) {
	for _, s := range p.segments {
		total += s.sizeBytes
	}
	return total
}

// meterStepBytes is how much is read between reports of progress.
const meterStepBytes = 4 << 20

// meter reports progress, and stops the work when the context ends.
type meter struct {
	ctx      context.Context
	progress Progress

	mutex                 sync.Mutex
	doneBytes, totalBytes int64
}

func (m *meter) advance(bytes int64) error {
	if m.progress != nil {
		m.mutex.Lock()
		defer m.mutex.Unlock()
		m.doneBytes += bytes
		m.progress(min(m.doneBytes, m.totalBytes), m.totalBytes)
	}
	return m.ctx.Err()
}

func (m *meter) unlessStopped(work func() error) error {
	if err := m.ctx.Err(); err != nil {
		return err
	}
	return work()
}
