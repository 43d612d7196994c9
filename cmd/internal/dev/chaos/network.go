package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"klamm/cmd/internal/dev/testbed"
)

// host is one end of a link: a broker, a ZooKeeper server, or all the clients.
type host string

const clients host = "clients"

type direction struct{ from, to host }

// network decides which way bytes flow. A cut holds them rather than drop
// them, as TCP does, so what was sent during one arrives late.
type network struct {
	mu      sync.Mutex
	cuts    map[direction]int
	changed chan struct{}
}

func newNetwork() *network { return &network{cuts: map[direction]int{}, changed: make(chan struct{})} }

func (n *network) cut(directions ...direction) (heal func()) {
	n.adjust(directions, +1)
	return func() { n.adjust(directions, -1) }
}

func (n *network) adjust(directions []direction, by int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, d := range directions {
		n.cuts[d] += by
	}
	close(n.changed)
	n.changed = make(chan struct{})
}

func (n *network) awaitOpen(ctx context.Context, d direction) bool {
	for ctx.Err() == nil {
		n.mu.Lock()
		open, changed := n.cuts[d] == 0, n.changed
		n.mu.Unlock()
		if open {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return false
}

// proxy is the only address by which a port of a host is known.
type proxy struct {
	network         *network
	link            direction // with no from, each connection's Kafka client id says whose it is
	address, target string

	stop     context.CancelFunc // nil while closed
	relaying sync.WaitGroup
}

func (n *network) proxy(link direction, target string) (*proxy, error) {
	address, err := testbed.ReserveAddress()
	return &proxy{network: n, link: link, address: address, target: target}, err
}

func (p *proxy) open() error {
	if p.stop != nil {
		return nil
	}
	listener, err := net.Listen("tcp", p.address)
	if err != nil {
		return err
	}
	var ctx context.Context
	ctx, p.stop = context.WithCancel(context.Background())
	closeOn(ctx, listener)
	p.relaying.Go(func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			p.relaying.Go(func() { p.relay(ctx, caller) })
		}
	})
	return nil
}

// close ends every connection and refuses new ones, as the port of a dead process does.
func (p *proxy) close() {
	if p.stop != nil {
		p.stop()
		p.relaying.Wait()
		p.stop = nil
	}
}

// relay ends on any error, and that it hangs up is how both sides learn of it.
func (p *proxy) relay(ctx context.Context, caller net.Conn) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	closeOn(ctx, caller)
	link, calls := p.link, bufio.NewReader(caller)
	if link.from == "" {
		link.from = callerOf(calls)
	}
	if !p.network.awaitOpen(ctx, link) {
		return
	}
	callee, err := net.DialTimeout("tcp", p.target, time.Second)
	if err != nil {
		return
	}
	closeOn(ctx, callee)
	p.relaying.Go(func() {
		defer hangUp()
		p.pump(ctx, caller, callee, direction{link.to, link.from})
	})
	p.pump(ctx, callee, calls, link)
}

func (p *proxy) pump(ctx context.Context, to io.Writer, from io.Reader, d direction) {
	for buffer := make([]byte, 32<<10); ; {
		count, readErr := from.Read(buffer)
		if !p.network.awaitOpen(ctx, d) {
			return
		}
		if _, err := to.Write(buffer[:count]); err != nil || readErr != nil {
			return
		}
	}
}

// callerOf reads the client id of a connection's first request.
func callerOf(calls *bufio.Reader) host {
	const idStart = 14
	header, err := calls.Peek(idStart)
	if err == nil {
		header, err = calls.Peek(idStart + int(binary.BigEndian.Uint16(header[idStart-2:])))
	}
	if err != nil {
		return clients
	}
	if name, isBroker := strings.CutPrefix(string(header[idStart:]), "klamm-"); isBroker {
		return host(name)
	}
	return clients
}

func closeOn(ctx context.Context, socket io.Closer) {
	context.AfterFunc(ctx, func() { _ = socket.Close() }) // nothing is buffered, so nothing can be lost
}
