package sandboxzk

import (
	"fmt"
	"path"
	"strings"
)

// write is a request that may change the tree, or one step of a Multi.
type write struct {
	op      opcode
	path    string
	data    []byte
	acl     []grant
	flags   int32
	version int32
}

func decodeWrite(op opcode, d *decoder) (write, status) {
	w := write{op: op, path: d.string()}
	switch op {
	case opCreate, opCreate2:
		w.data, w.acl, w.flags = d.buffer(), d.acl(), d.int32()
	case opSetData:
		w.data, w.version = d.buffer(), d.int32()
	case opSetACL:
		w.acl, w.version = d.acl(), d.int32()
	case opDelete, opCheck:
		w.version = d.int32()
	default:
		return w, statusUnimplemented
	}
	if d.failed {
		return w, statusMarshallingError
	}
	return w, statusOK
}

func (p *processor) write(c *client, op opcode, request *decoder, reply *encoder) status {
	w, outcome := decodeWrite(op, request)
	if outcome != statusOK {
		return outcome
	}
	tx := p.begin()
	outcome = w.perform(tx, c, reply)
	p.finish(tx)
	return outcome
}

// multi carries out every step or none. A failed step shows in the results, not in the reply's status.
func (p *processor) multi(c *client, request *decoder, reply *encoder) status {
	steps, outcome := decodeMulti(request)
	if outcome != statusOK {
		return outcome
	}
	tx := p.begin()
	for index, step := range steps {
		reply.multiHeader(step.op, false, statusOK)
		if outcome := step.perform(tx, c, reply); outcome != statusOK {
			tx.rollBack()
			*reply = failedMulti(len(steps), index, outcome)
			return statusOK
		}
	}
	reply.multiEnd()
	p.finish(tx)
	return statusOK
}

func decodeMulti(d *decoder) (steps []write, outcome status) {
	for {
		op, done, _ := opcode(d.int32()), d.bool(), d.int32()
		switch {
		case d.failed || op == opSetACL:
			return nil, statusMarshallingError
		case done:
			return steps, statusOK
		}
		step, outcome := decodeWrite(op, d)
		if outcome != statusOK {
			return nil, outcome
		}
		steps = append(steps, step)
	}
}

func failedMulti(stepCount, failedIndex int, failure status) (reply encoder) {
	for index := range stepCount {
		outcome := failure
		if index < failedIndex {
			outcome = statusOK
		} else if index > failedIndex {
			outcome = statusRuntimeInconsistency
		}
		reply.multiHeader(opError, false, outcome)
		reply.int32(int32(outcome))
	}
	reply.multiEnd()
	return reply
}

func (e *encoder) multiHeader(op opcode, done bool, outcome status) {
	e.int32(int32(op))
	e.bool(done)
	e.int32(int32(outcome))
}

func (e *encoder) multiEnd() { e.multiHeader(opError, true, -1) }

// perform changes nothing unless it succeeds. Where several things are wrong,
// the order of the checks makes it report the one that ZooKeeper would.
func (w write) perform(tx *transaction, c *client, reply *encoder) status {
	switch w.op {
	case opCreate, opCreate2:
		return w.create(tx, c, reply)
	case opDelete:
		return w.delete(tx, c)
	case opSetData:
		return w.setData(tx, c, reply)
	case opSetACL:
		return w.setACL(tx, c, reply)
	default:
		_, outcome := w.target(tx.tree, c, mayRead)
		return outcome
	}
}

// parentOf takes the path as it was sent, valid or not.
func parentOf(nodePath string) string {
	return nodePath[:max(strings.LastIndexByte(nodePath, '/'), 1)]
}

func (w write) create(tx *transaction, c *client, reply *encoder) status {
	if w.flags&^(flagEphemeral|flagSequential) != 0 || !path.IsAbs(w.path) {
		return statusBadArguments
	}
	created := change{kind: createNode, path: w.path, data: w.data, acl: c.resolve(w.acl)}
	if created.acl == nil {
		return statusInvalidACL
	}
	parent, outcome := tx.tree.find(parentOf(w.path), c, mayCreate)
	if outcome != statusOK {
		return outcome
	}
	if w.flags&flagSequential != 0 {
		created.path += fmt.Sprintf("%010d", parent.childrenCreated)
	}
	if w.flags&flagEphemeral != 0 {
		created.session = c.session.id
	}
	switch {
	case !validPath(created.path):
		return statusBadArguments
	case tx.tree.nodes[created.path] != nil:
		return statusNodeExists
	case parent.owner != 0:
		return statusNoChildrenForEphemerals
	}
	tx.apply(created)
	reply.string(created.path)
	if w.op == opCreate2 {
		reply.stat(tx.tree.nodes[created.path])
	}
	return statusOK
}

func (w write) delete(tx *transaction, c *client) status {
	if !path.IsAbs(w.path) || isBuiltin(w.path) {
		return statusBadArguments
	}
	if _, outcome := tx.tree.find(parentOf(w.path), c, mayDelete); outcome != statusOK {
		return outcome
	}
	switch n := tx.tree.nodes[w.path]; {
	case n == nil:
		return statusNoNode
	case !w.expects(n.version):
		return statusBadVersion
	case len(n.children) > 0:
		return statusNotEmpty
	}
	tx.apply(change{kind: deleteNode, path: w.path})
	return statusOK
}

func (w write) setData(tx *transaction, c *client, reply *encoder) status {
	n, outcome := w.target(tx.tree, c, mayWrite)
	if outcome == statusOK {
		tx.apply(change{kind: setData, path: w.path, data: w.data})
		reply.stat(n)
	}
	return outcome
}

func (w write) setACL(tx *transaction, c *client, reply *encoder) status {
	acl := c.resolve(w.acl)
	n, outcome := tx.tree.find(w.path, c, mayAdminister)
	switch {
	case !validPath(w.path):
		return statusBadArguments
	case acl == nil:
		return statusInvalidACL
	case outcome != statusOK:
		return outcome
	case !w.expects(n.aclVersion):
		return statusBadVersion
	}
	tx.apply(change{kind: setACL, path: w.path, acl: acl})
	reply.stat(n)
	return statusOK
}

// target finds the node that the write names, provided that its data has the expected version.
func (w write) target(t *tree, c *client, wanted permissions) (*node, status) {
	if !validPath(w.path) {
		return nil, statusBadArguments
	}
	n, outcome := t.find(w.path, c, wanted)
	if outcome == statusOK && !w.expects(n.version) {
		return nil, statusBadVersion
	}
	return n, outcome
}

func (w write) expects(version int32) bool { return w.version == anyVersion || w.version == version }
