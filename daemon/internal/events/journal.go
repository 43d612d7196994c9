package events

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"klamm/daemon/internal/vfs"
)

const (
	// filePrefix and the position of its first note name each file. Kafka ignores the files in a log directory.
	filePrefix = "klamm-events-"
	// filesPerJournal is into how many files the limits are divided, since only whole files are deleted.
	filesPerJournal = 16
)

// Limits bound a journal.
type Limits struct {
	Age       time.Duration
	SizeBytes int64
}

// Journal is a broker's copy of the history: files in one log directory, with a line for each note. Any number
// of goroutines may read it while one writes, since a line counts only once it has ended.
type Journal struct {
	FS  vfs.FS
	Dir string
}

// journalFile is one of a journal's files.
type journalFile struct {
	path  string
	first Position
}

// files lists the oldest first.
func (j Journal) files() (files []journalFile, _ error) {
	entries, err := j.FS.ReadDir(j.Dir)
	for _, entry := range entries {
		if name, ours := strings.CutPrefix(entry.Name(), filePrefix); ours && !entry.IsDir() {
			if first, ok := ParsePosition(name); ok {
				files = append(files, journalFile{filepath.Join(j.Dir, entry.Name()), first})
			}
		}
	}
	return files, err
}

// Exists reports whether the directory holds any part of a history.
func (j Journal) Exists() (bool, error) {
	files, err := j.files()
	return len(files) > 0, err
}

// read skips the lines that are damaged. The hole that they leave shows as a gap.
func (j Journal) read(file journalFile) (notes []Note, _ error) {
	data, err := vfs.ReadFile(j.FS, file.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil // It has just expired.
	}
	for line := range bytes.Lines(data) {
		fields := bytes.SplitN(line, []byte(" "), 3)
		if len(fields) < 3 || !bytes.HasSuffix(line, []byte("\n")) {
			continue
		}
		position, ok := ParsePosition(string(fields[0]))
		if millis, err := strconv.ParseInt(string(fields[1]), 10, 64); ok && err == nil {
			notes = append(notes, Note{position, time.UnixMilli(millis).UTC(), bytes.TrimSuffix(fields[2], []byte("\n"))})
		}
	}
	return notes, err
}

// Backward yields the notes from the newest.
func (j Journal) Backward() iter.Seq2[Note, error] {
	return func(yield func(Note, error) bool) {
		files, err := j.files()
		for i := len(files) - 1; i >= 0 && err == nil; i-- {
			var notes []Note
			notes, err = j.read(files[i])
			for _, note := range slices.Backward(notes) {
				if !yield(note, nil) {
					return
				}
			}
		}
		if err != nil {
			yield(Note{}, fmt.Errorf("reading the events in %s: %w", j.Dir, err))
		}
	}
}

// After returns the notes that follow a position, as far as the end of one file.
func (j Journal) After(position Position) ([]Note, error) {
	files, err := j.files()
	for i, file := range files {
		if i+1 < len(files) && files[i+1].first.Compare(position) <= 0 {
			continue
		}
		notes, err := j.read(file)
		if notes = slices.DeleteFunc(notes, func(note Note) bool { return note.Position.Compare(position) <= 0 }); len(notes) > 0 || err != nil {
			return notes, err
		}
	}
	return nil, err
}

// Writer appends to a journal. One goroutine uses it at a time.
type Writer struct {
	Journal
	End Position // of the last note

	path      string // of the file to append to; empty if the next note must begin one
	sizeBytes int64
	began     time.Time
}

// OpenWriter finds where a journal ends. It writes nothing.
func OpenWriter(journal Journal) (*Writer, error) {
	w := &Writer{Journal: journal}
	for note, err := range journal.Backward() {
		w.End = note.Position
		return w, err
	}
	return w, nil
}

// Append adds the notes that follow End. They are not synced: after a power cut ZooKeeper or another broker still has them.
// Each Writer begins a file of its own, and so does one whose write has failed, so nothing follows a torn line.
func (w *Writer) Append(notes []Note, limits Limits) error {
	for _, note := range notes {
		if note.Position.Compare(w.End) <= 0 {
			continue
		}
		if w.path == "" || w.sizeBytes >= limits.SizeBytes/filesPerJournal || note.Time.Sub(w.began) >= limits.Age/filesPerJournal {
			w.path, w.sizeBytes, w.began = filepath.Join(w.Dir, filePrefix+note.Position.String()), 0, note.Time
		}
		if err := w.write(lineOf(note)); err != nil {
			w.path = ""
			return fmt.Errorf("writing the events in %s: %w", w.Dir, err)
		}
		w.End = note.Position
	}
	return nil
}

func lineOf(note Note) []byte {
	var data bytes.Buffer
	if json.Compact(&data, note.Data) != nil { // Someone else wrote the znode. It must not break the line.
		data.Reset()
	}
	return fmt.Appendf(nil, "%v %d %s\n", note.Position, note.Time.UnixMilli(), &data)
}

func (w *Writer) write(line []byte) error {
	file, err := w.FS.OpenWritable(w.path)
	if err != nil {
		return err
	}
	if w.sizeBytes == 0 {
		err = file.Truncate(0) // of an earlier attempt at the same note
	}
	if err == nil {
		_, err = file.WriteAt(line, w.sizeBytes)
	}
	w.sizeBytes += int64(len(line))
	return errors.Join(err, file.Close())
}

// Expire deletes the files whose notes are all too old, and then the oldest until the rest fit.
func (w *Writer) Expire(now time.Time, limits Limits) error {
	files, err := w.files()
	sizeBytes := int64(0)
	for i, file := range slices.Backward(files) {
		info, err := w.FS.Stat(file.path)
		if err != nil {
			return err
		}
		if sizeBytes += info.Size(); sizeBytes > limits.SizeBytes && i < len(files)-1 {
			return w.remove(files[:i+1])
		}
	}
	for i, file := range files {
		notes, err := w.read(file)
		if err != nil || len(notes) > 0 && now.Sub(notes[len(notes)-1].Time) < limits.Age {
			return errors.Join(err, w.remove(files[:i]))
		}
	}
	return errors.Join(err, w.remove(files))
}

func (w *Writer) remove(files []journalFile) error {
	for _, file := range files {
		if err := w.FS.Remove(file.path); err != nil {
			return err
		}
		if file.path == w.path {
			w.path = ""
		}
	}
	return nil
}
