package rules

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
)

// AssignmentBytesMax leaves the controller room, within ZooKeeper's 1 MB, to record moves in the same znode.
const AssignmentBytesMax = 900_000

// Assign places count more partitions of a topic on those of the live brokers that are active.
func Assign(live []meta.Broker, states meta.BrokerStates, existing []meta.Assignment, count, factor int) ([]meta.Assignment, error) {
	var brokers []meta.Broker
	var closed []string
	for _, broker := range live {
		if state := states[broker.ID]; state == meta.Active {
			brokers = append(brokers, broker)
		} else {
			closed = append(closed, fmt.Sprintf("broker %d is %s", broker.ID, state.Phrase()))
		}
	}
	if factor > len(brokers) && len(closed) > 0 {
		return nil, meta.Refuse(kerr.InvalidReplicationFactor, "Replication factor: %d larger than available brokers: %d, since %s. "+
			"Ask for fewer replicas, or run klamm brokers activate.", factor, len(brokers), strings.Join(closed, " and "))
	}
	if factor > len(brokers) {
		return nil, meta.Refuse(kerr.InvalidReplicationFactor,
			"Replication factor: %d larger than available brokers: %d. Start more brokers or ask for fewer replicas.", factor, len(brokers))
	}
	// Refuse before spending memory on a count that cannot fit, however short the ids.
	if total := len(existing) + count; total > AssignmentBytesMax/(len(`"0":[],`)+2*factor-1) {
		return nil, TooManyPartitions(total)
	}
	var rackless []meta.BrokerID
	for _, broker := range brokers {
		if broker.Rack == "" {
			rackless = append(rackless, broker.ID)
		}
	}
	if len(rackless) > 0 && len(rackless) < len(brokers) {
		return nil, meta.Refuse(kerr.InvalidReplicaAssignment,
			"Not all brokers have rack information: broker.rack is not set on %v. Set it there, or give the replica assignment yourself.", rackless)
	}
	return place(brokers, existing, count, factor, rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))), nil
}

// TooManyPartitions refuses a topic whose assignment is over AssignmentBytesMax.
func TooManyPartitions(count int) error {
	return meta.Refuse(kerr.InvalidPartitions,
		"The assignment of %d partitions does not fit in one znode (%d bytes); use fewer partitions, or several topics.", count, AssignmentBytesMax)
}

// place chooses the replicas of count new partitions of a topic that already
// has the existing ones. It needs 1 <= factor <= len(brokers). In order of priority:
//
//  1. each partition is spread over the racks as evenly as their sizes allow;
//  2. brokers lead equally many of the topic's partitions, give or take one;
//  3. brokers hold as equal a number of its replicas as the above leaves possible;
//  4. a leader's followers vary, so that its failure does not fall on one broker.
//
// Ties are broken at random, so small topics do not all start on one broker.
func place(brokers []meta.Broker, existing []meta.Assignment, count, factor int, random *rand.Rand) []meta.Assignment {
	p := newPlacement(brokers, existing, random)
	partitions := make([][]*host, count)
	for i := range partitions {
		leader := slices.MinFunc(p, func(a, b *host) int { return a.leaders - b.leaders })
		leader.leaders++
		leader.replicas++
		partitions[i] = append(make([]*host, 0, factor), leader)
	}
	for i := range partitions {
		for len(partitions[i]) < factor {
			partitions[i] = append(partitions[i], p.nextFollower(partitions[i]))
		}
	}
	for p.level(partitions) {
	}
	assignments := make([]meta.Assignment, count)
	for i, replicas := range partitions {
		orderFollowers(replicas)
		for _, replica := range replicas {
			assignments[i].Replicas = append(assignments[i].Replicas, replica.id)
		}
	}
	return assignments
}

// host is a broker and its share of the topic.
type host struct {
	id                meta.BrokerID
	rack              string
	leaders, replicas int
	followers         map[*host]int // how many of its partitions each other host follows
	seconds           map[*host]int // of how many each other host is the second replica
}

// placement is the hosts in the order that breaks ties: one from each rack in turn.
type placement []*host

func newPlacement(brokers []meta.Broker, existing []meta.Assignment, random *rand.Rand) placement {
	var p placement
	hosts := map[meta.BrokerID]*host{}
	turns, rackSizes := map[*host]int{}, map[string]int{}
	for _, i := range random.Perm(len(brokers)) {
		h := &host{id: brokers[i].ID, rack: brokers[i].Rack, followers: map[*host]int{}, seconds: map[*host]int{}}
		p, hosts[h.id], turns[h] = append(p, h), h, rackSizes[h.rack]
		rackSizes[h.rack]++
	}
	slices.SortStableFunc(p, func(a, b *host) int { return turns[a] - turns[b] })
	for _, assignment := range existing {
		for position, id := range assignment.Replicas {
			if h := hosts[id]; h != nil {
				h.replicas++
				if position == 0 {
					h.leaders++
				}
			}
		}
	}
	return p
}

func inRack(replicas []*host, rack string) int {
	count := 0
	for _, replica := range replicas {
		if replica.rack == rack {
			count++
		}
	}
	return count
}

func (p placement) nextFollower(replicas []*host) *host {
	leader := replicas[0]
	var best *host
	for _, h := range p {
		if !slices.Contains(replicas, h) && (best == nil || cmp.Or(
			inRack(replicas, h.rack)-inRack(replicas, best.rack),
			h.replicas-best.replicas,
			leader.followers[h]-leader.followers[best],
		) < 0) {
			best = h
		}
	}
	best.replicas++
	leader.followers[best]++
	return best
}

// slot is one follower's place in a partition.
type slot struct {
	replicas []*host
	position int
}

// fits reports whether h could take the slot without crowding a rack.
func (s slot) fits(h *host) bool {
	holder := s.replicas[s.position]
	return !slices.Contains(s.replicas, h) && (h.rack == holder.rack || inRack(s.replicas, h.rack) < inRack(s.replicas, holder.rack))
}

// level mends what choosing greedily left uneven. It looks, breadth first, for
// a chain of hosts that can each hand a slot to the next and that ends with
// two replicas fewer than it begins. It reports whether it found one.
func (p placement) level(partitions [][]*host) bool {
	slots := map[*host][]slot{}
	for _, replicas := range partitions {
		for position := 1; position < len(replicas); position++ {
			slots[replicas[position]] = append(slots[replicas[position]], slot{replicas, position})
		}
	}
	// A host that a fuller one reached in vain is of no use to an emptier one, so each is visited once.
	unreached := slices.SortedStableFunc(slices.Values(p), func(a, b *host) int { return b.replicas - a.replicas })
	takes := map[*host]slot{}
	for len(unreached) > 0 {
		fullest := unreached[0]
		unreached = unreached[1:]
		for queue := []*host{fullest}; len(queue) > 0; queue = queue[1:] {
			if h := queue[0]; h.replicas <= fullest.replicas-2 {
				h.replicas++
				fullest.replicas--
				for h != fullest {
					taken := takes[h]
					h, taken.replicas[taken.position] = taken.replicas[taken.position], h
				}
				return true
			}
			unreached = slices.DeleteFunc(unreached, func(next *host) bool {
				i := slices.IndexFunc(slots[queue[0]], func(s slot) bool { return s.fits(next) })
				if i >= 0 {
					takes[next], queue = slots[queue[0]][i], append(queue, next)
				}
				return i >= 0
			})
		}
	}
	return false
}

// orderFollowers varies which follower comes second. That one takes over if the leader fails, so this spreads a failed
// broker's leaderships.
func orderFollowers(replicas []*host) {
	leader, followers := replicas[0], replicas[1:]
	slices.SortStableFunc(followers, func(a, b *host) int { return leader.seconds[a] - leader.seconds[b] })
	if len(followers) > 0 {
		leader.seconds[followers[0]]++
	}
}
