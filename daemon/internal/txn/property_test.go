package txn

import (
	"errors"
	"math/rand/v2"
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
	dice     *rand.Rand // even, unlike rapid's draws, so that rare events meet
	lag      int        // steps from one replication to the next, on average
	clients  []*client
	attempts []*attempt
	places   map[place]*presence
	marked   map[*decision]int // how many of its partitions
	holders  map[Producer]*client
	latest   map[string]*client
}

func pick[T any](dice *rand.Rand, choices []T) T { return choices[dice.IntN(len(choices))] }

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

func (s *simulation) act(c *client) {
	choice, partition := s.dice.IntN(10), pick(s.dice, ledger)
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

// mark writes a decision's next marker. Those of deposed coordinators are still on their way.
func (s *simulation) mark(v *decision) {
	if s.marked[v] == len(v.partitions) {
		s.sent = slices.DeleteFunc(s.sent, func(other *decision) bool { return other == v })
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

func (s *simulation) step() {
	switch event := s.dice.IntN(20); {
	case event == 19 && s.dice.IntN(3) == 0 || len(s.clients) == 0:
		s.clients = append(s.clients, &client{id: pick(s.dice, []string{teller, "clerk"}), producer: NoProducer})
	case event == 18:
		s.failOver(s.safe + s.dice.IntN(len(s.log)-s.safe+1))
	case event == 17 && s.dice.IntN(3) == 0:
		s.pass(pick(s.dice, []time.Duration{time.Second, 3 * time.Minute, 25 * time.Hour}))
	case event == 16:
		s.frail = !s.frail && s.dice.IntN(4) == 0
	case event >= 12 && len(s.sent) > 0:
		s.mark(pick(s.dice, s.sent))
	default:
		if c := pick(s.dice, s.clients); c.waitsIn != s.epoch {
			s.act(c)
		}
	}
	if s.dice.IntN(s.lag) == 0 {
		s.replicate(max(s.safe, len(s.log)-s.dice.IntN(2)))
	}
}

// A failure prints the seed that repeats it.
func TestTransactionsAreAtomicWhateverFails(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		worn := Transaction{ID: "clerk", Producer: Producer{7, lastEpoch - 3}, UpdatedAt: 1_000_000}
		s := &simulation{
			dice: rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)), lag: rapid.IntRange(1, 8).Draw(t, "lag"),
			world: newWorld(t, worn), places: map[place]*presence{}, marked: map[*decision]int{},
			holders: map[Producer]*client{}, latest: map[string]*client{},
		}
		for range 500 {
			s.step()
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
