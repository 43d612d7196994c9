package txn

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"klamm/daemon/internal/meta"
)

// attempt is a transaction as its producer and its partitions see it.
type attempt struct {
	asked    bool // to end it
	commit   bool
	outcomes []bool // told to the producer, or applied by a partition
}

// client makes one request at a time, and hears the answer only if what it rests on is committed.
type client struct {
	id       string
	producer Producer
	current  *attempt
	waitsIn  meta.LeaderEpoch // the coordinator that owes it an answer, if that still leads
}

// presence is a producer's state in a data partition.
type presence struct {
	epoch            meta.ProducerEpoch
	coordinatorEpoch int32
	open             []*attempt
}

type place struct {
	partition meta.PartitionID
	producer  meta.ProducerID
}

type simulation struct {
	*world
	clients  []*client
	attempts []*attempt
	places   map[place]*presence
	marked   map[*verdict]int // how many of its partitions
	holders  map[Producer]*client
	latest   map[string]*client
}

func (s *simulation) at(partition meta.PartitionID, producer meta.ProducerID) *presence {
	key := place{partition, producer}
	if s.places[key] == nil {
		s.places[key] = &presence{}
	}
	return s.places[key]
}

func (s *simulation) answer(c *client, err error, success func()) {
	c.waitsIn = s.epoch
	s.AfterCommit(func() {
		c.waitsIn = 0
		if err == nil {
			success()
		} else if errors.Is(err, kerr.ProducerFenced) || errors.Is(err, kerr.InvalidProducerIDMapping) {
			s.clients = slices.DeleteFunc(s.clients, func(other *client) bool { return other == c })
		}
	})
}

func (s *simulation) initialise(c *client) {
	given, err := s.init(c.id, c.producer)
	s.answer(c, err, func() {
		if holder := s.holders[given]; holder != nil && holder != c || given.Epoch == lastEpoch {
			s.t.Fatalf("%v was given out twice, or cannot be fenced", given)
		}
		c.producer, c.current, s.holders[given], s.latest[c.id] = given, nil, c, c
	})
}

func (s *simulation) wantLatest(c *client) {
	if s.latest[c.id] != c {
		s.t.Fatalf("%v has been replaced, and yet was obeyed", c.producer)
	}
}

// write is verified and appended in one step, as a Guard ensures.
func (s *simulation) write(c *client, partition meta.PartitionID) {
	outcomes, err := s.m.verify(c.id, c.producer, []meta.PartitionID{partition})
	p := s.at(partition, c.producer.ID)
	verified := err == nil && outcomes[0] == nil && s.safe == len(s.log)
	if c.producer.Epoch >= p.epoch && (verified || c.producer.Epoch == p.epoch && len(p.open) > 0) {
		p.epoch, p.open = c.producer.Epoch, append(p.open, c.current)
	}
}

func (s *simulation) act(t *rapid.T, c *client) {
	choice, partition := rapid.IntRange(0, 9).Draw(t, "request"), rapid.SampledFrom(ledger).Draw(t, "partition")
	switch a := c.current; {
	case c.producer == NoProducer || choice == 9:
		s.initialise(c)
	case a == nil || !a.asked && choice < 2:
		s.answer(c, s.m.addPartitions(c.id, c.producer, []meta.PartitionID{partition}), func() {
			if s.wantLatest(c); a == nil {
				c.current = &attempt{}
				s.attempts = append(s.attempts, c.current)
			}
			s.write(c, partition)
		})
	case !a.asked && choice < 4:
		s.write(c, partition)
	default:
		if !a.asked {
			a.asked, a.commit = true, choice < 7
		}
		s.answer(c, s.m.end(c.id, c.producer, a.commit), func() {
			s.wantLatest(c)
			a.outcomes, c.current = append(a.outcomes, a.commit), nil
		})
	}
}

// mark writes a verdict's next marker. Those of deposed coordinators are still on their way.
func (s *simulation) mark(v *verdict) {
	if s.marked[v] == len(v.partitions) {
		s.sent = slices.DeleteFunc(s.sent, func(other *verdict) bool { return other == v })
		s.m.delivered(v)
		return
	}
	p := s.at(v.partitions[s.marked[v]], v.producer.ID)
	s.marked[v]++
	if v.producer.Epoch >= p.epoch && v.marker.CoordinatorEpoch >= p.coordinatorEpoch {
		for _, a := range p.open {
			a.outcomes = append(a.outcomes, v.marker.Commit)
		}
		*p = presence{epoch: v.producer.Epoch, coordinatorEpoch: v.marker.CoordinatorEpoch}
	}
}

func (s *simulation) step(t *rapid.T) {
	switch event := rapid.IntRange(0, 19).Draw(t, "event"); {
	case event == 19 || len(s.clients) == 0:
		s.clients = append(s.clients, &client{id: rapid.SampledFrom([]string{teller, "clerk"}).Draw(t, "id"), producer: NoProducer})
	case event == 18:
		s.failOver(rapid.IntRange(s.safe, len(s.log)).Draw(t, "kept"))
	case event == 17:
		s.pass(rapid.SampledFrom([]time.Duration{time.Second, 3 * time.Minute, 25 * time.Hour}).Draw(t, "elapsed"))
	case event == 16:
		s.frail = !s.frail && rapid.Bool().Draw(t, "frail")
	case event >= 12 && len(s.sent) > 0:
		s.mark(rapid.SampledFrom(s.sent).Draw(t, "verdict"))
	default:
		if c := rapid.SampledFrom(s.clients).Draw(t, "client"); c.waitsIn != s.epoch {
			s.act(t, c)
		}
	}
	s.replicate(max(s.safe, len(s.log)-rapid.IntRange(0, 2).Draw(t, "lag")))
}

// A failure prints the seed that repeats it.
func TestTransactionsAreAtomicWhateverFails(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		worn := Transaction{ID: "clerk", Producer: Producer{7, lastEpoch - 3}, UpdatedAt: 1_000_000}
		s := &simulation{
			world: newWorld(t, worn), places: map[place]*presence{}, marked: map[*verdict]int{},
			holders: map[Producer]*client{}, latest: map[string]*client{},
		}
		for range 300 {
			s.step(t)
		}
		s.frail = false
		s.pass(time.Hour)
		for s.replicate(len(s.log)); len(s.sent) > 0; s.replicate(len(s.log)) {
			s.mark(s.sent[0])
		}

		for _, a := range s.attempts {
			if slices.Contains(a.outcomes, true) && (slices.Contains(a.outcomes, false) || !a.commit) {
				t.Fatalf("a transaction ended so: %+v", a)
			}
		}
		for where, p := range s.places {
			if len(p.open) > 0 {
				t.Fatalf("a transaction hangs at %+v", where)
			}
		}
		equal(t, s.m.matching(func(t *Transaction) bool { return t.State == Ongoing || t.State.prepared() }), []Transaction{})
	})
}
