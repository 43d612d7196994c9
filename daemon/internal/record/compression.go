package record

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Coders own large tables, so they are reused. Zstandard's keep pools of their own.
var (
	gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}
	gzipWriters [gzip.BestCompression + 1]sync.Pool // by level
	lz4Readers  = sync.Pool{New: func() any { return lz4.NewReader(nil) }}
	lz4Writers  = sync.Pool{New: func() any { return lz4.NewWriter(nil) }}

	zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(decompressedBytesMax))
	})
	// This one fills no more than the capacity that it is given.
	zstdCappedDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(decompressedBytesMax), zstd.WithDecodeAllCapLimit(true))
	})
	zstdEncoders = [...]func() (*zstd.Encoder, error){
		zstd.SpeedFastest: zstdEncoder(zstd.SpeedFastest), zstd.SpeedDefault: zstdEncoder(zstd.SpeedDefault),
		zstd.SpeedBetterCompression: zstdEncoder(zstd.SpeedBetterCompression), zstd.SpeedBestCompression: zstdEncoder(zstd.SpeedBestCompression),
	}
)

func zstdEncoder(level zstd.EncoderLevel) func() (*zstd.Encoder, error) {
	return sync.OnceValues(func() (*zstd.Encoder, error) {
		return zstd.NewWriter(nil, zstd.WithEncoderLevel(level), zstd.WithWindowSize(1<<20), zstd.WithEncoderCRC(false))
	})
}

// Kafka's default levels.
const (
	gzipLevelDefault = 6
	lz4LevelDefault  = 9
	zstdLevelDefault = 3
)

func compressGzip(out, plain []byte, level int) (_ []byte, err error) {
	if level < gzip.BestSpeed || level > gzip.BestCompression {
		level = gzipLevelDefault
	}
	writer, pooled := gzipWriters[level].Get().(*gzip.Writer)
	if !pooled {
		if writer, err = gzip.NewWriterLevel(nil, level); err != nil {
			return nil, err
		}
	}
	defer gzipWriters[level].Put(writer)
	sink := bytes.NewBuffer(out)
	writer.Reset(sink)
	return writeAll(writer, sink, plain)
}

func decompressGzip(out, compressed []byte, limitBytes int) ([]byte, error) {
	reader := gzipReaders.Get().(*gzip.Reader)
	defer gzipReaders.Put(reader)
	if err := reader.Reset(bytes.NewReader(compressed)); err != nil {
		return nil, err
	}
	return readAll(out, reader, limitBytes)
}

func compressLZ4(out, plain []byte, level int) ([]byte, error) {
	effort := lz4.Fast
	if level > lz4LevelDefault {
		effort = min(lz4.Level2<<(level-lz4LevelDefault-1), lz4.Level9)
	}
	writer, sink := lz4Writers.Get().(*lz4.Writer), bytes.NewBuffer(out)
	defer lz4Writers.Put(writer)
	writer.Reset(sink)
	if err := writer.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false), lz4.CompressionLevelOption(effort)); err != nil {
		return nil, err
	}
	return writeAll(writer, sink, plain)
}

const (
	lz4Magic                 = "\x04\x22\x4d\x18"
	lz4IndependentBlocksFlag = 1 << 5 // in the byte after the magic
)

func decompressLZ4(out, compressed []byte, limitBytes int) ([]byte, error) {
	// The library reads more kinds of frame than Java's consumer does, and one
	// batch that a consumer cannot read blocks it on that partition.
	flags, isFrame := bytes.CutPrefix(compressed, []byte(lz4Magic))
	if !isFrame || len(flags) == 0 || flags[0]&lz4IndependentBlocksFlag == 0 {
		return nil, errors.New("they are not a frame of independent blocks")
	}
	reader := lz4Readers.Get().(*lz4.Reader)
	defer lz4Readers.Put(reader)
	reader.Reset(bytes.NewReader(compressed))
	return readAll(out, reader, limitBytes)
}

func compressZstd(out, plain []byte, level int) ([]byte, error) {
	encoder, err := zstdEncoders[zstd.EncoderLevelFromZstd(cmp.Or(level, zstdLevelDefault))]()
	if err != nil {
		return nil, err
	}
	return encoder.EncodeAll(plain, out), nil
}

func decompressZstd(out, compressed []byte, limitBytes int) ([]byte, error) {
	open := zstdDecoder
	if limitBytes < decompressedBytesMax {
		open, out = zstdCappedDecoder, slices.Grow(out, limitBytes)[:0:limitBytes]
	}
	decoder, err := open()
	if err != nil {
		return nil, err
	}
	out, err = decoder.DecodeAll(compressed, out)
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		return nil, errTooLarge
	}
	return out, err
}

// Java's clients frame Snappy as the xerial library does: this header, then blocks that each
// follow their length. Other clients send one bare block.
const (
	xerialMagic      = "\x82SNAPPY\x00"
	xerialHeader     = xerialMagic + "\x00\x00\x00\x01" + "\x00\x00\x00\x01" // its version, and the oldest that can read it
	xerialBlockBytes = 32 << 10
	xerialLengthSize = 4
)

func compressSnappy(out, plain []byte) []byte {
	out = append(out, xerialHeader...)
	scratch := make([]byte, snappy.MaxEncodedLen(min(len(plain), xerialBlockBytes)))
	for chunk := range slices.Chunk(plain, xerialBlockBytes) {
		block := snappy.Encode(scratch, chunk)
		out = append(binary.BigEndian.AppendUint32(out, uint32(len(block))), block...)
	}
	return out
}

func decompressSnappy(out, compressed []byte, limitBytes int) ([]byte, error) {
	if len(compressed) < len(xerialHeader) || !bytes.HasPrefix(compressed, []byte(xerialMagic)) {
		return appendSnappyBlock(out, compressed, limitBytes)
	}
	for rest := compressed[len(xerialHeader):]; len(rest) > 0; {
		if len(rest) < xerialLengthSize || int64(binary.BigEndian.Uint32(rest)) > int64(len(rest)-xerialLengthSize) {
			return nil, io.ErrUnexpectedEOF
		}
		end := xerialLengthSize + int(binary.BigEndian.Uint32(rest))
		var err error
		if out, err = appendSnappyBlock(out, rest[xerialLengthSize:end], limitBytes); err != nil {
			return nil, err
		}
		rest = rest[end:]
	}
	return out, nil
}

// snappyRatioMax is above the best that Snappy can do, which is 64 bytes from 3.
const snappyRatioMax = 22

func appendSnappyBlock(out, block []byte, limitBytes int) ([]byte, error) {
	size, err := snappy.DecodedLen(block)
	switch {
	case err != nil:
		return nil, err
	case size/snappyRatioMax > len(block):
		return nil, snappy.ErrCorrupt
	case size > limitBytes-len(out):
		return nil, errTooLarge
	}
	start := len(out)
	out = slices.Grow(out, size)[:start+size]
	// Plain Decode would also accept S2's extensions, which no consumer reads.
	_, err = snappy.DecodeStrict(out[start:], block)
	return out, err
}

func writeAll(writer io.WriteCloser, sink *bytes.Buffer, plain []byte) ([]byte, error) {
	if _, err := writer.Write(plain); err != nil {
		return nil, err
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	return sink.Bytes(), nil
}

func readAll(out []byte, reader io.Reader, limitBytes int) ([]byte, error) {
	sink := bytes.NewBuffer(out)
	size, err := sink.ReadFrom(io.LimitReader(reader, int64(limitBytes)+1))
	if size > int64(limitBytes) {
		return nil, errTooLarge
	}
	return sink.Bytes(), err
}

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
