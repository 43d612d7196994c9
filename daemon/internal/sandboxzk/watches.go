package sandboxzk

// watch is an interest in the next change to a node's data and existence, or to its children.
// It belongs to a connection. A client that reconnects sets its watches again.
type watch struct {
	path     string
	children bool
}

func (p *processor) addWatch(c *client, w watch) {
	watchers := p.watchers[w]
	watchers.add(c)
	p.watchers[w] = watchers
	c.watches.add(w)
}

func (p *processor) removeWatch(c *client, w watch) {
	delete(c.watches, w)
	delete(p.watchers[w], c)
	if len(p.watchers[w]) == 0 {
		delete(p.watchers, w)
	}
}

// event is something that happened to a node, with the node's ACL at that moment.
type event struct {
	kind eventKind
	path string
	acl  []grant
}

// fire uses up the watches that an event concerns. A client that holds
// two of them hears once, and one that may not read the node hears nothing.
func (p *processor) fire(e event) {
	watches := []watch{{path: e.path, children: e.kind == eventChildrenChanged}}
	if e.kind == eventDeleted {
		watches = append(watches, watch{path: e.path, children: true})
	}
	for _, w := range watches {
		for c := range p.watchers[w] {
			if c.may(mayRead, e.acl) {
				p.notify(c, e.kind, e.path)
			}
			for _, used := range watches {
				p.removeWatch(c, used)
			}
		}
	}
}

func (p *processor) notify(c *client, kind eventKind, nodePath string) {
	var body encoder
	body.int32(int32(kind))
	body.int32(stateConnected)
	body.string(nodePath)
	p.hold(c).reply(notificationXID, -1, statusOK, body)
}

// setWatches restores a reconnected client's watches, and fires those whose change it missed.
func (p *processor) setWatches(c *client, request *decoder) status {
	seenZxid := request.int64()
	onData := decodeList(request, (*decoder).string)
	onCreation := decodeList(request, (*decoder).string)
	onChildren := decodeList(request, (*decoder).string)
	if request.failed {
		return statusMarshallingError
	}
	for _, nodePath := range onData {
		p.restoreWatch(c, watch{path: nodePath}, seenZxid)
	}
	for _, nodePath := range onCreation {
		if p.tree.nodes[nodePath] != nil {
			p.notify(c, eventCreated, nodePath)
		} else {
			p.addWatch(c, watch{path: nodePath})
		}
	}
	for _, nodePath := range onChildren {
		p.restoreWatch(c, watch{path: nodePath, children: true}, seenZxid)
	}
	return statusOK
}

func (p *processor) restoreWatch(c *client, w watch, seenZxid int64) {
	switch n := p.tree.nodes[w.path]; {
	case n == nil:
		p.notify(c, eventDeleted, w.path)
	case !w.children && n.modified.zxid > seenZxid:
		p.notify(c, eventDataChanged, w.path)
	case w.children && n.childrenZxid > seenZxid:
		p.notify(c, eventChildrenChanged, w.path)
	default:
		p.addWatch(c, w)
	}
}
