package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"klamm/daemon/internal/vfs"
)

// missingName lists the segments that vanished from a log while it was served. A start takes a gap between
// segments for compaction's work, so without the list a restart would have the log pass for complete.
const (
	missingName    = "klamm-missing.properties"
	missingHeading = "version=1\nsegments="
)

// recordMissingSegments writes the list, if any segment is gone while its folder is not.
func (l *Log) recordMissingSegments() error {
	if l.dir.lacks(l.folder.join("")) {
		return nil
	}
	var names []string
	for _, s := range l.segmentsFrom(0) {
		if _, err := l.folder.fs.Stat(s.data.path()); errors.Is(err, fs.ErrNotExist) && s.sizeBytes.Load() > 0 {
			names = append(names, fileName(s.base, logSuffix))
		}
	}
	if len(names) == 0 {
		return nil
	}
	return vfs.ReplaceFile(l.folder.fs, l.folder.join(missingName), []byte(missingHeading+strings.Join(names, ",")+"\n"))
}

// checkMissingSegments refuses to load a log that has a hole. One that lost only its oldest or its newest
// segments is merely shorter, as after retention or a crash.
func (l *Log) checkMissingSegments(segments []*segment) error {
	data, err := l.folder.read(missingName)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	path := l.folder.join(missingName)
	list, known := strings.CutPrefix(string(data), missingHeading)
	if !known {
		return fmt.Errorf("%s says that segments are missing, in a form that this version cannot read; delete it to serve the log as it is", path)
	}
	for name := range strings.SplitSeq(strings.TrimSpace(list), ",") {
		base, _, _ := parseFileName(name)
		at := slices.IndexFunc(segments, func(s *segment) bool { return s.base >= base })
		if at > 0 && segments[at].base != base {
			return fmt.Errorf("%s is missing from the middle of the log; put it back, or delete %s to serve the log without its records",
				l.folder.join(name), path)
		}
	}
	return l.folder.remove(missingName)
}
