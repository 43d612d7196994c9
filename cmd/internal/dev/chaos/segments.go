package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// batchPrefixBytes is a batch's first offset and its length.
const batchPrefixBytes = 12

var errNoLog = errors.New("no disk has the log")

// folderOf finds a replica among a broker's disks.
func folderOf(disks []disk, id partitionID) (string, error) {
	var folders []string
	for _, d := range disks {
		folder := filepath.Join(d.logDir(), id.String())
		if _, err := os.Stat(folder); err == nil {
			folders = append(folders, folder)
		}
	}
	switch len(folders) {
	case 0:
		return "", errNoLog
	case 1:
		return folders[0], nil
	}
	return "", fmt.Errorf("the log is in both of %v", folders)
}

// segmentsIn returns a log's batches, whichever files they are in. It fails if a running broker replaces some meanwhile.
func segmentsIn(folder string) (batches []byte, err error) {
	list := func() ([]string, error) {
		files, err := os.ReadDir(folder)
		var names []string
		for _, file := range files {
			if strings.HasSuffix(file.Name(), ".swap") {
				err = fmt.Errorf("%s is being compacted", folder)
			} else if base, isLog := strings.CutSuffix(file.Name(), ".log"); isLog && strings.Trim(base, "0123456789") == "" {
				names = append(names, file.Name())
			}
		}
		return names, err
	}
	before, err := list()
	for _, name := range before {
		data, readErr := os.ReadFile(filepath.Join(folder, name))
		batches, err = append(batches, data...), errors.Join(err, readErr)
	}
	if after, listErr := list(); err == nil && (listErr != nil || !slices.Equal(before, after)) {
		err = errors.Join(fmt.Errorf("%s changed while it was read", folder), listErr)
	}
	return batches, err
}

// decode reads batches as a read_committed consumer would, but goes by the markers and not by any index. It returns
// the committed records, and those of transactions with no marker. An unfinished last batch is ignored.
func decode(id partitionID, batches []byte) (visible, open []entry, err error) {
	const codecBits, transactional, control, commitMarker = 0x07, 0x10, 0x20, 1
	pending := map[int64][]entry{} // by producer
	for len(batches) >= batchPrefixBytes {
		size := batchPrefixBytes + int(binary.BigEndian.Uint32(batches[8:]))
		if size > len(batches) {
			break
		}
		var batch kmsg.RecordBatch
		if err := batch.ReadFrom(batches[:size]); err != nil {
			return nil, nil, fmt.Errorf("a batch of %v: %w", id, err)
		}
		batches = batches[size:]
		records, err := recordsOf(&batch, kgo.CompressionCodecType(batch.Attributes&codecBits))
		if err != nil {
			return nil, nil, fmt.Errorf("the batch at %v: %w", place{id, batch.FirstOffset}, err)
		}
		for _, record := range records {
			e := entry{place{id, batch.FirstOffset + int64(record.OffsetDelta)}, parseValue(record.Value), string(record.Key)}
			switch {
			case batch.Attributes&control != 0:
				if len(record.Key) >= 4 && binary.BigEndian.Uint16(record.Key[2:]) == commitMarker {
					visible = append(visible, pending[batch.ProducerID]...)
				}
				delete(pending, batch.ProducerID)
			case batch.Attributes&transactional != 0:
				pending[batch.ProducerID] = append(pending[batch.ProducerID], e)
			default:
				visible = append(visible, e)
			}
		}
	}
	for _, entries := range pending {
		open = append(open, entries...)
	}
	slices.SortFunc(visible, func(a, b entry) int { return int(a.offset - b.offset) })
	return visible, open, nil
}

var decompressor = kgo.DefaultDecompressor()

func recordsOf(batch *kmsg.RecordBatch, codec kgo.CompressionCodecType) (records []kmsg.Record, err error) {
	if batch.NumRecords == 0 {
		return nil, nil
	}
	data, err := decompressor.Decompress(batch.Records, codec)
	for err == nil && len(records) < int(batch.NumRecords) {
		length, lengthBytes := binary.Varint(data)
		if lengthBytes <= 0 || length < 0 || length > int64(len(data)-lengthBytes) {
			return nil, errors.New("it has fewer records than it says")
		}
		var record kmsg.Record
		err = record.ReadFrom(data[:lengthBytes+int(length)])
		records, data = append(records, record), data[lengthBytes+int(length):]
	}
	return records, err
}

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
