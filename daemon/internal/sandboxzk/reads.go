package sandboxzk

// multiReadBytesMax keeps a small request, which may name one large znode many times, from taking much memory.
const multiReadBytesMax = 8 << 20

// find returns a node on which the client has one of the wanted permissions.
func (t *tree) find(nodePath string, c *client, wanted permissions) (*node, status) {
	n := t.nodes[nodePath]
	switch {
	case n == nil:
		return nil, statusNoNode
	case !c.may(wanted, n.acl):
		return nil, statusNoAuth
	}
	return n, statusOK
}

// exists needs no permission, and is the only read that can watch a missing node.
func (p *processor) exists(c *client, request *decoder, reply *encoder) status {
	nodePath, watched := request.string(), request.bool()
	if request.failed {
		return statusMarshallingError
	}
	if watched {
		p.addWatch(c, watch{path: nodePath})
	}
	n := p.tree.nodes[nodePath]
	if n == nil {
		return statusNoNode
	}
	reply.stat(n)
	return statusOK
}

// get answers getData, getChildren and getChildren2.
func (p *processor) get(c *client, op opcode, request *decoder, reply *encoder) status {
	nodePath, watched := request.string(), request.bool()
	if request.failed {
		return statusMarshallingError
	}
	n, outcome := p.tree.find(nodePath, c, mayRead)
	if outcome != statusOK {
		return outcome
	}
	if watched {
		p.addWatch(c, watch{path: nodePath, children: op != opGetData})
	}
	if op == opGetData {
		reply.buffer(n.data)
	} else {
		reply.count(len(n.children))
		for name := range n.children { // In no order, as from ZooKeeper.
			reply.string(name)
		}
	}
	if op != opGetChildren {
		reply.stat(n)
	}
	return statusOK
}

// multiRead answers each of its reads, whatever becomes of the others.
func (p *processor) multiRead(c *client, request *decoder, reply *encoder) status {
	for {
		op, done, _ := opcode(request.int32()), request.bool(), request.int32()
		switch {
		case request.failed || !done && op != opGetData && op != opGetChildren:
			return statusMarshallingError
		case done:
			reply.multiEnd()
			return statusOK
		case len(*reply) > multiReadBytesMax:
			return statusBadArguments
		}
		var result encoder
		outcome := p.get(c, op, request, &result)
		if outcome != statusOK {
			op = opError
			result.int32(int32(outcome))
		}
		reply.multiHeader(op, false, outcome)
		*reply = append(*reply, result...)
	}
}

func (p *processor) getACL(c *client, request *decoder, reply *encoder) status {
	nodePath := request.string()
	if request.failed {
		return statusMarshallingError
	}
	n, outcome := p.tree.find(nodePath, c, mayRead|mayAdminister)
	if outcome == statusOK {
		reply.acl(c.visibleACL(n))
		reply.stat(n)
	}
	return outcome
}
