package logdir

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

// unfinishedName marks a partition from before its first change until after its last. Brokers ignore it.
const unfinishedName = "klamm-repair.properties"

// Repair works out how to make a log directory or a partition pass Verify, and does that if execute is set.
// A segment stands for its partition. It keeps every intact batch, and a copy of each file that it changes.
// If it is interrupted, a second run completes the work.
func Repair(ctx context.Context, path string, execute bool, progress Progress) (Repairs, error) {
	if !execute {
		return repair(ctx, vfs.OS, path, false, progress)
	}
	fsys, err := forOwnerOf(path)
	if err != nil {
		return Repairs{}, err
	}
	return repair(ctx, fsys, path, true, progress)
}

func repair(ctx context.Context, fsys vfs.FS, path string, execute bool, progress Progress) (_ Repairs, err error) {
	at, err := locate(fsys, path)
	if err != nil {
		return Repairs{}, err
	}
	at.segment = meta.NoOffset
	unlock, err := lock(fsys, at.root, execute)
	if err != nil {
		return Repairs{}, err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	d, err := open(fsys, at)
	if err != nil {
		return Repairs{}, err
	}
	if d.kraft {
		return Repairs{}, fmt.Errorf("%s belongs to a KRaft cluster, whose directories Klamm does not change", d.path)
	}
	meter := &meter{ctx: ctx, progress: progress}
	if err := d.examine(meter, false); err != nil {
		return Repairs{}, err
	}
	plan := d.plan()
	report := &plan.Repairs
	report.Findings, report.Changes, report.Losses = list(report.Findings), list(report.Changes), list(report.Losses)
	report.Unrepaired, report.Notes = list(report.Unrepaired), list(report.Notes)
	if execute && len(plan.partitions)+len(plan.checkpoints) > 0 {
		if err := d.checkRoom(plan); err != nil {
			return Repairs{}, err
		}
		if err := d.execute(plan, meter); err != nil {
			return Repairs{}, fmt.Errorf("the repair is unfinished, and no original is lost; run it again before starting the broker: %w", err)
		}
	}
	report.Executed = execute
	return *report, nil
}

// lock keeps brokers out. A preview creates no lock file, and does without one that it may not open.
func lock(fsys vfs.FS, root string, execute bool) (unlock func() error, err error) {
	d, nothing := &directory{fs: fsys, path: root}, func() error { return nil }
	if !d.has(logformat.LockName) && (!execute || !d.has(logformat.IdentityName)) {
		return nothing, nil
	}
	held, err := fsys.Lock(d.join(logformat.LockName))
	switch {
	case errors.Is(err, vfs.ErrLocked):
		return nil, fmt.Errorf("log directory %s is in use: a broker or another repair holds its %s; stop that first", root, logformat.LockName)
	case !execute && (errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)):
		return nothing, nil
	case err != nil:
		return nil, err
	}
	return held.Close, nil
}

// checkRoom refuses a repair that would fill the disk.
func (d *directory) checkRoom(plan *plan) error {
	var neededBytes int64
	for _, change := range plan.Changes {
		info, err := d.fs.Stat(change.File)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		neededBytes += 2 * info.Size()
	}
	_, usableBytes, err := d.fs.Space(d.path)
	if err == nil && usableBytes < neededBytes {
		err = fmt.Errorf("the repair needs %d bytes for new files and the originals, but %s has %d free; make room first", neededBytes, d.path, usableBytes)
	}
	return err
}

// execute makes each step durable before the next.
func (d *directory) execute(plan *plan, meter *meter) error {
	plan.Quarantine = logformat.NewAsidePath(d.path)
	if err := d.quarantine(plan, meter); err != nil {
		return err
	}
	for _, p := range plan.partitions {
		if err := vfs.ReplaceFile(d.fs, p.join(unfinishedName), []byte("version=1\n")); err != nil {
			return err
		}
	}
	if len(plan.Losses) > 0 { // The broker must not claim that this replica has lost nothing.
		if err := d.remove(d.join(logformat.CleanStopName)); err != nil {
			return err
		}
	}
	for _, p := range plan.partitions {
		if err := p.execute(meter); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(plan.checkpoints)) {
		if err := vfs.ReplaceFile(d.fs, d.join(name), logformat.EncodeCheckpoint(plan.checkpoints[name])); err != nil {
			return err
		}
	}
	if err := d.fs.SyncDir(d.path); err != nil { // An earlier run may have been killed just before it synced.
		return err
	}
	for _, p := range plan.partitions {
		if err := d.remove(p.join(unfinishedName)); err != nil {
			return err
		}
	}
	return nil
}

// quarantine copies the originals, so that no file is ever absent from its place, and saves the plan with them.
func (d *directory) quarantine(plan *plan, meter *meter) error {
	for _, change := range plan.Changes {
		kept := filepath.Join(plan.Quarantine, strings.TrimPrefix(change.File, d.path))
		if err := d.copyFile(change.File, kept, meter); err != nil {
			return err
		}
	}
	text, err := json.MarshalIndent(struct {
		Version  int       `json:"version"`
		Findings []Finding `json:"findings"`
		Changes  []Change  `json:"changes"`
		Losses   []Loss    `json:"losses"`
	}{1, plan.Findings, plan.Changes, plan.Losses}, "", "  ")
	if err == nil {
		err = vfs.MkdirAllSynced(d.fs, plan.Quarantine)
	}
	if err != nil {
		return err
	}
	return vfs.ReplaceFile(d.fs, filepath.Join(plan.Quarantine, "repair.json"), append(text, '\n'))
}

// copyFile does nothing if there is no such file.
func (d *directory) copyFile(from, to string, meter *meter) (err error) {
	source, err := d.fs.Open(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, source.Close()) }()
	sizeBytes, err := source.Size()
	if err == nil {
		err = vfs.MkdirAllSynced(d.fs, filepath.Dir(to))
	}
	if err != nil {
		return err
	}
	meter.totalBytes += sizeBytes
	return d.replace(to, func(target vfs.File) error {
		for position := int64(0); position < sizeBytes; position += meterStepBytes {
			length := min(meterStepBytes, sizeBytes-position)
			if err := errors.Join(copyRange(target, position, source, position, length), meter.advance(length)); err != nil {
				return err
			}
		}
		return nil
	})
}

func copyRange(target vfs.File, to int64, source vfs.File, from, length int64) error {
	_, err := io.CopyN(io.NewOffsetWriter(target, to), io.NewSectionReader(source, from, length), length)
	return err
}

// replace is vfs.ReplaceFile for contents too large to hold.
func (d *directory) replace(path string, fill func(vfs.File) error) error {
	temporary := path + ".tmp"
	file, err := d.fs.OpenWritable(temporary)
	if err != nil {
		return err
	}
	if err = file.Truncate(0); err == nil {
		if err = fill(file); err == nil {
			err = file.Sync()
		}
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, d.fs.Remove(temporary))
	}
	if err := d.fs.Rename(temporary, path); err != nil {
		return err
	}
	return d.fs.SyncDir(filepath.Dir(path))
}

// remove durably deletes a file, if it exists.
func (d *directory) remove(path string) error {
	if err := d.fs.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return d.fs.SyncDir(filepath.Dir(path))
}
