package storage

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

// kraftTopicID is the id that every KRaft cluster gives its metadata log.
var kraftTopicID = meta.TopicID{15: 1}

// belongsToKRaft reports whether the directory is a KRaft node's, or that of a broker which is migrating to KRaft.
// The name of the metadata log's folder does not prove that, since an ordinary topic may have been given the same.
func (d *logDir) belongsToKRaft(identity map[string]string) bool {
	if identity["version"] == "1" {
		return true
	}
	// Whatever cannot be read here is reported when the folder is loaded as a log.
	folder := d.root.join(meta.PartitionID{Topic: meta.KRaftMetadataTopic}.String())
	entries, _ := d.root.fs.ReadDir(folder)
	if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return entry.Name() == "quorum-state" || strings.HasSuffix(entry.Name(), ".checkpoint") // the latter is a snapshot of the metadata
	}) {
		return true
	}
	data, _ := vfs.ReadFile(d.root.fs, filepath.Join(folder, topicIDName))
	id, err := decodeTopicID(data)
	return err == nil && id == kraftTopicID
}
