package wire

import (
	"math/bits"
	"sync"
)

// Buffers are pooled in powers of two, so a busy broker makes no garbage of its records.
const (
	bufferShiftMin = 12
	bufferShiftMax = 24
)

var bufferPools [bufferShiftMax + 1]sync.Pool

type buffer struct{ bytes []byte }

func bufferShift(size int) int { return max(bits.Len(uint(max(size, 1)-1)), bufferShiftMin) }

// borrowBuffer returns size bytes of unspecified content.
func borrowBuffer(size int) *buffer {
	shift := bufferShift(size)
	if shift > bufferShiftMax {
		return &buffer{make([]byte, size)}
	}
	if pooled, ok := bufferPools[shift].Get().(*buffer); ok {
		pooled.bytes = pooled.bytes[:size]
		return pooled
	}
	return &buffer{make([]byte, size, 1<<shift)}
}

// release accepts a buffer that has grown since it was borrowed, and nil.
func (b *buffer) release() {
	if b == nil {
		return
	}
	if shift := bits.Len(uint(cap(b.bytes))) - 1; shift <= bufferShiftMax {
		bufferPools[shift].Put(b)
	}
}
