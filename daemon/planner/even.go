package planner

import (
	"math"
	"math/rand/v2"
	"slices"
)

// evenCounts makes loads as even as they can be, with the fewest copies.
//
// This is minimum-cost flow by successive shortest paths. The residual graph is contracted to
// one node a broker, so a search costs the same however many slots there are: an edge says
// that some slot can move from one broker to the other, for one copy more, as many, or one
// fewer. A filled board has the fewest copies for its loads, and moving along a cheapest path
// keeps that true. When no path improves the loads, or the copies at equally good loads, the
// board is optimal.
func (b *board) evenCounts() {
	e := newExchange(b)
	for {
		path, units := e.bestPath()
		if path == nil {
			return
		}
		for units > 0 && e.push(path) {
			units--
		}
	}
}

// exchange is the contracted graph.
type exchange struct {
	*board
	// ways counts the slots that can move, by source, destination, and change in copies plus one.
	ways [][][3]int32
	// held lists the slots that can leave each broker. They are shuffled and read in rotation,
	// so that any few of them are a fair sample of topics.
	held   [][]int32
	cursor []int
	sample int

	rackUse, price []int // scratch space of tally
}

type edge struct {
	from, to broker
	copies   int
}

func newExchange(b *board) *exchange {
	brokers := len(b.load)
	e := &exchange{
		board: b, ways: make([][][3]int32, brokers), held: make([][]int32, brokers), cursor: make([]int, brokers),
		rackUse: make([]int, brokers), price: slices.Repeat([]int{priceCopy}, brokers),
		sample: max(4, 1_000_000/(len(b.slots)+1)), // bounds the work of a plan that moves every slot
	}
	for from := range e.ways {
		e.ways[from] = make([][3]int32, brokers)
	}
	for i := range b.slots {
		s := &b.slots[i]
		e.count(s, 1)
		for _, on := range s.now[s.pinned:] {
			e.held[on] = append(e.held[on], int32(i))
		}
	}
	fixed := rand.New(rand.NewPCG(1, 1))
	for _, held := range e.held {
		fixed.Shuffle(len(held), func(i, j int) { held[i], held[j] = held[j], held[i] })
	}
	return e
}

// count adds a slot's possible moves to ways, or takes them out. It is canMove for all pairs
// at once, and most of the planner's work.
func (e *exchange) count(s *slot, change int32) {
	rack, rackUse, price := e.rack, e.rackUse, e.price
	for _, on := range s.was {
		price[on] = priceFree
	}
	for _, on := range s.now {
		rackUse[rack[on]]++
		price[on] = priceTaken
	}
	for _, from := range s.now[s.pinned:] {
		ways, refund := e.ways[from], s.copies(from)
		rackUse[rack[from]]--
		spare := rackUse[rack[from]] > 0
		for _, to := range s.choices {
			if price[to] != priceTaken && (spare || rackUse[rack[to]] == 0) {
				ways[to][price[to]-refund+1] += change
			}
		}
		rackUse[rack[from]]++
	}
	for _, on := range s.was {
		price[on] = priceCopy
	}
	for _, on := range s.now {
		rackUse[rack[on]], price[on] = 0, priceCopy
	}
}

// What it takes to put the slot being tallied on a broker.
const (
	priceFree = iota
	priceCopy
	priceTaken
)

// route is the best known way to bring a broker one more slot.
type route struct {
	origin       broker
	originLoad   int
	copies, hops int
	last         edge
}

// beats prefers fewer hops last, because on such a path no move can block a later one.
func (r *route) beats(other *route) bool {
	if r.originLoad != other.originLoad {
		return r.originLoad > other.originLoad
	}
	return r.copies < other.copies || r.copies == other.copies && r.hops < other.hops
}

// routes is Bellman-Ford from every broker at once.
func (e *exchange) routes() []route {
	routes, stale := make([]route, len(e.load)), make([]bool, len(e.load))
	for on, load := range e.load {
		routes[on], stale[on] = route{origin: broker(on), originLoad: load}, true
	}
	for slices.Contains(stale, true) {
		for from := range routes {
			if !stale[from] {
				continue
			}
			stale[from] = false
			for to := range e.ways[from] {
				cheapest := slices.IndexFunc(e.ways[from][to][:], func(count int32) bool { return count > 0 })
				if cheapest < 0 || routes[from].originLoad < routes[to].originLoad {
					continue
				}
				next := routes[from]
				next.last = edge{broker(from), broker(to), cheapest - 1}
				next.copies += next.last.copies
				if next.hops++; next.beats(&routes[to]) {
					routes[to], stale[to] = next, true
				}
			}
		}
	}
	return routes
}

// bestPath returns the path that helps most, or nil, and how often to use it before looking again.
func (e *exchange) bestPath() (path []edge, units int) {
	routes := e.routes()
	end, gap, copies := -1, 1, 0 // across a gap of one, a move only swaps two loads
	for on, r := range routes {
		if wide := r.originLoad - e.load[on]; wide > gap || wide == gap && r.copies < copies {
			end, gap, copies = on, wide, r.copies
		}
	}
	if end < 0 {
		return nil, 0
	}
	for r := routes[end]; r.hops > 0; r = routes[r.last.from] {
		path = append(path, r.last)
	}
	slices.Reverse(path)

	// Going part of the way to the mean of the brokers within reach rarely has to be undone.
	top, total, brokers := routes[end].originLoad, 0, 0
	for on, r := range routes {
		if r.originLoad == top && (r.hops > 0 || broker(on) == routes[end].origin) {
			total, brokers = total+e.load[on], brokers+1
		}
	}
	mean := total / brokers
	return path, max(1, min(top-mean, mean-e.load[end])/4)
}

// push moves one slot along each edge or, if some edge has run out, changes nothing.
func (e *exchange) push(path []edge) bool {
	if len(path) == 0 {
		return true
	}
	step := path[0]
	if e.ways[step.from][step.to][step.copies+1] == 0 {
		return false
	}
	chosen := e.choose(step)
	e.shift(chosen, step.from, step.to)
	if e.push(path[1:]) {
		return true
	}
	e.shift(chosen, step.to, step.from)
	return false
}

// choose picks, among a sample of the slots that can take an edge, the one whose topic gains most.
func (e *exchange) choose(step edge) (chosen int32) {
	held, best := e.held[step.from], math.MinInt
	wanted := min(e.sample, int(e.ways[step.from][step.to][step.copies+1]))
	for looked := 0; wanted > 0 && (best == math.MinInt || looked < 2*e.sample); looked++ {
		e.cursor[step.from] = (e.cursor[step.from] + 1) % len(held)
		i := held[e.cursor[step.from]]
		if s := &e.slots[i]; s.copies(step.to)-s.copies(step.from) == step.copies && e.canMove(s, step.from, step.to) {
			wanted--
			if gain := e.crowding(s, step.from, step.to); gain > best {
				chosen, best = i, gain
			}
		}
	}
	return chosen
}

func (e *exchange) shift(i int32, from, to broker) {
	s := &e.slots[i]
	e.count(s, -1)
	e.move(s, from, to)
	e.count(s, 1)
	held := e.held[from]
	at := e.cursor[from] % len(held)
	for held[at] != i { // it was usually read a moment ago
		at = (at + len(held) - 1) % len(held)
	}
	held[at] = held[len(held)-1]
	e.held[from], e.held[to] = held[:len(held)-1], append(e.held[to], i)
}
