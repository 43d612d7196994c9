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
	reader.Comma, reader.FieldsPerRecord = separatorOf(text), -1
	reader.TrimLeadingSpace = reader.Comma != '\t' // or it would swallow empty cells
	var plan []NewOffset
	var faults *multierror.Error
	lines, offsets := map[NewOffset]int{}, map[NewOffset]int64{}
	for {
		fields, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, multierror.Append(faults, err)
		}
		line, _ := reader.FieldPos(0)
		if content := strings.TrimSpace(strings.Join(fields, "")); content == "" || line == 1 && content == "sep=" {
			continue
		}
		entry, err := parseResetLine(fields)
		key := NewOffset{Group: entry.Group, Partition: entry.Partition}
		switch first, repeated := lines[key]; {
		case err != nil, repeated && offsets[key] == entry.Offset:
		case repeated:
			err = fmt.Errorf("%s is a duplicate of the entry on line %d; remove one", entry.Partition, first)
		case len(plan) > 0 && (plan[0].Group == "") != (entry.Group == ""):
			err = errors.New("name the group on every line, or on none")
		default:
			plan, lines[key], offsets[key] = append(plan, entry), line, entry.Offset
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

// separatorOf is what precedes the last offset, as spreadsheets save with semicolons or tabs too. A group's name may hold any of them.
func separatorOf(text []byte) rune {
	before := bytes.TrimRight(bytes.TrimRight(text, ",;\t \n\""), "0123456789")
	before = bytes.TrimRight(before, `-" `)
	if bytes.HasSuffix(before, []byte(";")) {
		return ';'
	}
	if bytes.HasSuffix(before, []byte("\t")) && !bytes.HasSuffix(bytes.TrimRight(before, "\t "), []byte(",")) {
		return '\t'
	}
	return ','
}

func parseResetLine(fields []string) (entry NewOffset, err error) {
	for i := range fields {
		fields[i] = strings.TrimSpace(fields[i])
	}
	// Spreadsheets pad their rows. An empty fourth cell is left alone, as it may be a missing offset.
	for len(fields) > 4 && fields[len(fields)-1] == "" {
		fields = fields[:len(fields)-1]
	}
	if len(fields) == 4 && fields[0] != "" {
		entry.Group, fields = fields[0], fields[1:]
	}
	if len(fields) != 3 || fields[0] == "" {
		return entry, fmt.Errorf("%.60q is not topic,partition,offset or group,topic,partition,offset; remove any title or total", strings.Join(fields, ","))
	}
	index, err := strconv.ParseUint(fields[1], 10, 31)
	if err != nil {
		return entry, fmt.Errorf("the partition must be a number in plain digits, not %q", fields[1])
	}
	entry.Topic, entry.Index = fields[0], int32(index)
	if entry.Offset, err = strconv.ParseInt(fields[2], 10, 64); err != nil {
		return entry, fmt.Errorf("the offset must be a number in plain digits, not %q", fields[2])
	}
	return entry, nil
}
