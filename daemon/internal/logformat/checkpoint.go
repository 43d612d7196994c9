package logformat

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"klamm/daemon/internal/meta"
)

// TableHeader begins one of Kafka's checkpoint files: a version, a count, and then one row a line.
func TableHeader(rows int) []byte { return fmt.Appendf(nil, "0\n%d\n", rows) }

func decodeTable(data []byte, columns int) ([][]string, error) {
	if len(data) == 0 { // Kafka creates the file empty.
		return nil, nil
	}
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	if len(lines) < 2 || strings.TrimSpace(lines[0]) != "0" {
		return nil, errors.New("it does not begin with version 0 and a count")
	}
	rows := make([][]string, len(lines)-2)
	if strings.TrimSpace(lines[1]) != strconv.Itoa(len(rows)) {
		return nil, fmt.Errorf("its count does not match its %d entries", len(rows))
	}
	for i := range rows {
		if rows[i] = strings.Fields(lines[i+2]); len(rows[i]) != columns {
			return nil, fmt.Errorf("line %d does not have %d fields", i+3, columns)
		}
	}
	return rows, nil
}

// AppendOffsetRow does without fmt, since one busy log has every row written again every few seconds.
func AppendOffsetRow(rows []byte, id meta.PartitionID, offset meta.Offset) []byte {
	rows = append(append(rows, id.Topic...), ' ')
	rows = append(strconv.AppendInt(rows, int64(id.Index), 10), ' ')
	return append(strconv.AppendInt(rows, int64(offset), 10), '\n')
}

// DecodeCheckpoint reads a file that has an offset for each log.
func DecodeCheckpoint(data []byte) (map[meta.PartitionID]meta.Offset, error) {
	rows, err := decodeTable(data, 3)
	offsets := make(map[meta.PartitionID]meta.Offset, len(rows))
	for _, row := range rows {
		id, ok := meta.ParsePartitionID(row[0] + "-" + row[1])
		offset, err := strconv.ParseInt(row[2], 10, 64)
		if !ok || err != nil {
			return nil, fmt.Errorf("%q is not a topic, a partition and an offset", row)
		}
		offsets[id] = max(meta.Offset(offset), 0)
	}
	return offsets, err
}

// EncodeCheckpoint writes what DecodeCheckpoint reads.
func EncodeCheckpoint(offsets map[meta.PartitionID]meta.Offset) []byte {
	data := TableHeader(len(offsets))
	for _, id := range slices.SortedFunc(maps.Keys(offsets), meta.PartitionID.Compare) {
		data = AppendOffsetRow(data, id, offsets[id])
	}
	return data
}

// Checkpointed is what a log directory remembers about one log.
type Checkpointed struct {
	CleanStop                                       bool
	RecoveryPoint, HighWatermark, Start, CleanedEnd meta.Offset
}
