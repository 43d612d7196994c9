package wire

import (
	"errors"
	"sync"
	"sync/atomic"
)

const (
	unsentBytesMax = 64 << 20
	// copiersMax is how many responses at once may hold copyBytesMax of records. The others copy in smaller pieces.
	copiersMax = 256
)

var errSlowReader = errors.New("the client was the slowest to read its response when unsent responses ran out of memory")

// outbox bounds the memory of the responses that are being written, by giving up on the oldest.
type outbox struct {
	copiers atomic.Int32

	mu             sync.Mutex
	heldBytes      int
	oldest, newest *unsentResponse
}

// unsentResponse is a connection's place in the outbox.
type unsentResponse struct {
	abort        func(error)
	sizeBytes    int // zero while it is not in the outbox
	older, newer *unsentResponse
}

func (o *outbox) add(response *unsentResponse, sizeBytes int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	response.sizeBytes = min(sizeBytes, unsentBytesMax/4) // a huge one must have a chance too
	for o.heldBytes+response.sizeBytes > unsentBytesMax {
		o.oldest.abort(errSlowReader)
		o.unlink(o.oldest)
	}
	if response.older = o.newest; o.newest == nil {
		o.oldest = response
	} else {
		o.newest.newer = response
	}
	o.newest, o.heldBytes = response, o.heldBytes+response.sizeBytes
}

func (o *outbox) remove(response *unsentResponse) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if response.sizeBytes > 0 {
		o.unlink(response)
	}
}

func (o *outbox) unlink(response *unsentResponse) {
	if response.older == nil {
		o.oldest = response.newer
	} else {
		response.older.newer = response.newer
	}
	if response.newer == nil {
		o.newest = response.older
	} else {
		response.newer.older = response.older
	}
	o.heldBytes -= response.sizeBytes
	response.sizeBytes, response.older, response.newer = 0, nil, nil
}
