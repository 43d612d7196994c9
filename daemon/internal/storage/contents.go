package storage

import (
	"fmt"
	"io/fs"
	"slices"

	"klamm/daemon/internal/logformat"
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
			contents.Unreadable = append(contents.Unreadable, d.root.Path())
			continue
		}
		entries, err := d.root.FS.ReadDir(d.root.Path())
		if err != nil {
			return Contents{}, fmt.Errorf("list log directory %s: %w", d.root.Path(), err)
		}
		holdsLogs := false
		for _, entry := range slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return entry.Type().IsRegular() }) {
			id, named := meta.ParsePartitionID(entry.Name()) // as the folder of set-aside logs is too
			if named && meta.CheckTopicName(id.Topic) == nil {
				contents.Partitions = append(contents.Partitions, id)
			}
			holdsLogs = holdsLogs || named || logformat.IsMarked(entry.Name(), logformat.FutureSuffix) || logformat.IsMarked(entry.Name(), logformat.StraySuffix)
		}
		if holdsLogs {
			contents.WithLogs = append(contents.WithLogs, d.root.Path())
		}
	}
	slices.SortFunc(contents.Partitions, meta.PartitionID.Compare)
	contents.Partitions = slices.Compact(contents.Partitions)
	return contents, nil
}
