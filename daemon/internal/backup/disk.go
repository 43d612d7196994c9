package backup

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/vfs"
)

const logReaders = 8

// Disk is the manifest of a log directory: whose it is, and how each log in it ends. It has no record.
type Disk struct {
	Path      string        `json:"path"`
	Broker    meta.BrokerID `json:"broker"`
	ClusterID string        `json:"cluster_id"`
	// Directory and Members, which only Klamm writes, are the ids of this directory and of all that its broker last ran on.
	Directory string   `json:"directory,omitempty"`
	Members   []string `json:"members,omitempty"`
	// Incarnation is what Klamm's next start will say, if the directory was closed cleanly.
	Incarnation string `json:"incarnation,omitempty"`
	Logs        []Log  `json:"logs"`
	// Deleted is the ids of the deleted topics of which it still keeps a log.
	Deleted []string `json:"deleted_topic_ids,omitempty"`
	// CopyFault says why the copy of the metadata that it has cannot be used.
	CopyFault string `json:"metadata_fault,omitempty"`
}

// Log is a partition's folder.
type Log struct {
	Topic         string           `json:"topic"`
	Partition     int32            `json:"partition"`
	TopicID       string           `json:"topic_id,omitempty"`
	LastEpoch     meta.LeaderEpoch `json:"last_epoch"`
	EpochStart    meta.Offset      `json:"last_epoch_start"`
	End           meta.Offset      `json:"end"`
	HighWatermark meta.Offset      `json:"high_watermark"`
	Producer      meta.ProducerID  `json:"highest_producer_id"`
	WrittenAt     time.Time        `json:"written_at"`
}

// ReadDisk makes the manifest of a stopped broker's log directory, with the copy of the metadata that is there. It changes nothing.
func ReadDisk(ctx context.Context, fsys vfs.FS, path string) (Archive, error) {
	identity, err := logformat.ReadIdentity(fsys, path)
	switch {
	case err != nil:
		return Archive{}, err
	case identity.Broker == meta.NoBroker:
		return Archive{}, fmt.Errorf("%s has no %s, which says whose it is; give one of a broker's log.dirs", path, logformat.IdentityName)
	case isLocked(fsys, path):
		return Archive{}, fmt.Errorf("broker %d is running on %s, so its logs may still change; stop it first", identity.Broker, path)
	}
	disk := Disk{Path: path, Broker: identity.Broker, ClusterID: identity.Cluster}
	if err := disk.readLogs(ctx, fsys); err != nil {
		return Archive{}, err
	}
	if data, err := readIfAny(fsys, filepath.Join(path, logformat.HistoryName)); err != nil {
		return Archive{}, err
	} else if history := (Disk{}); json.Unmarshal(data, &history) == nil {
		disk.Directory, disk.Members = history.Directory, history.Members
	}
	data, err := readIfAny(fsys, filepath.Join(path, logformat.MetadataCopyName))
	if errors.Is(err, fs.ErrPermission) {
		return Archive{}, fmt.Errorf("%w; run this as the broker's user", err)
	}
	var archive Archive
	if err == nil && data != nil {
		archive, err = Decode(bytes.NewReader(data))
	}
	if err != nil {
		disk.CopyFault = err.Error()
	}
	return Archive{Copy: archive.Copy, Disks: []Disk{disk}}, nil
}

// isLocked leaves no lock file behind that the broker's user might be unable to open.
func isLocked(fsys vfs.FS, dir string) bool {
	path := filepath.Join(dir, logformat.LockName)
	if _, err := fsys.Stat(path); err != nil {
		return false
	}
	lock, err := fsys.Lock(path)
	if err == nil {
		err = lock.Close()
	}
	return errors.Is(err, vfs.ErrLocked)
}

func readIfAny(fsys vfs.FS, path string) ([]byte, error) {
	data, err := vfs.ReadFile(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

func (d *Disk) readLogs(ctx context.Context, fsys vfs.FS) error {
	entries, err := fsys.ReadDir(d.Path)
	if err != nil {
		return err
	}
	data, err := readIfAny(fsys, filepath.Join(d.Path, logformat.HighWatermarksName))
	if err != nil {
		return err
	}
	highWatermarks, _ := logformat.DecodeCheckpoint(data) // Without them, the logs' ends decide alone.
	depth := logformat.Verified
	for _, entry := range entries {
		folder := filepath.Join(d.Path, entry.Name())
		switch id, named := meta.ParsePartitionID(entry.Name()); {
		case entry.Name() == logformat.CleanStopName:
			properties, _ := logformat.ReadProperties(fsys, filepath.Join(d.Path, logformat.IncarnationName)) // Without it, the broker is doubted.
			depth, d.Incarnation = logformat.Headers, properties["incarnation"]
		case entry.Type().IsRegular():
		case named && id.String() == entry.Name() && meta.CheckTopicName(id.Topic) == nil:
			d.Logs = append(d.Logs, Log{Topic: id.Topic, Partition: id.Index, HighWatermark: highWatermarks[id]})
		case logformat.IsMarked(entry.Name(), logformat.DeleteSuffix):
			if _, err := fsys.Stat(filepath.Join(folder, logformat.KeptName)); err == nil {
				d.Deleted = append(d.Deleted, logformat.TopicIDIn(fsys, folder).String())
			}
		}
	}
	d.Deleted = slices.Compact(slices.Sorted(slices.Values(d.Deleted)))
	readers, ctx := routine.NewGroupContext(ctx, logReaders)
	for i := range d.Logs {
		readers.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return d.Logs[i].read(fsys, d.Path, depth)
		})
	}
	return readers.Wait()
}

func (l *Log) read(fsys vfs.FS, dir string, depth logformat.Depth) error {
	folder := filepath.Join(dir, meta.PartitionID{Topic: l.Topic, Index: l.Partition}.String())
	end, err := logformat.ReadEnd(fsys, folder, depth)
	if err != nil {
		return fmt.Errorf("%w; make it readable, or move the folder out of the log directory", err)
	}
	if id := logformat.TopicIDIn(fsys, folder); !id.IsZero() {
		l.TopicID = id.String()
	}
	l.LastEpoch, l.EpochStart, l.End, l.Producer, l.WrittenAt = end.LastEpoch, end.EpochStart, end.Offset, end.Producer, end.WrittenAt
	l.HighWatermark = min(l.HighWatermark, l.End)
	return nil
}
