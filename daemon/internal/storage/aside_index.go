package storage

import (
	"slices"
	"sync"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
)

// keptLog is an Aside in one of the broker's directories.
type keptLog struct {
	logformat.Aside
	dir *logDir
}

// asideIndex lists what is set aside in the log directories.
type asideIndex struct {
	folderMutex sync.Mutex // spans the making and removing of folders that all partitions share

	mutex       sync.Mutex
	byPartition map[meta.PartitionID][]keptLog
}

func (x *asideIndex) add(kept keptLog) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	if x.byPartition == nil {
		x.byPartition = map[meta.PartitionID][]keptLog{}
	}
	x.byPartition[kept.Partition] = append(x.byPartition[kept.Partition], kept)
}

func (x *asideIndex) remove(kept keptLog) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	rest := slices.DeleteFunc(x.byPartition[kept.Partition], func(k keptLog) bool { return k.Path == kept.Path })
	if len(rest) == 0 {
		delete(x.byPartition, kept.Partition)
	} else {
		x.byPartition[kept.Partition] = rest
	}
}

func (x *asideIndex) of(id meta.PartitionID) []keptLog {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	return slices.Clone(x.byPartition[id])
}

func (x *asideIndex) online() (all []keptLog) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	for _, kept := range x.byPartition {
		all = append(all, kept...)
	}
	return slices.DeleteFunc(all, func(k keptLog) bool { return k.dir.err() != nil })
}

// Asides lists what is set aside in the directories that are online, in order of partition. It does no I/O.
func (s *Store) Asides() (asides []logformat.Aside) {
	for _, kept := range s.asides.online() {
		asides = append(asides, kept.Aside)
	}
	slices.SortFunc(asides, logformat.Aside.Compare)
	return asides
}

// forgetRemovedAsides notices the folders that an operator has removed.
func (s *Store) forgetRemovedAsides() {
	for _, kept := range s.asides.online() {
		if kept.dir.lacks(kept.Path) {
			s.asides.remove(kept)
		}
	}
}

// loadAsides fills the index, and clears away what a crash left half made or half deleted.
func (d *logDir) loadAsides() error {
	kept, leftovers, err := logformat.ReadAsides(d.root.FS, d.root.Path())
	for _, aside := range kept {
		d.store.asides.add(keptLog{aside, d})
	}
	for _, path := range leftovers {
		if err := d.removeAsideFolder(path); err != nil {
			d.store.logger.Warn("could not remove an unfinished folder; the next start will try again", "folder", path, "error", err)
		}
	}
	return err
}
