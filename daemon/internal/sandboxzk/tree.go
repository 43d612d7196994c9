package sandboxzk

import (
	"path"
	"slices"
	"time"
)

// builtinPaths exist from the start and cannot be deleted. Parents come first.
var builtinPaths = []string{"/", "/zookeeper", "/zookeeper/config", "/zookeeper/quota"}

// tree is everything that is durable: the znodes and the sessions.
type tree struct {
	zxid     int64
	nodes    map[string]*node
	sessions map[int64]*session
}

type node struct {
	data []byte
	acl  []grant
	// owner is the session of an ephemeral node, else zero.
	owner               int64
	created, modified   stamp
	childrenZxid        int64
	version, aclVersion int32
	// childrenCreated never falls. It numbers sequential children.
	childrenCreated int32
	children        set[string]
}

// stamp says when a transaction happened.
type stamp struct{ zxid, unixMilli int64 }

type session struct {
	id         int64
	password   []byte
	timeout    time.Duration
	ephemerals set[string]

	// These two are not stored: after a restart a session has its whole timeout to come back.
	lastHeard time.Time
	client    *client
}

// set allocates on first use, since most znodes have no children.
type set[Member comparable] map[Member]struct{}

func (s *set[Member]) add(member Member) {
	if *s == nil {
		*s = set[Member]{}
	}
	(*s)[member] = struct{}{}
}

func emptyTree() *tree { return &tree{nodes: map[string]*node{}, sessions: map[int64]*session{}} }

func newTree() *tree {
	t := emptyTree()
	for _, builtin := range builtinPaths {
		t.link(builtin, &node{data: []byte{}, acl: openACL})
	}
	return t
}

// canLink reports whether the path is free and the node's parent and owner exist.
func (t *tree) canLink(nodePath string, owner int64) bool {
	return t.nodes[nodePath] == nil &&
		(nodePath == "/" || t.nodes[path.Dir(nodePath)] != nil) &&
		(owner == 0 || t.sessions[owner] != nil)
}

func (t *tree) link(nodePath string, n *node) {
	t.nodes[nodePath] = n
	if nodePath != "/" {
		t.nodes[path.Dir(nodePath)].children.add(path.Base(nodePath))
	}
	if n.owner != 0 {
		t.sessions[n.owner].ephemerals.add(nodePath)
	}
}

func (t *tree) unlink(nodePath string) {
	if owner := t.nodes[nodePath].owner; owner != 0 {
		delete(t.sessions[owner].ephemerals, nodePath)
	}
	delete(t.nodes[path.Dir(nodePath)].children, path.Base(nodePath))
	delete(t.nodes, nodePath)
}

func isBuiltin(nodePath string) bool { return slices.Contains(builtinPaths, nodePath) }

// validPath applies ZooKeeper's rules. Its limits are on UTF-16, so they also rule out everything
// beyond the basic plane, and with U+FFFD they rule out text that is not UTF-8.
func validPath(nodePath string) bool {
	for _, r := range nodePath {
		if r < 0x20 || (r >= 0x7f && r <= 0x9f) || (r >= 0xd800 && r <= 0xf8ff) || r >= 0xfff0 {
			return false
		}
	}
	return path.IsAbs(nodePath) && path.Clean(nodePath) == nodePath
}

func (e *encoder) stat(n *node) {
	e.int64(n.created.zxid)
	e.int64(n.modified.zxid)
	e.int64(n.created.unixMilli)
	e.int64(n.modified.unixMilli)
	e.int32(n.version)
	childrenDeleted := n.childrenCreated - int32(len(n.children))
	e.int32(n.childrenCreated + childrenDeleted)
	e.int32(n.aclVersion)
	e.int64(n.owner)
	e.count(len(n.data))
	e.count(len(n.children))
	e.int64(n.childrenZxid)
}
