// Package backup is what it takes to rebuild a lost ZooKeeper: the copy of the metadata that each broker keeps beside its
// logs, the manifest of a log directory, and the one file format that holds either. Package restore reads them.
//
// A Keeper has one lock, which spans reading ZooKeeper and writing the files. Nothing else in a broker waits for it.
package backup

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"klamm/daemon/internal/meta"
)

const (
	archiveFormat = 1
	// archiveBytesMax, unpacked, is many times what ZooKeeper can hold of a cluster.
	archiveBytesMax = 2 << 30
)

// Archive is a backup, a broker's copy or a manifest. On disk it is JSON in gzip, whose checksum covers all of it.
type Archive struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	Copy    *Copy  `json:"metadata,omitempty"`
	Disks   []Disk `json:"log_dirs,omitempty"`
}

const formatName = "klamm-backup"

// Copy is the znodes that cannot be told from logs.
type Copy struct {
	ClusterID       string               `json:"cluster_id"`
	TakenAt         time.Time            `json:"taken_at"`
	ControllerEpoch meta.ControllerEpoch `json:"controller_epoch"`
	Zxid            int64                `json:"zxid"` // of the last change that it has
	BrokerSequence  int32                `json:"broker_sequence"`
	Znodes          map[string][]byte    `json:"znodes"`
}

// Compare orders copies by age. The epoch comes first, because zxids start again in a restored ZooKeeper. Clocks only break ties.
func (c *Copy) Compare(other *Copy) int {
	return cmp.Or(cmp.Compare(c.ControllerEpoch, other.ControllerEpoch), cmp.Compare(c.Zxid, other.Zxid), c.TakenAt.Compare(other.TakenAt))
}

// Newer returns the newer of two copies, either of which may be nil.
func Newer(a, b *Copy) *Copy {
	if a == nil || b != nil && b.Compare(a) > 0 {
		return b
	}
	return a
}

// Encode makes the file.
func (a Archive) Encode() ([]byte, error) {
	a.Format, a.Version = formatName, archiveFormat
	var data bytes.Buffer
	packer, err := gzip.NewWriterLevel(&data, gzip.BestSpeed)
	if err != nil {
		return nil, err
	}
	err = errors.Join(json.NewEncoder(packer).Encode(a), packer.Close())
	return data.Bytes(), err
}

// Decode reads a file, all of it, so that the checksum is checked.
func Decode(file io.Reader) (Archive, error) {
	unpacker, err := gzip.NewReader(file)
	if err != nil {
		return Archive{}, errors.New("it is no backup or manifest of Klamm's")
	}
	data, err := io.ReadAll(io.LimitReader(unpacker, archiveBytesMax))
	if err != nil {
		return Archive{}, fmt.Errorf("it is damaged or cut short: %w", err)
	}
	var archive Archive
	switch err := json.Unmarshal(data, &archive); {
	case archive.Format != formatName:
		return Archive{}, errors.New("it is no backup or manifest of Klamm's")
	case archive.Version != archiveFormat:
		return Archive{}, fmt.Errorf("its format is version %d, which only a later release of Klamm reads", archive.Version)
	case err != nil:
		return Archive{}, fmt.Errorf("it is damaged: %w", err)
	}
	return archive, nil
}
