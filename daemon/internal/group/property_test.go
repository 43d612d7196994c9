package group

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"klamm/daemon/internal/coordinator"
	"klamm/daemon/internal/meta"
)

// simulation has clients act in any order, on any stale knowledge, while writes fail and coordinators change.
type simulation struct {
	*world
	clients []*client
	// holders says who was given a partition in a generation. A static member's incarnations count as one.
	holders map[holding]string
}

type holding struct {
	generation int32
	partition  rune
}

func (s *simulation) start(slot int) {
	c := s.client("c" + strconv.Itoa(slot))
	switch slot {
	case 0:
		c = s.static(c.name)
	case 1:
		c.version, c.protocols = 9, []string{"sticky", "range"}
	}
	c.onShare = func() { s.noteShare(c) }
	s.clients[slot] = c
}

func (s *simulation) noteShare(c *client) {
	holder := c.Member
	if c.Instance != nil {
		holder = *c.Instance
	}
	for _, partition := range c.share {
		key := holding{c.Generation, partition}
		if earlier, held := s.holders[key]; held && earlier != holder {
			s.t.Fatalf("%s and %s both hold %c in generation %d", earlier, holder, partition, c.Generation)
		}
		s.holders[key] = holder
	}
	if g := s.load(s.log[:s.replicated]).groups[team]; g == nil || g.stored == nil || g.stored.Generation != c.Generation {
		s.t.Fatalf("%s was given a share of generation %d, which is not replicated", holder, c.Generation)
	}
}

// proceed takes the step that a well-behaved client would.
func (c *client) proceed(partitions string) {
	switch {
	case errors.Is(c.err, errWaiting):
	case errors.Is(c.err, kerr.UnknownMemberID):
		c.Member = ""
		c.join()
	case c.err != nil || c.Member == "":
		c.join()
	case c.joined != nil:
		c.sync(partitions)
		c.joined = nil
	default:
		c.err = c.heartbeat()
	}
}

func (s *simulation) actions() map[string]func(*rapid.T) {
	slot := func(t *rapid.T) int { return rapid.IntRange(0, len(s.clients)-1).Draw(t, "client") }
	deal := func(t *rapid.T) string { return string(rapid.Permutation([]byte("pqrs")).Draw(t, "deal")) }
	partition := func(t *rapid.T) meta.PartitionID {
		return rapid.SampledFrom([]meta.PartitionID{orders, refunds}).Draw(t, "partition")
	}
	producer := func(t *rapid.T, least meta.ProducerID) meta.ProducerID {
		return meta.ProducerID(rapid.Int64Range(int64(least), 1).Draw(t, "producer"))
	}
	// A refused request must leave the log as it was.
	attempt := func(request func() error) {
		before := len(s.log)
		if err := request(); err != nil && len(s.log) != before {
			s.t.Fatalf("a request was refused with %v, yet wrote", err)
		}
	}
	return map[string]func(*rapid.T){
		"": func(*rapid.T) { s.check() },
		"all proceed": func(t *rapid.T) {
			for range rapid.IntRange(1, 4).Draw(t, "rounds") {
				for _, c := range s.clients {
					c.proceed(deal(t))
				}
			}
		},
		"proceed":   func(t *rapid.T) { s.clients[slot(t)].proceed(deal(t)) },
		"join":      func(t *rapid.T) { s.clients[slot(t)].join() },
		"sync":      func(t *rapid.T) { s.clients[slot(t)].sync(deal(t)) },
		"leave":     func(t *rapid.T) { attempt(s.clients[slot(t)].leave) },
		"restart":   func(t *rapid.T) { s.start(slot(t)) },
		"replicate": func(*rapid.T) { s.replicate() },
		"wait":      func(t *rapid.T) { s.pass(time.Duration(rapid.IntRange(1, 70).Draw(t, "seconds")) * time.Second) },
		"commit": func(t *rapid.T) {
			who := rapid.SampledFrom([]Identity{outsider, s.clients[slot(t)].Identity}).Draw(t, "who")
			attempt(func() error { return s.commit(who, producer(t, plainly), meta.Offset(len(s.log)), partition(t)) })
		},
		"marker":       func(t *rapid.T) { s.mark(producer(t, 0), rapid.Bool().Draw(t, "commit")) },
		"delete topic": func(t *rapid.T) { s.m.forgetTopics(map[string]meta.TopicID{partition(t).Topic: {}}) },
		"delete group": func(*rapid.T) { attempt(func() error { return s.m.deleteGroup(team) }) },
		"lose or regain replicas": func(t *rapid.T) {
			s.refusal = rapid.SampledFrom([]error{nil, nil, kerr.CoordinatorNotAvailable}).Draw(t, "refusal")
		},
		"fail over": func(t *rapid.T) {
			s.failOver(rapid.IntRange(s.replicated, len(s.log)).Draw(t, "kept"))
			for _, c := range s.clients {
				if errors.Is(c.err, errWaiting) {
					c.err = kerr.NotCoordinator
				}
			}
		},
	}
}

func (s *simulation) check() {
	if g := s.m.groups[team]; g == nil || g.generation == 0 {
		clear(s.holders) // the next group of this name counts afresh
	}
	live := durable(s.m)
	for name, log := range map[string][]coordinator.Entry{"log": s.log, "compacted log": compact(s.log)} {
		if replayed := durable(s.load(log)); !reflect.DeepEqual(replayed, live) {
			s.t.Fatalf("the %s gives\n%v\nbut memory holds\n%v", name, replayed, live)
		}
	}
	g := s.m.groups[team]
	if g == nil {
		return
	}
	waiting := 0
	for _, m := range g.members {
		if m.join != nil {
			waiting++
		}
	}
	if waiting != g.joined || (g.state == empty) != (len(g.members) == 0) {
		s.t.Fatalf("the group is %s with %d members, of whom %d wait and %d are thought to", g.state, len(g.members), waiting, g.joined)
	}
	if g.state == stable { // what clients see must be what a successor would show them
		successor := s.load(s.log)
		successor.host = &world{timers: &coordinator.Timers{}}
		successor.Start()
		if got, want := fmt.Sprint(shares(successor)), fmt.Sprint(shares(s.m)); got != want {
			s.t.Fatalf("a successor would have the members %s, not %s", got, want)
		}
	}
}

func shares(m *machine) map[string]string {
	all := map[string]string{"leader": m.groups[team].leader}
	for _, member := range m.describe(team).Members {
		all[member.MemberID] = string(member.MemberAssignment)
	}
	return all
}

func durable(m *machine) map[string]any {
	state := map[string]any{}
	if g := m.groups[team]; g != nil && (g.stored != nil || !g.offsets.IsEmpty()) {
		state["stored"], state["offsets"] = g.stored, g.offsets
	}
	return state
}

// compact keeps markers and each key's last record that counts. Like the cleaner, it stops at the first open transaction.
func compact(log []coordinator.Entry) (kept []coordinator.Entry) {
	counts, stable := make([]bool, len(log)), len(log)
	outcomes := map[meta.ProducerID]bool{plainly: true}
	for i, entry := range slices.Backward(log) {
		if entry.Marker != nil {
			outcomes[entry.Producer] = entry.Marker.Commit
		} else if commits, decided := outcomes[entry.Producer]; decided {
			counts[i] = commits
		} else {
			stable = i
		}
	}
	superseded := map[string]bool{}
	for i, entry := range slices.Backward(log[:stable]) {
		if entry.Marker != nil || counts[i] && !superseded[string(entry.Key)] {
			kept, superseded[string(entry.Key)] = append(kept, entry), true
		}
	}
	slices.Reverse(kept)
	return append(kept, log[stable:]...)
}

// converge checks that, once faults end, well-behaved clients come to hold every partition between them.
func (s *simulation) converge() {
	s.refusal = nil
	for range 2 * rebalanceTimeout / time.Second {
		for slot, c := range s.clients {
			if c.proceed("pqrs"); errors.Is(c.err, kerr.FencedInstanceID) {
				s.start(slot)
			}
		}
		s.replicate()
		s.pass(time.Second)
	}
	held := map[rune]bool{}
	for _, c := range s.clients {
		s.want(c.err, nil)
		for _, partition := range c.share {
			held[partition] = true
		}
	}
	if got := string(slices.Sorted(maps.Keys(held))); got != "pqrs" {
		s.t.Fatalf("in the end the clients hold %q", got)
	}
}

func TestInvariantsHoldWhateverHappens(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := &simulation{clients: make([]*client, 3), holders: map[holding]string{}, world: newWorld(t, map[string]string{
			"group.initial.rebalance.delay.ms": rapid.SampledFrom([]string{"0", "3000"}).Draw(t, "initial delay"),
			"offsets.retention.minutes":        "2", "offsets.retention.check.interval.ms": "45000",
		})}
		for slot := range s.clients {
			s.start(slot)
		}
		t.Repeat(s.actions())
		clear(s.holders)
		s.converge()
	})
}
