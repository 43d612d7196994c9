package record

import (
	"errors"
	"runtime"
	"sync"
)

// scratch is memory for batches that decompress to at most sizeBytes.
type scratch struct {
	sizeBytes int
	slots     chan struct{}
	buffers   sync.Pool
}

// However many connections send batches, the process holds one ordinary batch decompressed
// for each processor, and one larger one. More at once would be no faster.
var (
	ordinaryScratch = &scratch{
		sizeBytes: 8 << 20, slots: make(chan struct{}, runtime.GOMAXPROCS(0)),
		buffers: sync.Pool{New: func() any { return new([]byte) }},
	}
	// Growing to this size would leave as much again in garbage. A decoder needs a little more to find that it has passed it.
	largeScratch = &scratch{
		sizeBytes: admittedBytesMax, slots: make(chan struct{}, 1),
		buffers: sync.Pool{New: func() any { return new(make([]byte, 0, admittedBytesMax+1<<10)) }},
	}
)

// withDecompressed lends use, which must not wait for anything, the records of a compressed batch.
func (b Batch) withDecompressed(limitBytes int, use func(body []byte)) error {
	if err := ordinaryScratch.lend(b, 0, use); !errors.Is(err, errTooLarge) {
		return err
	}
	return largeScratch.lend(b, limitBytes, use)
}

// lend takes memory that is not kept for a batch that is too large for s but within limitBytes.
func (s *scratch) lend(b Batch, limitBytes int, use func(body []byte)) error {
	s.slots <- struct{}{}
	defer func() { <-s.slots }()
	buffer := s.buffers.Get().(*[]byte)
	defer s.buffers.Put(buffer)
	body, err := b.Codec().decompress(*buffer, b[HeaderSize:], s.sizeBytes)
	if err == nil {
		*buffer = body
	} else if errors.Is(err, errTooLarge) && limitBytes > s.sizeBytes {
		body, err = b.Codec().decompress(*buffer, b[HeaderSize:], limitBytes)
	}
	if err == nil {
		use(body)
	}
	return err
}
