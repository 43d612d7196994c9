package sandboxzk

import (
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"maps"
	"math"
	mathrand "math/rand/v2"
	"slices"
	"time"
)

// A client's session timeout is brought within these.
const (
	shortestSessionTimeout = 100 * time.Millisecond
	longestSessionTimeout  = 10 * time.Minute
)

// connect answers a connection's first frame, which opens a session or resumes one.
func (p *processor) connect(c *client, request *decoder) {
	_, seenZxid := request.int32(), request.int64() // The protocol's version has always been 0.
	timeout := min(max(request.milliseconds(), shortestSessionTimeout), longestSessionTimeout)
	id, password := request.int64(), request.buffer()
	knowsReadOnly := request.more()
	if request.failed {
		p.refuse(c, "its first message is not ZooKeeper's handshake")
		return
	}
	if seenZxid > p.tree.zxid {
		p.refuse(c, "it has seen later data than this store holds; restart the client if the store was replaced")
		return
	}

	switch s := p.tree.sessions[id]; {
	case id == 0:
		password = make([]byte, passwordSize)
		rand.Read(password)
		// Random, so that an id that a broker remembers from an earlier store matches nobody.
		id = 1 + mathrand.Int64N(math.MaxInt64)
		p.attach(c, id, password, timeout)
	case s != nil && subtle.ConstantTimeCompare(s.password, password) == 1:
		p.attach(c, id, password, timeout)
	default: // Zeros tell the client that its session has expired.
		id, password, timeout = 0, make([]byte, passwordSize), 0
		p.hangUp(c)
	}

	var reply encoder
	reply.int32(0)
	reply.milliseconds(timeout)
	reply.int64(id)
	reply.buffer(password)
	if knowsReadOnly {
		reply.bool(false)
	}
	p.hold(c).bytes.buffer(reply)
}

func (p *processor) attach(c *client, id int64, password []byte, timeout time.Duration) {
	if s := p.tree.sessions[id]; s == nil || s.timeout != timeout {
		tx := p.begin()
		tx.apply(change{kind: putSession, session: id, data: password, timeout: timeout})
		p.finish(tx)
	}
	s := p.tree.sessions[id]
	if s.client != nil {
		p.hangUp(s.client)
	}
	s.client, c.session, s.lastHeard = c, s, time.Now()
	p.expiry.Reset(0) // This session may be the next to expire.
}

// endSession removes a session and its ephemeral nodes in one transaction.
func (p *processor) endSession(s *session) {
	if s.client != nil {
		p.hangUp(s.client)
	}
	tx := p.begin()
	for _, nodePath := range slices.Sorted(maps.Keys(s.ephemerals)) {
		tx.apply(change{kind: deleteNode, path: nodePath})
	}
	tx.apply(change{kind: closeSession, session: s.id})
	p.finish(tx)
}

// expireSessions ends the sessions that were silent for too long, and sets the timer for the next.
func (p *processor) expireSessions(now time.Time) {
	next := longestSessionTimeout
	for _, s := range p.tree.sessions {
		if left := s.timeout - now.Sub(s.lastHeard); left > 0 {
			next = min(next, left)
			continue
		}
		p.log.Info("a session expired", "session", fmt.Sprintf("%#x", s.id), "timeout", s.timeout)
		p.endSession(s)
	}
	p.expiry.Reset(next)
}
