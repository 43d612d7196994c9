package main

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
)

// replicaFolder matches the folder of a log, also one that is being deleted, copied from another disk, or a stray.
var replicaFolder = regexp.MustCompile(`^([a-z_][a-z0-9_-]*-\d+)(\.[^.]+-(delete|future|stray))?$`)

// keptForOperator matches what was set aside because no other replica may have it. A move does not make that garbage.
var keptForOperator = regexp.MustCompile(`^klamm\+aside-0/[^/]*-(damaged|truncated)/`)

// checkGarbage finds in a log directory, at any depth, the replicas of partitions that are not assigned to its broker.
// Those are of deleted topics and finished moves.
func checkGarbage(logDir fs.FS, name string, assigned []string) (found violations, err error) {
	err = fs.WalkDir(logDir, ".", func(folder string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		match := replicaFolder.FindStringSubmatch(entry.Name())
		if match == nil {
			return nil
		}
		switch partition := match[1]; {
		case slices.Contains(assigned, partition):
		case isScratch(partition):
			found.add("garbage: %s is of a deleted topic", path.Join(name, folder))
		case !keptForOperator.MatchString(folder):
			found.add("garbage: %s is of a replica that has moved away", path.Join(name, folder))
		}
		return fs.SkipDir
	})
	return found, err
}
