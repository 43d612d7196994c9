package record

import (
	"errors"
	"fmt"
)

// Codec is a kind of compression, numbered as in a batch's attributes.
type Codec int8

// Kafka's codecs.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

var codecNames = []string{None: "none", Gzip: "gzip", Snappy: "snappy", LZ4: "lz4", Zstd: "zstd"}

// decompressedBytesMax bounds the memory that one small batch can claim once it is stored.
const decompressedBytesMax = 256 << 20

var errTooLarge = errors.New("they are too large")

func (c Codec) String() string {
	if c < None || c > Zstd {
		return fmt.Sprintf("unknown codec %d", int8(c))
	}
	return codecNames[c]
}

const defaultLevel = 0

// compress appends the compressed form of plain to out.
func (c Codec) compress(out, plain []byte, level int) ([]byte, error) {
	switch c {
	case None:
		return append(out, plain...), nil
	case Gzip:
		return compressGzip(out, plain, level)
	case Snappy:
		return compressSnappy(out, plain), nil
	case LZ4:
		return compressLZ4(out, plain, level)
	case Zstd:
		return compressZstd(out, plain, level)
	}
	return nil, fmt.Errorf("cannot compress records with %v", c)
}

// decompress returns the plain form of compressed, in buffer's memory if it fits. The codec is not None.
func (c Codec) decompress(buffer, compressed []byte, limitBytes int) (plain []byte, err error) {
	switch c {
	case Gzip:
		plain, err = decompressGzip(buffer[:0], compressed, limitBytes)
	case Snappy:
		plain, err = decompressSnappy(buffer[:0], compressed, limitBytes)
	case LZ4:
		plain, err = decompressLZ4(buffer[:0], compressed, limitBytes)
	case Zstd:
		plain, err = decompressZstd(buffer[:0], compressed, limitBytes)
	default:
		return nil, fmt.Errorf("the records are compressed with %v", c)
	}
	if err != nil {
		return nil, fmt.Errorf("the records cannot be decompressed with %v: %w", c, err)
	}
	return plain, nil
}
