package sandboxzk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"time"
)

// The store's file is a header and then blocks: first a snapshot, then one block for each sync.
// docs/sandbox.md describes it. Every later release must read what this one writes.
const (
	fileMagic       = "KLAMM-ZK"
	formatVersion   = 1
	fileHeaderSize  = len(fileMagic) + 4
	blockHeaderSize = 16
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// appendBlock frames a payload that is to lie at position in the file.
func appendBlock(out encoder, position int, payload []byte) encoder {
	start := len(out)
	out.int64(int64(len(payload)))
	out.int32(int32(crc32.Checksum(payload, castagnoli)))
	out.int32(int32(headerChecksum(out[start:], position)))
	return append(out, payload...)
}

// headerChecksum starts from the position, so that a block's image inside a znode is not taken for a block.
func headerChecksum(fields []byte, position int) uint32 {
	return crc32.Update(uint32(position), castagnoli, fields)
}

// blockAt returns the payload of the block at position, if a whole and sound one lies there.
func blockAt(file []byte, position int) (payload []byte, ok bool) {
	if len(file)-position < blockHeaderSize {
		return nil, false
	}
	header, rest := file[position:][:blockHeaderSize], file[position+blockHeaderSize:]
	size := binary.BigEndian.Uint64(header)
	if size > uint64(len(rest)) || headerChecksum(header[:12], position) != binary.BigEndian.Uint32(header[12:]) {
		return nil, false
	}
	return rest[:size], crc32.Checksum(rest[:size], castagnoli) == binary.BigEndian.Uint32(header[8:])
}

// encodeFile returns a file that holds a snapshot of the tree.
func encodeFile(t *tree) []byte {
	var snapshot encoder
	snapshot.int64(t.zxid)
	snapshot.count(len(t.sessions))
	for _, s := range t.sessions {
		snapshot.int64(s.id)
		snapshot.buffer(s.password)
		snapshot.milliseconds(s.timeout)
	}
	for _, nodePath := range slices.Sorted(maps.Keys(t.nodes)) { // Parents sort first.
		snapshot.string(nodePath)
		snapshot.node(t.nodes[nodePath])
	}
	file := encoder(fileMagic)
	file.int32(formatVersion)
	return appendBlock(file, len(file), snapshot)
}

// errDamaged starts every complaint about the file's contents.
var errDamaged = errors.New("it is damaged")

// decodeFile rebuilds the tree. It also returns what remains of a last write that was cut short.
func decodeFile(file []byte) (t *tree, tornTail []byte, err error) {
	header := decoder{rest: file}
	magic, version := string(header.take(len(fileMagic))), header.int32()
	if header.failed || magic != fileMagic {
		return nil, nil, fmt.Errorf("%w: it does not start with %q and a version", errDamaged, fileMagic)
	}
	if version != formatVersion {
		return nil, nil, fmt.Errorf("it has format version %d, but this release reads version %d; use the release that wrote it", version, formatVersion)
	}
	t = emptyTree()
	payload, ok := blockAt(file, fileHeaderSize)
	if !ok || !t.restore(&decoder{rest: payload}) {
		return nil, nil, fmt.Errorf("%w: its snapshot is unreadable", errDamaged)
	}
	position := fileHeaderSize
	for {
		position += blockHeaderSize + len(payload)
		if payload, ok = blockAt(file, position); !ok {
			break
		}
		if !t.replay(&decoder{rest: payload}) {
			return nil, nil, fmt.Errorf("%w: the block at byte %d does not follow from those before it", errDamaged, position)
		}
	}
	// A block is written only once the one before it is synced. So a crash can spoil only the last.
	for later := position + 1; later < len(file); later++ {
		if _, ok := blockAt(file, later); ok {
			return nil, nil, fmt.Errorf("%w: the block at byte %d fails its checksum", errDamaged, position)
		}
	}
	return t, file[position:], nil
}

func (t *tree) restore(d *decoder) bool {
	t.zxid = d.int64()
	for _, s := range decodeList(d, (*decoder).session) {
		t.sessions[s.id] = s
	}
	for d.more() {
		nodePath, n := d.string(), d.node()
		if !validPath(nodePath) || !t.canLink(nodePath, n.owner) {
			return false
		}
		t.link(nodePath, n)
	}
	return !d.failed && t.nodes["/"] != nil
}

func (t *tree) replay(d *decoder) bool {
	for d.more() {
		at := d.stamp()
		tx := t.begin(at.unixMilli)
		for _, c := range decodeList(d, (*decoder).change) {
			if at != tx.stamp || !t.fits(c) {
				return false
			}
			tx.apply(c)
		}
		t.zxid = tx.stamp.zxid
	}
	return !d.failed
}

func (e *encoder) transaction(tx *transaction) {
	e.stamp(tx.stamp)
	e.count(len(tx.changes))
	for _, c := range tx.changes {
		e.int32(int32(c.kind))
		e.string(c.path)
		e.buffer(c.data)
		e.acl(c.acl)
		e.int64(c.session)
		e.milliseconds(c.timeout)
	}
}

func (d *decoder) change() change {
	return change{
		kind: changeKind(d.int32()), path: d.string(), data: d.buffer(), acl: d.acl(),
		session: d.int64(), timeout: d.milliseconds(),
	}
}

func (d *decoder) session() *session {
	return &session{id: d.int64(), password: d.buffer(), timeout: d.milliseconds()}
}

func (e *encoder) node(n *node) {
	e.buffer(n.data)
	e.acl(n.acl)
	e.int64(n.owner)
	e.stamp(n.created)
	e.stamp(n.modified)
	e.int64(n.childrenZxid)
	e.int32(n.version)
	e.int32(n.aclVersion)
	e.int32(n.childrenCreated)
}

func (d *decoder) node() *node {
	return &node{
		data: d.buffer(), acl: d.acl(), owner: d.int64(), created: d.stamp(), modified: d.stamp(),
		childrenZxid: d.int64(), version: d.int32(), aclVersion: d.int32(), childrenCreated: d.int32(),
	}
}

func (e *encoder) stamp(at stamp) {
	e.int64(at.zxid)
	e.int64(at.unixMilli)
}

func (d *decoder) stamp() stamp { return stamp{zxid: d.int64(), unixMilli: d.int64()} }

func (e *encoder) milliseconds(duration time.Duration) { e.int32(int32(duration.Milliseconds())) }
func (d *decoder) milliseconds() time.Duration         { return time.Duration(d.int32()) * time.Millisecond }
