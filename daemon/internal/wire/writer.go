package wire

import (
	"encoding/binary"
	"fmt"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/vfs"
)

const (
	// Below this size a copy costs less than the two extra system calls and packets of sendfile.
	sendfileBytesMin = 16 << 10
	// copyBytesMax bounds the memory that a slow reader can tie up in copied records.
	copyBytesMax = 64 << 10
	// Responses up to this size are part of a connection's fixed cost.
	unsentBytesFree = 1 << bufferShiftMin
)

// frameWriter writes whole responses. One goroutine uses it at a time.
type frameWriter struct {
	socket  net.Conn
	direct  *fileSender // nil where sendfile cannot be used
	splices []splice    // kept for its capacity

	outbox *outbox
	place  unsentResponse
}

func newFrameWriter(socket net.Conn, outbox *outbox, abort func(error)) frameWriter {
	return frameWriter{socket: socket, direct: newFileSender(socket), outbox: outbox, place: unsentResponse{abort: abort}}
}

func (w *frameWriter) writeResponse(h header, response kmsg.Response) error {
	frame := borrowBuffer(0)
	defer frame.release()
	frame.bytes = response.AppendTo(h.appendResponseHeader(frame.bytes))
	binary.BigEndian.PutUint32(frame.bytes, uint32(len(frame.bytes)-4))
	if len(frame.bytes) > unsentBytesFree {
		w.outbox.add(&w.place, cap(frame.bytes))
		defer w.outbox.remove(&w.place)
	}
	_, err := w.socket.Write(frame.bytes)
	return err
}

func (w *frameWriter) writeFetch(h header, response *FetchResponse) error {
	skeleton := borrowBuffer(0)
	defer skeleton.release()
	encoder := fetchEncoder{header: h, frame: skeleton.bytes, splices: w.splices[:0]}
	encoder.encode(response)
	skeleton.bytes, w.splices = encoder.frame, encoder.splices
	defer clear(w.splices) // or an idle connection would keep deleted segments alive

	size := len(skeleton.bytes) - 4
	for _, splice := range w.splices {
		size += splice.records.Length
	}
	binary.BigEndian.PutUint32(skeleton.bytes, uint32(size))

	if len(skeleton.bytes) > unsentBytesFree {
		w.outbox.add(&w.place, 2*cap(skeleton.bytes)) // it is copied on its way out
		defer w.outbox.remove(&w.place)
	}
	copyBytes := copyBytesMax
	if w.outbox.copiers.Add(1) > copiersMax {
		copyBytes = unsentBytesFree
	}
	defer w.outbox.copiers.Add(-1)

	unsent := borrowBuffer(0)
	defer unsent.release()
	position := 0
	for _, splice := range w.splices {
		unsent.bytes = append(unsent.bytes, skeleton.bytes[position:splice.at]...)
		position = splice.at
		if err := w.writeRecords(unsent, splice.records, copyBytes); err != nil {
			return fmt.Errorf("sending records: %w", err)
		}
	}
	unsent.bytes = append(unsent.bytes, skeleton.bytes[position:]...)
	return w.flush(unsent)
}

// writeRecords puts records after unsent, and may leave some of either in unsent.
func (w *frameWriter) writeRecords(unsent *buffer, records vfs.Range, copyBytes int) error {
	if w.direct != nil && records.Length >= min(sendfileBytesMin, copyBytes) {
		if sent, err := w.direct.send(unsent.bytes, records); sent || err != nil {
			unsent.bytes = unsent.bytes[:0]
			return err
		}
	}
	for records.Length > 0 {
		if len(unsent.bytes) >= copyBytes {
			if err := w.flush(unsent); err != nil {
				return err
			}
		}
		piece, start := records, len(unsent.bytes)
		piece.Length = min(records.Length, copyBytes-start)
		unsent.bytes = slices.Grow(unsent.bytes, piece.Length)[:start+piece.Length]
		if err := piece.ReadInto(unsent.bytes[start:]); err != nil {
			return err
		}
		records.Position += int64(piece.Length)
		records.Length -= piece.Length
	}
	return nil
}

func (w *frameWriter) flush(unsent *buffer) error {
	if len(unsent.bytes) == 0 {
		return nil
	}
	_, err := w.socket.Write(unsent.bytes)
	unsent.bytes = unsent.bytes[:0]
	return err
}
