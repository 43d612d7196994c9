package evenout

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"klamm/daemon/internal/meta"
)

const (
	// stepsWeighedMax bounds the work by count and not by time, so that every machine gives the same answer.
	stepsWeighedMax = 50_000_000
	// exchangesTried is how many steps one way are each tried with every step back.
	exchangesTried = 8
	// copyShareMin is the part of a broker's load that is always worth a copy. Less is too, if it is not far below the average replica's.
	copyShareMin = 0.005
	// yieldMin is the part of a broker's load that copies must shift for each part of its bytes that they copy. Without it a
	// broker that cannot reach the mean, as beside a hot key, has large replicas swapped for next to nothing.
	yieldMin = 0.75
	// gainMin keeps rounding errors from counting as progress.
	gainMin = 1e-12
)

type load [measures]float64

func (l load) minus(other load) load {
	for m := range l {
		l[m] -= other[m]
	}
	return l
}

type host struct {
	Broker
	excess  load // over its share
	perUnit load // the deviation that one unit makes; zero for a measure that does not count
	held    []int
	changes int // so far, to tell whether a pair is worth another look
}

func (h *host) deviation(m Measure) float64 { return h.excess[m] * h.perUnit[m] }

type part struct {
	now             []meta.BrokerID
	leading, follow load
}

// step gives a replica, or only a leadership, from one host to another.
type step struct {
	partition int
	from, to  *host
	shifted   load
	cost      float64 // zero unless it copies
}

type pair struct {
	heavy, light *host
	measure      Measure
	copying      bool
}

type search struct {
	Problem
	tolerance float64
	hosts     []*host
	hostOf    map[meta.BrokerID]*host
	racks     map[meta.BrokerID]string
	parts     []part

	average     load // of one replica
	changed     map[int][]meta.BrokerID
	copiedBytes int64
	stuck       map[pair]int // to the sum of the two hosts' changes when nothing helped
	weighed     int
}

func newSearch(problem Problem, tolerance float64) *search {
	s := &search{
		Problem: problem, tolerance: tolerance, hostOf: map[meta.BrokerID]*host{}, parts: make([]part, len(problem.Partitions)),
		racks: map[meta.BrokerID]string{}, changed: map[int][]meta.BrokerID{}, stuck: map[pair]int{},
	}
	for _, b := range problem.Brokers {
		if s.racks[b.ID] = b.Rack; !b.Closed {
			s.hostOf[b.ID] = &host{Broker: b}
			s.hosts = append(s.hosts, s.hostOf[b.ID])
		}
	}
	hot, countedMax := tooHot(problem)
	var total load
	for i, p := range problem.Partitions {
		size, count := float64(p.SizeBytes), len(p.Replicas)
		s.parts[i] = part{p.Replicas, load{1, 1, size, p.Flow.Carried(0, count)}, load{1, 0, size, p.Flow.Carried(1, count)}}
		if counted := &s.parts[i]; slices.Contains(hot, i) {
			counted.follow[Traffic] *= countedMax / counted.leading[Traffic]
			counted.leading[Traffic] = countedMax
		}
		for position, id := range p.Replicas {
			if h := s.hostOf[id]; h != nil {
				for m, amount := range s.parts[i].at(position) {
					h.excess[m], total[m] = h.excess[m]+amount, total[m]+amount
				}
				if !p.Pinned {
					h.held = append(h.held, i)
				}
			}
		}
	}
	s.share(total)
	return s
}

func (p *part) at(position int) load {
	if position == 0 {
		return p.leading
	}
	return p.follow
}

// share takes from each host's load what it should have.
func (s *search) share(total load) {
	capacityBytes, known := 0.0, true
	for _, h := range s.hosts {
		capacityBytes, known = capacityBytes+float64(h.CapacityBytes), known && h.CapacityBytes > 0
	}
	for m := range measures {
		s.average[m] = total[m] / max(total[Replicas], 1)
	}
	for m, trivial := range s.Trivial {
		for _, h := range s.hosts {
			share := total[m] / float64(len(s.hosts))
			if m == Bytes && known {
				share = total[m] * float64(h.CapacityBytes) / capacityBytes
			}
			// A trivial difference comes to a tenth at most, however small the mean.
			h.excess[m], h.perUnit[m] = h.excess[m]-share, 1/max(share, 10*trivial, 1)
		}
	}
}

// penalty leaves a host free within half the tolerance, so that a measure that is even does not hold back one that is not.
func (s *search) penalty(h *host, gained load) (sum float64) {
	for m := range measures {
		if beyond := math.Abs((h.excess[m]+gained[m])*h.perUnit[m]) - s.tolerance/2; beyond > 0 {
			sum += beyond * beyond
		}
	}
	return sum
}

// improve takes the best step between the first two hosts that have one, beginning with those furthest apart.
func (s *search) improve(copying bool) bool {
	var pairs []pair
	for m := range measures {
		for _, heavy := range s.hosts {
			for _, light := range s.hosts {
				p, high, low := pair{heavy, light, m, copying && m != Leaders}, heavy.deviation(m), light.deviation(m)
				if high-low > s.tolerance && max(high, -low) > s.tolerance && s.stuck[p] != heavy.changes+light.changes+1 {
					pairs = append(pairs, p)
				}
			}
		}
	}
	s.weighed += len(s.hosts) * len(s.hosts)
	gap := func(p pair) float64 { return p.heavy.deviation(p.measure) - p.light.deviation(p.measure) }
	slices.SortStableFunc(pairs, func(a, b pair) int { return cmp.Compare(gap(b), gap(a)) })
	for _, p := range pairs {
		if s.weighed > stepsWeighedMax {
			return false
		}
		if steps := s.bestSteps(p); steps != nil {
			for _, taken := range steps {
				s.take(taken)
			}
			return true
		}
		s.stuck[p] = p.heavy.changes + p.light.changes + 1
	}
	return false
}

// bestSteps is one step or, if none helps, one each way.
func (s *search) bestSteps(p pair) (best []step) {
	before, bestScore := s.penalty(p.heavy, load{})+s.penalty(p.light, load{}), 0.0
	worthCopying := min(copyShareMin/p.heavy.perUnit[p.measure], s.average[p.measure]/2)
	consider := func(shifted load, cost float64, steps ...step) {
		if s.weighed++; shifted[p.measure] <= 0 || cost > 0 && shifted[p.measure] < worthCopying {
			return
		}
		copiedBytes := 0.0
		for _, one := range steps {
			if one.cost > 0 {
				copiedBytes += s.parts[one.partition].follow[Bytes]
			}
		}
		if shifted[p.measure]*p.heavy.perUnit[p.measure] < yieldMin*copiedBytes*p.heavy.perUnit[Bytes] {
			return
		}
		gain := before - s.penalty(p.heavy, load{}.minus(shifted)) - s.penalty(p.light, shifted)
		const free = 1e-9
		if score := gain / max(cost, free); gain > gainMin && score > bestScore && s.allows(steps) {
			best, bestScore = append(best[:0], steps...), score
		}
	}
	var forth []step
	for one := range s.steps(p.heavy, p.light, p.copying) {
		if consider(one.shifted, one.cost, one); one.shifted[p.measure] > 0 {
			forth = append(forth, one)
		}
	}
	if best != nil || len(forth) == 0 {
		return best
	}
	// Those nearest to half the gap leave the least for the step back to make up.
	half := (p.heavy.excess[p.measure] - p.light.excess[p.measure]) / 2
	slices.SortStableFunc(forth, func(a, b step) int {
		return cmp.Compare(math.Abs(a.shifted[p.measure]-half), math.Abs(b.shifted[p.measure]-half))
	})
	for back := range s.steps(p.light, p.heavy, p.copying) {
		for _, one := range forth[:min(len(forth), exchangesTried)] {
			if one.partition != back.partition {
				consider(one.shifted.minus(back.shifted), one.cost+back.cost, one, back)
			}
		}
	}
	return best
}

func (s *search) steps(from, to *host, copying bool) iter.Seq[step] {
	return func(yield func(step) bool) {
		s.weighed += len(from.held) / 8 // looking is much cheaper than weighing
		for _, i := range from.held {
			p, one := &s.parts[i], step{partition: i, from: from, to: to}
			switch position := slices.Index(p.now, from.ID); {
			case slices.Contains(p.now, to.ID) && position == 0:
				one.shifted = p.leading.minus(p.follow)
			case copying && !slices.Contains(p.now, to.ID) && s.keepsRacks(p.now, from, to):
				// Even an empty replica costs something to move.
				one.shifted, one.cost = p.at(position), 0.2+p.follow[Bytes]/max(s.average[Bytes], 1)
			default:
				continue
			}
			if !yield(one) {
				return
			}
		}
	}
}

func (s *search) keepsRacks(replicas []meta.BrokerID, from, to *host) bool {
	inRack := func(rack string) (count int) {
		for _, id := range replicas {
			if rack != "" && s.racks[id] == rack {
				count++
			}
		}
		return count
	}
	return from.Rack == to.Rack || inRack(to.Rack) == 0 || inRack(from.Rack) > 1
}

// allows checks the limits.
func (s *search) allows(steps []step) bool {
	changes, copiedBytes := len(s.changed), s.copiedBytes
	for _, one := range steps {
		if s.changed[one.partition] == nil {
			changes++
		}
		if sizeBytes := s.Partitions[one.partition].SizeBytes; one.cost > 0 {
			if copiedBytes += sizeBytes; one.to.CapacityBytes > 0 && sizeBytes > one.to.RoomBytes {
				return false
			}
		}
	}
	fits := s.CopyBytesMax == 0 || copiedBytes <= max(s.CopyBytesMax, s.copiedBytes) || s.FirstCopyAnySize && s.copiedBytes == 0
	return fits && (s.ChangesMax == 0 || changes <= s.ChangesMax)
}

// take gives no credit for the room that a replica leaves, since it goes only once its copy is whole.
func (s *search) take(one step) {
	i, from, to := one.partition, one.from, one.to
	now := slices.Clone(s.parts[i].now)
	if one.cost == 0 {
		now[slices.Index(now, to.ID)], now[0] = from.ID, to.ID
	} else {
		now[slices.Index(now, from.ID)] = to.ID
		from.held, to.held = slices.DeleteFunc(from.held, func(other int) bool { return other == i }), append(to.held, i)
		s.copiedBytes, to.RoomBytes = s.copiedBytes+s.Partitions[i].SizeBytes, to.RoomBytes-s.Partitions[i].SizeBytes
	}
	from.excess, to.excess = from.excess.minus(one.shifted), to.excess.minus(load{}.minus(one.shifted))
	from.changes, to.changes = from.changes+1, to.changes+1
	if s.parts[i].now, s.changed[i] = now, now; slices.Equal(now, s.Partitions[i].Replicas) {
		delete(s.changed, i)
	}
}
