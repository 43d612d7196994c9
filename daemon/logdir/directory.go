package logdir

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

var checkpointNames = []string{logformat.RecoveryPointsName, logformat.HighWatermarksName, logformat.StartsName, logformat.CleanedUpToName}

// rootNames are the files of a log directory. Any one of them shows that a folder is one.
var rootNames = append([]string{logformat.IdentityName, logformat.LockName, logformat.CleanStopName}, checkpointNames...)

// remarks collects what is found about a directory, a partition or a segment.
type remarks struct{ findings, notes []Finding }

func (r *remarks) find(code, file string, position int64, format string, args ...any) {
	r.findings = append(r.findings, Finding{code, file, position, fmt.Sprintf(format, args...)})
}

func (r *remarks) note(code, file string, position int64, format string, args ...any) {
	r.notes = append(r.notes, Finding{code, file, position, fmt.Sprintf(format, args...)})
}

func (r *remarks) add(more remarks) {
	r.findings, r.notes = append(r.findings, more.findings...), append(r.notes, more.notes...)
}

// directory is a log directory, of which all partitions are of interest, or just one.
type directory struct {
	remarks
	fs          vfs.FS
	path        string
	standalone  bool // the path is only the parent of a partition that was copied out
	cleanStop   bool
	kraft       bool
	identity    logformat.Identity
	checkpoints map[string]map[meta.PartitionID]meta.Offset // nil for one that is absent or unreadable
	garbled     []string                                    // the unreadable checkpoints
	partitions  []*partition
	others      []Other
}

// target is what a path names.
type target struct {
	root      string
	partition string // empty for a whole directory
	segment   meta.Offset
}

func locate(fsys vfs.FS, path string) (target, error) {
	path = filepath.Clean(path)
	info, err := fsys.Stat(path)
	if err != nil {
		return target{}, err
	}
	parent := filepath.Dir(path)
	if !info.IsDir() {
		base, suffix, ok := logformat.ParseFileName(filepath.Base(path))
		if !ok || suffix != logformat.LogSuffix {
			return target{}, fmt.Errorf("%s is not a segment; give a log directory, a partition's folder or a file like %s",
				path, logformat.FileName(0, logformat.LogSuffix))
		}
		return target{filepath.Dir(parent), filepath.Base(parent), base}, nil
	}
	entries, err := fsys.ReadDir(path)
	switch {
	case err != nil:
		return target{}, err
	case slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return slices.Contains(rootNames, e.Name()) }):
		return target{path, "", meta.NoOffset}, nil
	case slices.ContainsFunc(entries, belongsToPartition):
		return target{parent, filepath.Base(path), meta.NoOffset}, nil
	}
	return target{}, fmt.Errorf("%s is neither a log directory nor a partition's folder: it has no %s, checkpoints or segments; give one of log.dirs",
		path, logformat.IdentityName)
}

func belongsToPartition(entry fs.DirEntry) bool {
	_, _, numbered := logformat.ParseFileName(entry.Name())
	return numbered || entry.Name() == logformat.EpochsName || entry.Name() == logformat.TopicIDName
}

func partitionNamed(name string) (meta.PartitionID, bool) {
	id, ok := meta.ParsePartitionID(name)
	return id, ok && id.String() == name && meta.CheckTopicName(id.Topic) == nil
}

// open lists the files and reads the small ones.
func open(fsys vfs.FS, at target) (*directory, error) {
	d := &directory{
		fs: fsys, path: at.root, standalone: true, identity: logformat.Identity{Broker: meta.NoBroker},
		checkpoints: map[string]map[meta.PartitionID]meta.Offset{},
	}
	for _, name := range rootNames {
		d.standalone = d.standalone && !d.has(name)
	}
	d.cleanStop = d.has(logformat.CleanStopName)
	if err := d.readRoot(); err != nil {
		return nil, err
	}
	if at.partition == "" {
		return d, d.listPartitions()
	}
	d.findings, d.garbled = nil, nil // They are not this partition's.
	p, err := d.openPartition(at.partition)
	if err == nil && at.segment != meta.NoOffset {
		p.narrowTo(at.segment)
	}
	d.partitions = []*partition{p}
	return d, err
}

func (d *directory) join(name string) string { return filepath.Join(d.path, name) }

func (d *directory) has(name string) bool {
	_, err := d.fs.Stat(d.join(name))
	return err == nil
}

// read reports whether the file exists.
func (d *directory) read(path string) (data []byte, exists bool, err error) {
	if data, err = vfs.ReadFile(d.fs, path); errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	return data, true, err
}

func (d *directory) readRoot() error {
	identity, err := logformat.ReadIdentity(d.fs, d.path)
	switch _, unreadable := errors.AsType[*fs.PathError](err); {
	case unreadable:
		return err
	case errors.Is(err, logformat.ErrKRaft):
		d.kraft = true
		d.note(codeKRaft, d.join(logformat.IdentityName), 0, "this directory is KRaft's, so a Klamm broker refuses to start on it")
	case err != nil:
		d.find(codeMetadata, d.join(logformat.IdentityName), 0, "%v", err)
	default:
		d.identity = identity
	}
	for _, name := range checkpointNames {
		data, exists, err := d.read(d.join(name))
		if err != nil {
			return err
		}
		if !exists {
			continue
		}
		if offsets, damage := logformat.DecodeCheckpoint(data); damage == nil {
			d.checkpoints[name] = offsets
		} else {
			d.garbled = append(d.garbled, name)
			d.find(codeCheckpoint, d.join(name), 0, "the checkpoint is unreadable: %v", damage)
		}
	}
	return nil
}

func (d *directory) listPartitions() error {
	entries, err := d.fs.ReadDir(d.path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := entry.Name()
		if _, ok := partitionNamed(name); !ok || entry.Type().IsRegular() {
			if !slices.Contains(rootNames, name) {
				d.noteOther(d.join(name))
			}
			continue
		}
		p, err := d.openPartition(name)
		if err != nil {
			return err
		}
		d.partitions = append(d.partitions, p)
	}
	d.listAsides()
	slices.SortFunc(d.partitions, func(a, b *partition) int { return a.id.Compare(b.id) })
	return nil
}

func (d *directory) noteOther(path string) {
	if kind := logformat.KindOf(filepath.Base(path)); kind != "" {
		d.others = append(d.others, Other{Path: path, Kind: kind})
	}
}

// listAsides never fails, since the live logs do not depend on what was set aside.
func (d *directory) listAsides() {
	asides, _, err := logformat.ReadAsides(d.fs, d.path)
	if err != nil {
		d.note(codeUnreadable, d.path, 0, "not all that was set aside can be listed: %v", err)
	}
	for _, aside := range asides {
		other := Other{Path: aside.Path, Kind: "set-aside", Cause: string(aside.Cause), Reason: aside.Reason, SizeBytes: aside.SizeBytes}
		if !aside.TopicID.IsZero() {
			other.TopicID = aside.TopicID.String()
		}
		d.others = append(d.others, other)
	}
}
