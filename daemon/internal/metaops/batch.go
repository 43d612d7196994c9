package metaops

import (
	"context"
	"errors"

	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

const (
	batchWritesMax = 250
	batchBytesMax  = 256 << 10
)

// write is one topic's share of a request: operations that apply together or not at all.
type write struct {
	ops       []zkclient.Op
	sizeBytes int // of the data; the paths of a full batch fit in what batchBytesMax leaves free
	done      func(error)
}

// batch commits many writes in one Multi, because each Multi costs ZooKeeper a disk sync.
type batch struct {
	session   *zkstore.Session
	writes    []write
	sizeBytes int
}

func (b *batch) add(ctx context.Context, next write) {
	if len(b.writes) == batchWritesMax || b.sizeBytes+next.sizeBytes > batchBytesMax {
		b.flush(ctx)
	}
	b.writes = append(b.writes, next)
	b.sizeBytes += next.sizeBytes
}

func (b *batch) flush(ctx context.Context) {
	b.commit(ctx, b.writes)
	b.writes, b.sizeBytes = nil, 0
}

// commit halves a batch that lost a race until the writes at fault stand alone.
func (b *batch) commit(ctx context.Context, writes []write) {
	var ops []zkclient.Op
	for _, write := range writes {
		ops = append(ops, write.ops...)
	}
	err := b.session.Commit(ctx, ops...)
	if len(writes) > 1 && lostRace(err) {
		b.commit(ctx, writes[:len(writes)/2])
		b.commit(ctx, writes[len(writes)/2:])
		return
	}
	for _, write := range writes {
		write.done(err)
	}
}

// lostRace reports that nothing was written, because a znode was not as it had been read.
func lostRace(err error) bool {
	return errors.Is(err, zkclient.ErrExists) || errors.Is(err, zkclient.ErrBadVersion) || errors.Is(err, zkclient.ErrNoNode)
}
