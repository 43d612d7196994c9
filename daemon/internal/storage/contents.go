package storage

import (
	"fmt"
	"io/fs"
	"slices"

	"klamm/daemon/internal/meta"
)

// Contents is what can be told of the log directories before they are loaded.
type Contents struct {
	// Partitions is those that have a folder, in order.
	Partitions []meta.PartitionID
	// WithLogs is the directories that hold a log, even if only one that was set aside.
	WithLogs []string
	// Unreadable is the directories that may hold anything.
	Unreadable []string
}

// Contents lists the directories, and changes nothing in them.
func (s *Store) Contents() (Contents, error) {
	var contents Contents
	for _, d := range s.dirs {
		if d.err() != nil {
			contents.Unreadable = append(contents.Unreadable, d.root.path)
			continue
		}
		entries, err := d.root.fs.ReadDir(d.root.path)
		if err != nil {
			return Contents{}, fmt.Errorf("list log directory %s: %w", d.root.path, err)
		}
		holdsLogs := false
		for _, entry := range slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return entry.Type().IsRegular() }) {
			id, named := meta.ParsePartitionID(entry.Name()) // as the folder of set-aside logs is too
			if named && meta.CheckTopicName(id.Topic) == nil {
				contents.Partitions = append(contents.Partitions, id)
			}
			holdsLogs = holdsLogs || named || isMarked(entry.Name(), futureSuffix) || isMarked(entry.Name(), straySuffix)
		}
		if holdsLogs {
			contents.WithLogs = append(contents.WithLogs, d.root.path)
		}
	}
	slices.SortFunc(contents.Partitions, meta.PartitionID.Compare)
	contents.Partitions = slices.Compact(contents.Partitions)
	return contents, nil
}
