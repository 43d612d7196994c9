package sandboxzk

import (
	"path"
	"slices"
	"time"
)

// changeKind is stored in the file: never renumber it.
type changeKind int32

const (
	createNode   changeKind = 1
	deleteNode   changeKind = 2
	setData      changeKind = 3
	setACL       changeKind = 4
	putSession   changeKind = 5 // opens a session, or gives it a new timeout
	closeSession changeKind = 6
)

// change is one step of a transaction, with every choice already made, so that replay repeats it exactly.
type change struct {
	kind    changeKind
	path    string
	data    []byte // a node's data, or a session's password
	acl     []grant
	session int64 // the session itself, or a node's owner
	timeout time.Duration
}

// transaction applies changes to the tree at once, so that each step of a Multi sees those
// before it, and remembers how to take them back. Replay goes through the same code.
type transaction struct {
	tree    *tree
	stamp   stamp
	changes []change
	events  []event
	undo    []func()
}

func (t *tree) begin(unixMilli int64) *transaction {
	return &transaction{tree: t, stamp: stamp{zxid: t.zxid + 1, unixMilli: unixMilli}}
}

// apply makes a change that fits the tree.
func (tx *transaction) apply(c change) {
	t := tx.tree
	tx.changes = append(tx.changes, c)
	switch c.kind {
	case createNode:
		parent := tx.edit(path.Dir(c.path))
		parent.childrenCreated++
		parent.childrenZxid = tx.stamp.zxid
		t.link(c.path, &node{
			data: c.data, acl: c.acl, owner: c.session,
			created: tx.stamp, modified: tx.stamp, childrenZxid: tx.stamp.zxid,
		})
		tx.announce(eventCreated, c.path)
		tx.announce(eventChildrenChanged, path.Dir(c.path))
		tx.undo = append(tx.undo, func() { t.unlink(c.path) })
	case deleteNode:
		deleted := t.nodes[c.path]
		tx.edit(path.Dir(c.path)).childrenZxid = tx.stamp.zxid
		tx.announce(eventDeleted, c.path)
		tx.announce(eventChildrenChanged, path.Dir(c.path))
		t.unlink(c.path)
		tx.undo = append(tx.undo, func() { t.link(c.path, deleted) })
	case setData:
		n := tx.edit(c.path)
		n.data, n.modified = c.data, tx.stamp
		n.version++
		tx.announce(eventDataChanged, c.path)
	case setACL:
		n := tx.edit(c.path)
		n.acl = c.acl
		n.aclVersion++
	case putSession: // No Multi changes a session, so these two need no undo.
		if t.sessions[c.session] == nil {
			t.sessions[c.session] = &session{id: c.session, password: c.data}
		}
		t.sessions[c.session].timeout = c.timeout
	case closeSession:
		delete(t.sessions, c.session)
	}
}

func (tx *transaction) announce(kind eventKind, nodePath string) {
	tx.events = append(tx.events, event{kind: kind, path: nodePath, acl: tx.tree.nodes[nodePath].acl})
}

// edit returns a node whose fields a rollback will restore.
func (tx *transaction) edit(nodePath string) *node {
	n := tx.tree.nodes[nodePath]
	before := *n
	tx.undo = append(tx.undo, func() { *n = before })
	return n
}

func (tx *transaction) rollBack() {
	for _, undo := range slices.Backward(tx.undo) {
		undo()
	}
}

// fits reports whether a change read from the file can be applied.
func (t *tree) fits(c change) bool {
	n, s := t.nodes[c.path], t.sessions[c.session]
	switch c.kind {
	case createNode:
		return validPath(c.path) && t.canLink(c.path, c.session)
	case deleteNode:
		return n != nil && len(n.children) == 0 && !isBuiltin(c.path)
	case setData, setACL:
		return n != nil
	case putSession:
		return true
	case closeSession:
		return s != nil && len(s.ephemerals) == 0
	}
	return false
}
