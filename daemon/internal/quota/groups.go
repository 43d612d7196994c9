package quota

import (
	"sync"

	"klamm/daemon/internal/routine"
)

// generationSize bounds memory: of each kind, the usage of at most twice as many groups is remembered.
const generationSize = 20_000

// groupID is a hash, since a client may choose an id of 32 KiB. The seed is random, so nobody can aim for another's.
type groupID uint64

// usage is what the clients that share an allowance have drawn on it.
type usage struct {
	window window

	// Mutations have these instead.
	bucket *routine.TokenBucket
	rate   float64
}

// groups holds the usage of one kind. When it is full, it forgets the groups that have been silent since it was last full.
// One that is forgotten starts afresh, which it could also do by changing its client id.
type groups struct {
	mu              sync.Mutex // spans the use of what find returns
	recent, earlier map[groupID]*usage
}

func (g *groups) find(id groupID) *usage {
	if found := g.recent[id]; found != nil {
		return found
	}
	found := g.earlier[id]
	if found == nil {
		found = new(usage)
	}
	if g.recent == nil || len(g.recent) >= generationSize {
		g.recent, g.earlier = map[groupID]*usage{}, g.recent
	}
	g.recent[id] = found
	return found
}
