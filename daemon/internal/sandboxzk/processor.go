package sandboxzk

import (
	"context"
	"fmt"
	"log/slog"
	"time"
)

// tasksMax bounds the processor's queue, and so the number of requests that share a sync.
const tasksMax = 256

// processor owns the tree. One goroutine runs it, in rounds: carry out the waiting tasks,
// sync, and only then release what they had to say. Reads and notifications are held back
// with the rest, so no client learns of a change that a crash could undo.
type processor struct {
	tree    *tree
	journal *journal
	log     *slog.Logger
	tasks   chan func()
	expiry  *time.Timer

	watchers  map[watch]set[*client]
	held      map[*client]*output
	afterSync []func()
}

// client is the processor's side of a connection.
type client struct {
	identity
	deliver func(output) // never blocks
	session *session
	watches set[watch]
	hungUp  bool
}

// output is what one round has for one client.
type output struct {
	bytes    encoder
	answered int // how many of its frames were dealt with
	last     bool
}

func (o *output) reply(xid int32, zxid int64, outcome status, body []byte) {
	const headerSize = 4 + 8 + 4
	o.bytes.count(headerSize + len(body))
	o.bytes.int32(xid)
	o.bytes.int64(zxid)
	o.bytes.int32(int32(outcome))
	o.bytes = append(o.bytes, body...)
}

func newProcessor(j *journal, log *slog.Logger) *processor {
	for _, s := range j.tree.sessions {
		s.lastHeard = time.Now()
	}
	return &processor{
		tree: j.tree, journal: j, log: log, tasks: make(chan func(), tasksMax), expiry: time.NewTimer(0),
		watchers: map[watch]set[*client]{}, held: map[*client]*output{},
	}
}

// run returns when ctx ends or the disk fails.
func (p *processor) run(ctx context.Context) error {
	defer p.expiry.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case task := <-p.tasks:
			task()
			p.runWaitingTasks()
		case <-p.expiry.C:
			now := time.Now()
			p.runWaitingTasks() // A ping that waited behind a slow sync still counts.
			p.expireSessions(now)
		}
		if err := p.commit(); err != nil {
			return err
		}
	}
}

func (p *processor) runWaitingTasks() {
	for range len(p.tasks) {
		(<-p.tasks)()
	}
}

// commit ends a round.
func (p *processor) commit() error {
	if err := p.journal.sync(); err != nil {
		return err
	}
	for c, out := range p.held {
		c.deliver(*out)
	}
	clear(p.held)
	for _, callback := range p.afterSync {
		callback()
	}
	p.afterSync = nil
	return nil
}

// hold returns what the client will be sent at the end of the round.
func (p *processor) hold(c *client) *output {
	if p.held[c] == nil {
		p.held[c] = &output{}
	}
	return p.held[c]
}

func (p *processor) begin() *transaction { return p.tree.begin(time.Now().UnixMilli()) }

func (p *processor) finish(tx *transaction) {
	if len(tx.changes) == 0 {
		return
	}
	p.journal.add(tx)
	for _, e := range tx.events {
		p.fire(e)
	}
}

// hangUp closes a connection once this round's output is sent. Its session lives on.
func (p *processor) hangUp(c *client) {
	for w := range c.watches {
		p.removeWatch(c, w)
	}
	if c.session != nil {
		c.session.client, c.session = nil, nil
	}
	c.hungUp, p.hold(c).last = true, true
}

func (p *processor) refuse(c *client, reason string) {
	p.log.Warn("closing a connection to the store", "client", c.address, "reason", reason)
	p.hangUp(c)
}

// receive handles one frame from a client.
func (p *processor) receive(c *client, frame []byte) {
	if c.hungUp {
		return
	}
	p.hold(c).answered++
	request := &decoder{rest: frame}
	if c.session == nil {
		p.connect(c, request)
		return
	}
	c.session.lastHeard = time.Now()
	xid, op := request.int32(), opcode(request.int32())
	if request.failed {
		p.refuse(c, "it sent a request without a header")
		return
	}
	var reply encoder
	outcome := p.dispatch(c, op, request, &reply)
	if outcome != statusOK {
		reply = nil
	}
	p.hold(c).reply(xid, p.tree.zxid, outcome, reply)
}

func (p *processor) dispatch(c *client, op opcode, request *decoder, reply *encoder) status {
	switch op {
	case opCreate, opCreate2, opDelete, opSetData, opSetACL, opCheck:
		return p.write(c, op, request, reply)
	case opMulti:
		return p.multi(c, request, reply)
	case opMultiRead:
		return p.multiRead(c, request, reply)
	case opExists:
		return p.exists(c, request, reply)
	case opGetData, opGetChildren, opGetChildren2:
		return p.get(c, op, request, reply)
	case opGetACL:
		return p.getACL(c, request, reply)
	case opSetWatches:
		return p.setWatches(c, request)
	case opAuth:
		return p.authenticate(c, request)
	case opSync: // A single server is never behind.
		reply.string(request.string())
		if request.failed {
			return statusMarshallingError
		}
	case opClose:
		p.endSession(c.session)
	case opPing:
	default:
		return statusUnimplemented
	}
	return statusOK
}

func (p *processor) authenticate(c *client, request *decoder) status {
	_, scheme, credential := request.int32(), request.string(), request.buffer()
	if request.failed {
		return statusMarshallingError
	}
	outcome := c.authenticate(scheme, credential)
	if outcome != statusOK {
		p.refuse(c, "it failed to authenticate; the store knows the schemes digest and ip")
	}
	return outcome
}

// commands are the four-letter words that a connection may send instead of a handshake.
var commands = map[string]func(*tree) string{
	"ruok": func(*tree) string { return "imok" },
	"srvr": func(t *tree) string {
		return fmt.Sprintf("Zookeeper version: 3.4.0-klamm-sandbox\nZxid: %#x\nMode: standalone\nNode count: %d\n", t.zxid, len(t.nodes))
	},
}

func (p *processor) answerCommand(c *client, word string) {
	p.hold(c).bytes = encoder(commands[word](p.tree))
	p.hangUp(c)
}
