package reassign

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"klamm/reassign/internal/driver"

	"github.com/hashicorp/go-multierror"

	"klamm/daemon/client"
	"klamm/daemon/planner"
)

// Balance says what a plan evens out.
type Balance string

// The things to even out.
const (
	BalanceCount Balance = "count" // replicas
	BalanceSize  Balance = "size"  // bytes, in proportion to the size of each broker's disks
	BalanceLoad  Balance = "load"  // measured traffic: by changing preferred leaders, and by copying only if that is not enough
	BalanceDisks Balance = "disks" // free space, between each broker's own disks
)

// GenerateOptions say what to place where.
type GenerateOptions struct {
	Topics            []string // nil: all
	Brokers           []int32  // empty: all live ones
	Drain             []int32  // to be emptied, whether live or not
	ReplicationFactor int      // zero: as it is
	// Balance defaults to BalanceCount, but with Drain or ReplicationFactor to copying only
	// what those need.
	Balance      Balance
	CopyBytesMax int64 // zero: no limit
	IgnoreRacks  bool

	// CountOtherTopics has those that are not among Topics count towards each broker's load. They always do for BalanceDisks.
	CountOtherTopics bool
	// DrainDirs are to be emptied into their brokers' other directories. That goes only with BalanceDisks, or with no Balance.
	DrainDirs []BrokerDir
}

// BrokerDir is a log directory.
type BrokerDir struct {
	Broker int32  `json:"broker"` // in DrainDirs, -1 for every one that has the path
	Path   string `json:"path"`
}

// Proposal is the result of Generate.
type Proposal struct {
	Current  Plan           `json:"current"`  // undoes Proposed
	Proposed Plan           `json:"proposed"` // every partition, changed or not
	Changes  Plan           `json:"changes"`  // the part of Proposed that differs from Current
	Brokers  []BrokerChange `json:"brokers"`

	ReplicasToCopy int    `json:"replicas_to_copy"`
	BytesToCopy    *int64 `json:"bytes_to_copy"` // nil if no broker could tell some partition's size
	// Deferred counts the partitions that CopyBytesMax leaves for a later plan.
	Deferred int `json:"deferred"`
	// TooHot has, for BalanceLoad, the partitions that alone put their leader above the mean, the hottest first.
	TooHot []client.Partition `json:"too_hot,omitempty"`
	Disks  []DiskChange       `json:"disks,omitempty"` // for BalanceDisks and DrainDirs
}

// BrokerChange is what a plan does to one broker.
type BrokerChange struct {
	Broker int32  `json:"broker"`
	Rack   string `json:"rack"`
	Live   bool   `json:"live"`
	Before Load   `json:"before"`
	After  Load   `json:"after"`

	State client.BrokerState `json:"state"`
}

// Load is a broker's share of the topics that count.
type Load struct {
	Replicas int    `json:"replicas"`
	Leaders  int    `json:"leaders"` // preferred ones
	Bytes    *int64 `json:"bytes"`   // nil as for BytesToCopy
	// BytesPerSecond, for BalanceLoad, is its traffic in and out once its preferred partitions are led by it.
	BytesPerSecond *int64 `json:"bytes_per_second,omitempty"`
}

// Generate proposes a plan. In order of priority: each partition spans as many racks as it
// can, brokers are as even as the racks allow, as few replicas as possible are copied, each
// topic is spread over the brokers, and preferred leaders are even. It changes nothing, and
// the same cluster gives the same plan. A plan for all topics is refused if the caller may not see them all.
func Generate(ctx context.Context, cluster *client.Cluster, options GenerateOptions) (Proposal, error) {
	if options.Topics == nil {
		if err := cluster.CheckAllTopicsVisible(ctx); err != nil {
			return Proposal{}, err
		}
	}
	found, err := gatherFacts(ctx, cluster, options)
	if err != nil {
		return Proposal{}, err
	}
	if options.betweenDisks() {
		return proposeDisks(found, options)
	}
	return propose(found, options)
}

func (o GenerateOptions) betweenDisks() bool {
	return o.Balance == BalanceDisks || len(o.DrainDirs) > 0
}

// planned returns a test of whether a topic may be moved.
func (o GenerateOptions) planned() func(topic string) bool {
	topics := driver.Distinct(o.Topics)
	return func(topic string) bool {
		_, named := slices.BinarySearch(topics, topic)
		return named || o.Topics == nil
	}
}

func propose(found facts, options GenerateOptions) (Proposal, error) {
	problem := planner.Problem{Goal: options.goal(), CopyBytesMax: options.CopyBytesMax}
	var names, unsized []client.Partition
	holders, sizes, planned := map[int32]bool{}, largestCopies(found.disks), options.planned()
	for _, topic := range found.Topics {
		for _, placement := range topic.Partitions {
			name := client.Partition{Topic: topic.Name, Index: placement.Index}
			p := planner.Partition{
				Topic: topic.Name, Replicas: driver.Origin(name, placement, found.moves), Pinned: !planned(topic.Name),
				BytesInPerSecond: float64(found.traffic[name].BytesIn), BytesOutPerSecond: float64(found.traffic[name].BytesOut),
			}
			if p.Factor = len(p.Replicas); options.ReplicationFactor != 0 && !p.Pinned {
				p.Factor = options.ReplicationFactor
			}
			var sized bool
			if p.SizeBytes, sized = sizes[name]; !sized && !p.Pinned {
				unsized = append(unsized, name)
			}
			for _, id := range p.Replicas {
				holders[id] = holders[id] || !p.Pinned
			}
			names, problem.Partitions = append(names, name), append(problem.Partitions, p)
		}
	}
	problem.Brokers = options.candidates(found, holders)
	remedy := "add brokers, or lower it with --replication-factor"
	if len(options.Brokers) > 0 {
		remedy = "list more brokers"
	}
	faults := multierror.Append(options.faultsOn(found.Layout, holders), problemFaults(problem, remedy)...)
	if len(unsized) > 0 && (options.Balance == BalanceSize || options.CopyBytesMax > 0) {
		faults = multierror.Append(faults, fmt.Errorf("--balance size and --max-bytes need sizes, but no broker reported those of %d partitions, "+
			"such as %s; start a broker that holds it, or plan by count", len(unsized), unsized[0]))
	}
	if err := faults.ErrorOrNil(); err != nil {
		return Proposal{}, err
	}
	return newProposal(found.Layout, names, problem, planner.Solve(problem), len(unsized) == 0), nil
}

func (o GenerateOptions) goal() planner.Goal {
	switch {
	case o.Balance == BalanceSize:
		return planner.EvenBytes
	case o.Balance == BalanceLoad:
		return planner.EvenLoad
	case o.Balance == "" && (len(o.Drain) > 0 || o.ReplicationFactor > 0):
		return planner.LeastChange
	default:
		return planner.EvenCounts
	}
}

// candidates lists the brokers that may end up with replicas. One in maintenance keeps its own even while it is down.
func (o GenerateOptions) candidates(found facts, holders map[int32]bool) []planner.Broker {
	var brokers []planner.Broker
	disksOf, downKeep := byBroker(found.disks), o.goal() == planner.LeastChange || o.goal() == planner.EvenLoad
	for _, id := range driver.Distinct(slices.AppendSeq(found.BrokerIDs(), maps.Keys(holders))) {
		state, offered := found.State(id), spaceOn(disksOf[id])
		b := planner.Broker{ID: id, Maintenance: state == client.Maintenance, CapacityBytes: offered.capacityBytes, RoomBytes: offered.roomBytes}
		b.Down = !found.Live(id) && !b.Maintenance
		b.Cordoned = state != client.Active || len(disksOf[id]) > 0 && !slices.ContainsFunc(disksOf[id], takesReplicas)
		if !o.IgnoreRacks && !b.Down {
			b.Rack = found.rackOf(id)
		}
		if wanted := !slices.Contains(o.Drain, id) && (len(o.Brokers) == 0 || slices.Contains(o.Brokers, id)); wanted && !state.Leaving() && (downKeep || !b.Down) {
			brokers = append(brokers, b)
		}
	}
	return brokers
}

func (o GenerateOptions) faultsOn(layout *client.Layout, holders map[int32]bool) (faults *multierror.Error) {
	fault := func(format string, args ...any) { faults = multierror.Append(faults, fmt.Errorf(format, args...)) }
	if !slices.Contains([]Balance{"", BalanceCount, BalanceSize, BalanceLoad, BalanceDisks}, o.Balance) {
		fault("cannot balance by %q; use count, size, load or disks", o.Balance)
	}
	if o.ReplicationFactor < 0 || o.CopyBytesMax < 0 {
		fault("the replication factor and the limit on bytes cannot be negative")
	}
	if len(driver.Distinct(o.Brokers)) < len(o.Brokers) {
		fault("the broker list %v contains a duplicate; name each once", o.Brokers)
	}
	for _, id := range driver.Distinct(o.Brokers) {
		if !layout.Live(id) {
			fault("%w", notLive(id, layout))
		}
	}
	for _, id := range driver.Distinct(o.Drain) {
		if slices.Contains(o.Brokers, id) {
			fault("broker %d cannot both be drained and be in the broker list", id)
		} else if !layout.Live(id) && !holders[id] {
			fault("there is nothing to drain: broker %d is not running and holds none of these partitions; the live brokers are %v", id, layout.BrokerIDs())
		}
	}
	for _, name := range o.Topics {
		if _, err := layout.Topic(name); err != nil {
			fault("%w", err)
		}
	}
	if len(layout.Brokers) == 0 {
		fault("no broker is running")
	}
	return faults
}

// problemFaults says why there can be no plan.
func problemFaults(problem planner.Problem, remedy string) (faults []error) {
	var rackless, closed []int32
	for _, broker := range problem.Brokers {
		if broker.Down || broker.Cordoned {
			closed = append(closed, broker.ID)
		} else if broker.Rack == "" {
			rackless = append(rackless, broker.ID)
		}
	}
	up := len(problem.Brokers) - len(closed)
	if len(rackless) > 0 && len(rackless) < up {
		faults = append(faults, fmt.Errorf("not all brokers have rack information: set broker.rack on %v, or add --disable-rack-aware", rackless))
	}
	if slices.ContainsFunc(problem.Brokers, func(b planner.Broker) bool { return b.Cordoned && !b.Down }) {
		remedy += "; klamm brokers shows those that take no new replicas"
	}
	reported := ""
	for _, p := range problem.Partitions {
		room := up
		for _, id := range closed {
			if slices.Contains(p.Replicas, id) {
				room++
			}
		}
		if p.Factor > room && !p.Pinned && p.Topic != reported {
			reported = p.Topic
			faults = append(faults, fmt.Errorf("topic %s: replication factor %d is larger than the %d brokers to choose from; %s", p.Topic, p.Factor, room, remedy))
		}
	}
	return faults
}
