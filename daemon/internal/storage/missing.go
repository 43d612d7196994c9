package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/vfs"
)

// missingName lists the files that vanished from a log while it was served. A start takes a gap between segments for
// compaction's work, and a segment with no .txnindex for one with no aborts, so without the list the log would pass for whole.
const (
	missingName    = "klamm-missing.properties"
	missingHeading = "version=1\nfiles="
)

// recordMissingFiles writes the list, if any such file is gone while its folder is not.
func (l *Log) recordMissingFiles() error {
	if l.dir.lacks(l.folder.Path()) {
		return nil
	}
	var names []string
	for _, s := range l.segmentsFrom(0) {
		if s.sizeBytes.Load() > 0 && l.dir.lacks(s.data.Path()) {
			names = append(names, logformat.FileName(s.Base, logformat.LogSuffix))
		} else if s.aborted.hasStored() && l.dir.lacks(s.aborted.Path()) {
			names = append(names, logformat.FileName(s.Base, logformat.AbortedIndexSuffix))
		}
	}
	if len(names) == 0 {
		return nil
	}
	return vfs.ReplaceFile(l.folder.FS, l.folder.Join(missingName), []byte(missingHeading+strings.Join(names, ",")+"\n"))
}

// checkMissingFiles refuses to load a log that has a hole. One that lost only its oldest or its newest
// segments is merely shorter, as after retention or a crash.
func (l *Log) checkMissingFiles(segments []*segment) error {
	data, err := l.folder.Read(missingName)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	path := l.folder.Join(missingName)
	list, known := strings.CutPrefix(string(data), missingHeading)
	if !known {
		return fmt.Errorf("%s says that files are missing, in a form that this version cannot read; delete it to serve the log as it is", path)
	}
	for name := range strings.SplitSeq(strings.TrimSpace(list), ",") {
		base, suffix, _ := logformat.ParseFileName(name)
		at := slices.IndexFunc(segments, func(s *segment) bool { return s.Base >= base })
		switch present := at >= 0 && segments[at].Base == base; {
		case suffix == logformat.AbortedIndexSuffix && present && !segments[at].aborted.exists:
			return fmt.Errorf("%s is missing, so aborted records would read as committed; put it back, or delete %s to accept that",
				l.folder.Join(name), path)
		case suffix == logformat.LogSuffix && !present && at > 0:
			return fmt.Errorf("%s is missing from the middle of the log; put it back, or delete %s to serve the log without its records",
				l.folder.Join(name), path)
		}
	}
	return l.folder.Remove(missingName)
}
