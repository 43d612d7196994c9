package group

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/coordinator"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
)

const (
	team             = "team"
	sessionTimeout   = 10 * time.Second
	rebalanceTimeout = time.Minute
	retention        = 7 * 24 * time.Hour
)

var (
	orders  = meta.PartitionID{Topic: "orders"}
	refunds = meta.PartitionID{Topic: "refunds"}

	errWaiting = errors.New("no answer yet")
)

// tester is what testing.T and rapid.T have in common.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

// world is a machine's Host. The test plays the clock, the replicas and the clients.
type world struct {
	t   tester
	env environment
	m   *machine

	now        time.Time
	timers     *coordinator.Timers
	log        []coordinator.Entry
	replicated int // how much of the log
	steps      []func()
	refusal    error // of every write
	batchMax   int
}

func newWorld(t tester, settings map[string]string) *world {
	properties := map[string]string{"group.initial.rebalance.delay.ms": "0"}
	maps.Copy(properties, settings)
	broker, err := config.Parse(properties)
	if err != nil {
		t.Fatalf("%v", err)
	}
	ids := 0
	w := &world{t: t, now: time.UnixMilli(1_700_000_000_000), batchMax: 100, env: environment{
		settings: func() *config.Broker { return broker },
		uniqueID: func() string { ids++; return strconv.Itoa(ids) },
		log:      slog.New(slog.DiscardHandler),
	}}
	w.failOver(0)
	return w
}

func (w *world) Now() time.Time          { return w.now }
func (w *world) Partition() int32        { return 0 }
func (w *world) Epoch() meta.LeaderEpoch { return 0 }
func (w *world) AfterCommit(then func()) { w.steps = append(w.steps, then) }

func (w *world) After(delay time.Duration, then func()) func() {
	return w.timers.Add(w.now.Add(delay), then)
}

func (w *world) Write(records ...record.Record) error {
	return w.WriteInTransaction(coordinator.Transaction{Producer: meta.NoProducer}, records...)
}

func (w *world) WriteInTransaction(transaction coordinator.Transaction, records ...record.Record) error {
	if len(records) > w.batchMax {
		return kerr.MessageTooLarge
	}
	if len(records) > 0 && w.refusal != nil {
		return w.refusal
	}
	for _, r := range records {
		w.append(coordinator.Entry{Record: r, Producer: transaction.Producer})
	}
	return nil
}

func (w *world) append(entry coordinator.Entry) {
	entry.Offset = meta.Offset(len(w.log))
	w.log = append(w.log, entry)
	w.want(w.m.Apply(entry), nil)
}

func (w *world) mark(producer meta.ProducerID, commit bool) {
	w.append(coordinator.Entry{Producer: producer, Marker: &record.Marker{Commit: commit}})
}

func (w *world) replicate() {
	steps := w.steps
	w.replicated, w.steps = len(w.log), nil
	for _, then := range steps {
		then()
	}
}

func (w *world) pass(span time.Duration) {
	end := w.now.Add(span)
	for due, pending := w.timers.Next(); pending && !due.After(end); due, pending = w.timers.Next() {
		if due.After(w.now) {
			w.now = due
		}
		w.timers.Fire(w.now)
	}
	w.now = end
}

func (w *world) load(log []coordinator.Entry) *machine {
	m := newMachine(w.env, w)
	for _, entry := range log {
		w.want(m.Apply(entry), nil)
	}
	return m
}

// failOver starts a new coordinator on so much of the log.
func (w *world) failOver(kept int) {
	w.log, w.replicated, w.steps, w.timers = w.log[:kept], kept, nil, &coordinator.Timers{}
	w.m = w.load(w.log)
	w.m.Start()
}

func (w *world) want(got, want error) {
	w.t.Helper()
	if !errors.Is(got, want) {
		w.t.Fatalf("got %v, want %v", got, want)
	}
}

// wantGroup compares a line such as "Stable 2 [a-1 b-2]": state, generation and members.
func (w *world) wantGroup(want string) {
	w.t.Helper()
	described := w.m.describe(team)
	got := described.State
	if g := w.m.groups[team]; g != nil {
		var ids []string
		for _, m := range described.Members {
			ids = append(ids, m.MemberID)
		}
		got = fmt.Sprint(got, " ", g.generation, " ", ids)
	}
	if got != want {
		w.t.Fatalf("the group is %s, want %s", got, want)
	}
}

var outsider = Identity{Generation: -1}

func (w *world) commit(who Identity, producer meta.ProducerID, next meta.Offset, partitions ...meta.PartitionID) error {
	commit := Commit{Group: team, From: who, RetentionMillis: -1}
	if producer != meta.NoProducer {
		commit.Transaction = &coordinator.Transaction{Producer: producer}
	}
	for _, partition := range partitions {
		commit.Offsets = append(commit.Offsets, Committed{partition, Offset{Next: next}, meta.NoTimestamp})
	}
	return w.m.commit(commit)
}

func (w *world) wantOffset(partition meta.PartitionID, want meta.Offset) {
	w.t.Helper()
	if got := w.m.fetch(team, []meta.PartitionID{partition}, false)[0].Next; got != want {
		w.t.Fatalf("the offset of %s is %d, want %d", partition, got, want)
	}
}

// client is one process of an application.
type client struct {
	w *world
	Identity
	name      string
	version   int16
	protocols []string
	topics    []string

	err      error // of its latest request
	joined   *kmsg.JoinGroupResponse
	share    string
	onShare  func()
	requests int
}

func (w *world) client(name string) *client {
	return &client{w: w, name: name, version: 3, protocols: []string{"range"}, topics: []string{orders.Topic}, onShare: func() {}}
}

func (w *world) static(name string) *client {
	c := w.client(name)
	c.Instance, c.version = &name, 9
	return c
}

// begin abandons any earlier request. The function that it returns reports whether an answer still matters.
func (c *client) begin() (answered func(error) bool) {
	c.requests++
	c.err = errWaiting
	request, once := c.requests, false
	return func(err error) bool {
		if once {
			c.w.t.Fatalf("%s had two answers to one request", c.name)
		}
		once = true
		if request == c.requests {
			c.err = err
		}
		return request == c.requests
	}
}

func (c *client) join() *client {
	request := &kmsg.JoinGroupRequest{
		Version: c.version, Group: team, MemberID: c.Member, InstanceID: c.Instance, ProtocolType: consumerProtocolType,
		SessionTimeoutMillis: int32(sessionTimeout.Milliseconds()), RebalanceTimeoutMillis: int32(rebalanceTimeout.Milliseconds()),
	}
	for _, name := range c.protocols {
		request.Protocols = append(request.Protocols, protocol{Name: name, Metadata: (&kmsg.ConsumerMemberMetadata{Topics: c.topics}).AppendTo(nil)})
	}
	answered := c.begin()
	c.w.m.join(Client{ID: c.name}, request, func(response *kmsg.JoinGroupResponse, err error) {
		if answered(err) && response != nil {
			c.Member, c.Generation, c.joined = response.MemberID, response.Generation, response
		}
	})
	return c
}

// sync deals out the partitions, one letter each, if the client leads.
func (c *client) sync(partitions string) *client {
	request := &kmsg.SyncGroupRequest{Group: team, Generation: c.Generation, MemberID: c.Member, InstanceID: c.Instance}
	if c.joined != nil {
		for i, peer := range c.joined.Members {
			share := kmsg.SyncGroupRequestGroupAssignment{MemberID: peer.MemberID}
			for p := i; p < len(partitions); p += len(c.joined.Members) {
				share.MemberAssignment = append(share.MemberAssignment, partitions[p])
			}
			request.GroupAssignment = append(request.GroupAssignment, share)
		}
	}
	answered := c.begin()
	c.w.m.sync(request, func(response *kmsg.SyncGroupResponse, err error) {
		if answered(err) && err == nil {
			c.share = string(response.MemberAssignment)
			c.onShare()
		}
	})
	return c
}

func (c *client) heartbeat() error { return c.w.m.heartbeat(team, c.Identity) }

func (c *client) leave() error {
	return c.w.m.leave(team, kmsg.LeaveGroupRequestMember{MemberID: c.Member, InstanceID: c.Instance})
}

func (c *client) holds(want string) {
	c.w.t.Helper()
	if c.err != nil || c.share != want {
		c.w.t.Fatalf("%s holds %q (%v), want %q", c.name, c.share, c.err, want)
	}
}

// settle has the clients join, and join again until all are of one generation, and share out "pqrs".
func (w *world) settle(clients ...*client) {
	w.t.Helper()
	for _, c := range clients {
		c.join()
	}
	for _, c := range clients {
		if c.err == nil && c.heartbeat() != nil {
			c.join()
		}
	}
	for _, c := range slices.Backward(clients) {
		w.want(c.err, nil)
		c.sync("pqrs")
	}
	w.replicate()
}

// passBeating lets time pass while the clients send heartbeats and nothing else.
func (w *world) passBeating(span time.Duration, clients ...*client) {
	for ; span > 0; span -= sessionTimeout / 2 {
		for _, c := range clients {
			c.err = c.heartbeat()
		}
		w.pass(min(span, sessionTimeout/2))
	}
}
