package reassign

import (
	"context"
	"errors"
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
	BalanceSize  Balance = "size"  // bytes
)

// GenerateOptions say what to place where.
type GenerateOptions struct {
	Topics            []string // nil: all. The others do not count towards a broker's load.
	Brokers           []int32  // empty: all live ones
	Drain             []int32  // to be emptied, whether live or not
	ReplicationFactor int      // zero: as it is
	// Balance defaults to BalanceCount, but with Drain or ReplicationFactor to copying only
	// what those need.
	Balance      Balance
	CopyBytesMax int64 // zero: no limit
	IgnoreRacks  bool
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
}

// BrokerChange is what a plan does to one broker.
type BrokerChange struct {
	Broker int32  `json:"broker"`
	Rack   string `json:"rack"`
	Live   bool   `json:"live"`
	Before Load   `json:"before"`
	After  Load   `json:"after"`
}

// Load is a broker's share of the planned topics.
type Load struct {
	Replicas int    `json:"replicas"`
	Leaders  int    `json:"leaders"` // preferred ones
	Bytes    *int64 `json:"bytes"`   // nil as for BytesToCopy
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
	moves, layout, err := driver.Survey(ctx, cluster, options.Topics)
	if err != nil {
		return Proposal{}, err
	}
	disks, _ := cluster.Disks(ctx, layout.BrokerIDs()) // a silent broker matters only if it leaves a size unknown
	if err := ctx.Err(); errors.Is(err, context.Canceled) {
		return Proposal{}, err
	}
	return propose(layout, moves, largestCopies(disks), options)
}

// largestCopies takes a partition's size from its largest replica, since others may lag.
func largestCopies(disks []client.Disk) map[client.Partition]int64 {
	sizes := map[client.Partition]int64{}
	for _, disk := range disks {
		for partition, size := range disk.SizeBytes {
			sizes[partition] = max(sizes[partition], size)
		}
	}
	return sizes
}

func propose(layout *client.Layout, moves map[client.Partition]client.Move, sizes map[client.Partition]int64, options GenerateOptions) (Proposal, error) {
	problem := planner.Problem{Goal: options.goal(), CopyBytesMax: options.CopyBytesMax}
	var names, unsized []client.Partition
	holders := map[int32]bool{}
	for _, topic := range layout.Topics {
		for _, placement := range topic.Partitions {
			name := client.Partition{Topic: topic.Name, Index: placement.Index}
			p := planner.Partition{Topic: topic.Name, Replicas: driver.Origin(name, placement, moves), Factor: options.ReplicationFactor}
			if p.Factor == 0 {
				p.Factor = len(p.Replicas)
			}
			var sized bool
			if p.SizeBytes, sized = sizes[name]; !sized {
				unsized = append(unsized, name)
			}
			for _, id := range p.Replicas {
				holders[id] = true
			}
			names, problem.Partitions = append(names, name), append(problem.Partitions, p)
		}
	}
	problem.Brokers = options.candidates(layout, holders)
	faults := multierror.Append(options.faultsOn(layout, holders), problemFaults(problem, options)...)
	if len(unsized) > 0 && (options.Balance == BalanceSize || options.CopyBytesMax > 0) {
		faults = multierror.Append(faults, fmt.Errorf("--balance size and --max-bytes need sizes, but no broker reported those of %d partitions, "+
			"such as %s; start a broker that holds it, or plan by count", len(unsized), unsized[0]))
	}
	if err := faults.ErrorOrNil(); err != nil {
		return Proposal{}, err
	}
	return newProposal(layout, names, problem, planner.Solve(problem), len(unsized) == 0), nil
}

func (o GenerateOptions) goal() planner.Goal {
	switch {
	case o.Balance == BalanceSize:
		return planner.EvenBytes
	case o.Balance == "" && (len(o.Drain) > 0 || o.ReplicationFactor > 0):
		return planner.LeastChange
	default:
		return planner.EvenCounts
	}
}

// candidates lists the brokers that may end up with replicas.
func (o GenerateOptions) candidates(layout *client.Layout, holders map[int32]bool) []planner.Broker {
	var brokers []planner.Broker
	for _, broker := range layout.Brokers {
		if o.IgnoreRacks {
			broker.Rack = ""
		}
		brokers = append(brokers, planner.Broker{ID: broker.ID, Rack: broker.Rack})
	}
	for _, id := range slices.Sorted(maps.Keys(holders)) {
		if !layout.Live(id) && o.goal() == planner.LeastChange {
			brokers = append(brokers, planner.Broker{ID: id, Down: true})
		}
	}
	return slices.DeleteFunc(brokers, func(b planner.Broker) bool {
		return slices.Contains(o.Drain, b.ID) || len(o.Brokers) > 0 && !slices.Contains(o.Brokers, b.ID)
	})
}

func (o GenerateOptions) faultsOn(layout *client.Layout, holders map[int32]bool) (faults *multierror.Error) {
	fault := func(format string, args ...any) { faults = multierror.Append(faults, fmt.Errorf(format, args...)) }
	if o.Balance != "" && o.Balance != BalanceCount && o.Balance != BalanceSize {
		fault("cannot balance by %q; use count or size", o.Balance)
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
func problemFaults(problem planner.Problem, options GenerateOptions) (faults []error) {
	var rackless, down []int32
	for _, broker := range problem.Brokers {
		if broker.Down {
			down = append(down, broker.ID)
		} else if broker.Rack == "" {
			rackless = append(rackless, broker.ID)
		}
	}
	up := len(problem.Brokers) - len(down)
	if len(rackless) > 0 && len(rackless) < up {
		faults = append(faults, fmt.Errorf("not all brokers have rack information: set broker.rack on %v, or add --disable-rack-aware", rackless))
	}
	remedy := "add brokers, or lower it with --replication-factor"
	if len(options.Brokers) > 0 {
		remedy = "list more brokers"
	}
	reported := ""
	for _, p := range problem.Partitions {
		room := up
		for _, id := range down {
			if slices.Contains(p.Replicas, id) {
				room++
			}
		}
		if p.Factor > room && p.Topic != reported {
			reported = p.Topic
			faults = append(faults, fmt.Errorf("topic %s: replication factor %d is larger than the %d brokers to choose from; %s", p.Topic, p.Factor, room, remedy))
		}
	}
	return faults
}

func newProposal(layout *client.Layout, names []client.Partition, problem planner.Problem, solution planner.Solution, sized bool) Proposal {
	counter := func() *int64 {
		if sized {
			return new(int64)
		}
		return nil
	}
	proposal := Proposal{Current: newPlan(), Proposed: newPlan(), Changes: newPlan(), BytesToCopy: counter(), Deferred: solution.Deferred}
	brokers := map[int32]*BrokerChange{}
	broker := func(id int32) *BrokerChange {
		if brokers[id] == nil {
			brokers[id] = &BrokerChange{Broker: id, Before: Load{Bytes: counter()}, After: Load{Bytes: counter()}}
		}
		return brokers[id]
	}
	for _, live := range layout.Brokers {
		broker(live.ID).Live, broker(live.ID).Rack = true, live.Rack
	}
	for i, p := range problem.Partitions {
		after := solution.Replicas[i]
		proposal.Current.add(names[i], p.Replicas)
		proposal.Proposed.add(names[i], after)
		if !slices.Equal(p.Replicas, after) {
			proposal.Changes.add(names[i], after)
		}
		for position, id := range p.Replicas {
			broker(id).Before.add(position, p.SizeBytes)
		}
		for position, id := range after {
			broker(id).After.add(position, p.SizeBytes)
			if !slices.Contains(p.Replicas, id) {
				if proposal.ReplicasToCopy++; sized {
					*proposal.BytesToCopy += p.SizeBytes
				}
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(brokers)) {
		proposal.Brokers = append(proposal.Brokers, *brokers[id])
	}
	return proposal
}

func (l *Load) add(position int, sizeBytes int64) {
	if l.Replicas++; position == 0 {
		l.Leaders++
	}
	if l.Bytes != nil {
		*l.Bytes += sizeBytes
	}
}
