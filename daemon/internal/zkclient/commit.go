package zkclient

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"

	"klamm/daemon/internal/meta"

	"github.com/go-zookeeper/zk"
)

const (
	// AnyVersion makes a write unconditional.
	AnyVersion int32 = -1

	// requestBytesMax stays under ZooKeeper's default jute.maxbuffer. A larger
	// request would cost every caller its connection.
	requestBytesMax = 1_000_000
	// opOverheadBytes covers an operation's header, lengths, flags and ACL.
	opOverheadBytes = 80
)

var openACL = zk.WorldACL(zk.PermAll)

type opKind int8

const (
	opCheck opKind = iota
	opCreate
	opSet
	opDelete
)

// Op is one step of a commit.
type Op struct {
	kind    opKind
	path    string
	data    []byte
	version int32
	flags   int32
}

// Create makes a znode, whose parent must exist.
func Create(path string, data []byte) Op { return Op{kind: opCreate, path: path, data: data} }

// CreateSequential makes a znode named by prefix and a rising number. After a lost connection there may be two.
func CreateSequential(prefix string, data []byte) Op {
	return Op{kind: opCreate, path: prefix, data: data, flags: zk.FlagSequence}
}

// CreateEphemeral makes a znode that goes with the session.
func CreateEphemeral(path string, data []byte) Op {
	return Op{kind: opCreate, path: path, data: data, flags: zk.FlagEphemeral}
}

// Set replaces the data of a znode at that version, and so raises the version by one.
func Set(path string, data []byte, version int32) Op {
	return Op{kind: opSet, path: path, data: data, version: version}
}

// Delete removes a childless znode at that version.
func Delete(path string, version int32) Op { return Op{kind: opDelete, path: path, version: version} }

// Check requires a znode to be at that version. A znode that was deleted and
// created again counts from zero, so this alone does not tell the two apart.
func Check(path string, version int32) Op { return Op{kind: opCheck, path: path, version: version} }

// Replace writes data in place of what was read at path, whether or not there was a znode.
func Replace(path string, read Node, data []byte) Op {
	if read.Exists {
		return Set(path, data, read.Version)
	}
	return Create(path, data)
}

// SizeBytes is how much of a request the operations take.
func (s *Session) SizeBytes(ops []Op) int {
	total := 0
	for _, op := range ops {
		total += opOverheadBytes + len(s.chroot) + len(op.path) + len(op.data)
	}
	return total
}

func (s *Session) request(op Op) any {
	path := s.absolute(op.path)
	switch op.kind {
	case opCreate:
		return &zk.CreateRequest{Path: path, Data: op.data, Acl: s.aclFor(op.path), Flags: op.flags}
	case opSet:
		return &zk.SetDataRequest{Path: path, Data: op.data, Version: op.version}
	case opDelete:
		return &zk.DeleteRequest{Path: path, Version: op.version}
	default:
		return &zk.CheckVersionRequest{Path: path, Version: op.version}
	}
}

// Commit applies all of the operations or none. If the answer is lost, it
// reads the znodes back, and sends the operations again unless they show.
func (s *Session) Commit(ctx context.Context, ops ...Op) error {
	if len(ops) == 0 {
		return nil
	}
	if err := s.checkSize(ops); err != nil {
		return err
	}
	newestRead := s.newestRead.Load()
	for {
		if err := s.CommitOnce(ctx, ops); !errors.Is(err, ErrConnectionLost) {
			return err
		}
		if applied, err := s.wasApplied(ctx, ops, newestRead); applied || err != nil {
			return err
		}
	}
}

func (s *Session) checkSize(ops []Op) error {
	if s.SizeBytes(ops) <= requestBytesMax {
		return nil
	}
	largest := slices.MaxFunc(ops, func(a, b Op) int { return len(a.data) - len(b.data) })
	return &PathError{Path: largest.path, Err: ErrTooLarge}
}

// CommitOnce is Commit without the reading back: if the answer is lost, it returns ErrConnectionLost.
func (s *Session) CommitOnce(ctx context.Context, ops []Op) error {
	requests := meta.Map(ops, s.request)
	answers, err := attempt(ctx, s, func() ([]zk.MultiResponse, error) { return s.conn.Multi(requests...) })
	if err == nil || errors.Is(err, ErrConnectionLost) {
		return err
	}
	// Operations before the one at fault report success, and those after it a meaningless error.
	culprit := slices.IndexFunc(answers, func(answer zk.MultiResponse) bool { return answer.Error != nil })
	return errorAt(ops[max(culprit, 0)].path, err)
}

// wasApplied finds out what became of a commit whose answer was lost.
func (s *Session) wasApplied(ctx context.Context, ops []Op, newestRead int64) (bool, error) {
	lastWrites := map[string]Op{} // by path
	for _, op := range ops {
		switch {
		case op.kind == opCheck || op.flags == zk.FlagSequence:
		case op.kind == opSet && op.version == AnyVersion:
			delete(lastWrites, op.path) // it leaves no telling trace, and does no harm if repeated
		default:
			lastWrites[op.path] = op
		}
	}
	if err := s.Sync(ctx); err != nil {
		return false, err
	}
	paths := slices.Sorted(maps.Keys(lastWrites))
	nodes, err := s.GetMany(ctx, paths)
	if err != nil {
		return false, err
	}
	var doubt error
	for i, path := range paths {
		switch lastWrites[path].evidence(nodes[i], s.id, newestRead) {
		case notApplied:
			return false, nil
		case overwritten:
			doubt = &PathError{Path: path, Err: ErrOutcomeUnknown}
		case applied:
		}
	}
	return doubt == nil && len(paths) > 0, doubt
}

type evidence int8

const (
	notApplied evidence = iota
	applied
	overwritten
)

// evidence is what a znode says about a write to it.
func (op Op) evidence(node Node, session, newestRead int64) evidence {
	versionAfter := int32(0)
	if op.kind == opSet {
		versionAfter = op.version + 1
	}
	switch {
	case op.kind == opDelete && op.version != AnyVersion && node.Created > newestRead:
		return overwritten // not the znode that the caller saw, though its version may match
	case op.kind == opDelete:
		return appliedIf(!node.Exists)
	case !node.Exists:
		return notApplied
	case op.flags == zk.FlagEphemeral:
		return appliedIf(node.Owner == session)
	case node.Version > versionAfter:
		return overwritten
	default:
		return appliedIf(node.Version == versionAfter && bytes.Equal(node.Data, op.data))
	}
}

func appliedIf(shows bool) evidence {
	if shows {
		return applied
	}
	return notApplied
}
