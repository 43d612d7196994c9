package render

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"strconv"
	"strings"

	"klamm/daemon/logdir"
)

// Dump writes the entries of files as they are read: as Kafka's lines, or as one JSON document.
type Dump struct {
	SkipRecordMetadata bool

	page           Page
	json           bool
	file           string
	files, entries int
	batch          *logdir.Batch
}

// NewDump begins the output. Close ends it.
func NewDump(out io.Writer, format Format, terminal bool) *Dump {
	d := &Dump{page: Page{out: bufio.NewWriterSize(out, 64<<10), terminal: terminal}, json: format == JSON}
	if d.json {
		fmt.Fprint(d.page.out, `{"files":[`)
	}
	return d
}

// BeginFile precedes a file's entries, and EndFile follows them.
func (d *Dump) BeginFile(path string) {
	d.file, d.entries = path, 0
	if d.files++; d.json {
		if d.files > 1 {
			fmt.Fprint(d.page.out, ",")
		}
		fmt.Fprint(d.page.out, `{"file":`)
		d.value(path)
		fmt.Fprint(d.page.out, `,"entries":[`)
		return
	}
	d.page.Line("Dumping %s", path)
	if base, err := strconv.ParseInt(strings.TrimSuffix(filepath.Base(path), ".log"), 10, 64); err == nil {
		d.page.Line("Log starting offset: %d", base)
	}
}

// Say adds a line of Kafka's about the file, which JSON does without.
func (d *Dump) Say(predicate string) {
	if !d.json {
		d.page.Line("%s %s", d.file, predicate)
	}
}

// EndFile writes out what is buffered, so that warnings about the file come after it.
func (d *Dump) EndFile() error {
	if d.json {
		fmt.Fprint(d.page.out, "]}")
	}
	return errors.Join(d.page.err, d.page.out.Flush())
}

// Close ends the output.
func (d *Dump) Close() error {
	if d.json {
		d.page.Line("]}")
	}
	return d.page.out.Flush()
}

func (d *Dump) value(value any) {
	text, err := json.Marshal(value)
	d.page.err = errors.Join(d.page.err, err)
	fmt.Fprint(d.page.out, d.page.safe(string(text)))
}

// Entry writes one entry.
func (d *Dump) Entry(entry logdir.Entry) {
	page := &d.page
	switch d.entries++; {
	case d.json:
		if d.entries > 1 {
			page.Line(",")
		}
		d.value(entry)
	case entry.Batch != nil:
		d.batch = entry.Batch
		batchLine(page, entry.Batch)
	case entry.Record != nil:
		d.recordLine(entry.Record)
	case entry.Invalid != nil:
		d.invalidLine(entry.Invalid)
	case entry.Index != nil:
		page.Line("offset: %d position: %d", entry.Index.Offset, entry.Index.Position)
	case entry.Time != nil:
		page.Line("timestamp: %d offset: %d", entry.Time.Timestamp, entry.Time.Offset)
	case entry.Aborted != nil:
		e := entry.Aborted
		page.Line("version: %d producerId: %d firstOffset: %d lastOffset: %d lastStableOffset: %d",
			e.Version, e.ProducerID, e.FirstOffset, e.LastOffset, e.LastStableOffset)
	case entry.Producer != nil:
		producerLine(page, entry.Producer)
	}
}

func optionalLong(value int64) string {
	if value < 0 {
		return "OptionalLong.empty"
	}
	return fmt.Sprintf("OptionalLong[%d]", value)
}

func batchLine(page *Page, b *logdir.Batch) {
	if b.Magic < 2 {
		fmt.Fprintf(page.out, "offset: %d", b.LastOffset)
	} else {
		fmt.Fprintf(page.out, "baseOffset: %d lastOffset: %d count: %d baseSequence: %d lastSequence: %d producerId: %d producerEpoch: %d "+
			"partitionLeaderEpoch: %d isTransactional: %t isControl: %t deleteHorizonMs: %s",
			b.BaseOffset, b.LastOffset, b.Count, b.BaseSequence, b.LastSequence, b.ProducerID, b.ProducerEpoch,
			b.LeaderEpoch, b.Transactional, b.Control, optionalLong(b.DeleteHorizon))
	}
	page.Line(" position: %d %s: %d size: %d magic: %d compresscodec: %s crc: %d isvalid: %t",
		b.Position, b.TimestampType, b.MaxTimestamp, b.SizeBytes, b.Magic, b.Codec, b.CRC, b.Valid)
}

func sizeOrNull(data []byte) int {
	if data == nil {
		return -1
	}
	return len(data)
}

func (d *Dump) recordLine(r *logdir.Record) {
	page, prefix := &d.page, "| "
	if !d.SkipRecordMetadata {
		fmt.Fprintf(page.out, "| offset: %d %s: %d keySize: %d valueSize: %d", r.Offset, d.batch.TimestampType, r.Timestamp, sizeOrNull(r.Key), sizeOrNull(r.Value))
		if prefix = " "; d.batch.Magic >= 2 {
			fmt.Fprintf(page.out, " sequence: %d headerKeys: [%s]", r.Sequence, page.safe(join(r.Headers, ",", func(h logdir.Header) string { return h.Key })))
		}
		if r.Marker != nil {
			outcome := "ABORT"
			if r.Marker.Commit {
				outcome = "COMMIT"
			}
			fmt.Fprintf(page.out, " endTxnMarker: %s coordinatorEpoch: %d", outcome, r.Marker.CoordinatorEpoch)
		}
	}
	if r.KeyText != nil {
		fmt.Fprint(page.out, prefix, "key: ", page.safe(*r.KeyText))
	}
	if r.ValueText != nil {
		fmt.Fprint(page.out, " payload: ", page.safe(*r.ValueText))
	}
	fmt.Fprintln(page.out)
}

func (d *Dump) invalidLine(invalid *logdir.InvalidBytes) {
	switch name := filepath.Base(d.file); {
	case invalid.Reason != "":
		d.page.Line("Cannot show the %d bytes at position %d of %s: %s", invalid.SizeBytes, invalid.Position, name, invalid.Reason)
	case invalid.AtEnd:
		d.page.Line("Found %d invalid bytes at the end of %s", invalid.SizeBytes, name)
	default:
		d.page.Line("Found %d invalid bytes at position %d of %s", invalid.SizeBytes, invalid.Position, name)
	}
}

func producerLine(page *Page, p *logdir.Producer) {
	fmt.Fprintf(page.out, "producerId: %d producerEpoch: %d coordinatorEpoch: %d currentTxnFirstOffset: %s lastTimestamp: %d ",
		p.ProducerID, p.ProducerEpoch, p.CoordinatorEpoch, optionalLong(p.TransactionStart), p.Timestamp)
	if p.LastOffset >= 0 {
		fmt.Fprintf(page.out, "firstSequence: %d lastSequence: %d lastOffset: %d offsetDelta: %d timestamp: %d",
			(p.LastSequence-p.OffsetDelta)&math.MaxInt32, p.LastSequence, p.LastOffset, p.OffsetDelta, p.Timestamp)
	}
	fmt.Fprintln(page.out)
}
