package admin

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/hashicorp/go-multierror"

	"klamm/daemon/textfile"
)

// ReadResetPlan reads what kafka-consumer-groups exports: lines of topic,partition,offset, or
// lines of group,topic,partition,offset.
func ReadResetPlan(r io.Reader) ([]NewOffset, error) {
	text, err := textfile.Read(r)
	if err != nil {
		return nil, err
	}
	reader := csv.NewReader(bytes.NewReader(text))
	reader.FieldsPerRecord, reader.TrimLeadingSpace = -1, true
	var plan []NewOffset
	var faults *multierror.Error
	lines := map[NewOffset]int{}
	for {
		fields, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, multierror.Append(faults, err)
		}
		if len(fields) == 1 && strings.TrimSpace(fields[0]) == "" {
			continue
		}
		line, _ := reader.FieldPos(0)
		entry, err := parseResetLine(fields)
		key := NewOffset{Group: entry.Group, Partition: entry.Partition}
		switch first, repeated := lines[key]; {
		case err != nil:
		case repeated:
			err = fmt.Errorf("%s is a duplicate of the entry on line %d; remove one", entry.Partition, first)
		case len(plan) > 0 && (plan[0].Group == "") != (entry.Group == ""):
			err = errors.New("name the group on every line, or on none")
		default:
			plan, lines[key] = append(plan, entry), line
		}
		if err != nil {
			faults = multierror.Append(faults, fmt.Errorf("line %d: %w", line, err))
		}
	}
	if faults == nil && len(plan) == 0 {
		return nil, errors.New("there are no offsets in it; write lines of topic,partition,offset")
	}
	return plan, faults.ErrorOrNil()
}

func parseResetLine(fields []string) (entry NewOffset, err error) {
	for i := range fields {
		fields[i] = strings.TrimSpace(fields[i])
	}
	if len(fields) == 4 && fields[0] != "" {
		entry.Group, fields = fields[0], fields[1:]
	}
	if len(fields) != 3 || fields[0] == "" {
		return entry, errors.New("write topic,partition,offset or group,topic,partition,offset")
	}
	index, err := strconv.ParseUint(fields[1], 10, 31)
	if err != nil {
		return entry, fmt.Errorf("the partition must be a number, not %q", fields[1])
	}
	entry.Topic, entry.Index = fields[0], int32(index)
	if entry.Offset, err = strconv.ParseInt(fields[2], 10, 64); err != nil {
		return entry, fmt.Errorf("the offset must be a number, not %q", fields[2])
	}
	return entry, nil
}
