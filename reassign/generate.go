package reassign

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/go-multierror"

	"klamm/daemon/client"
)

// GenerateOptions say what to place where.
type GenerateOptions struct {
	Topics      []string // nil: all
	Brokers     []int32  // empty: all live ones
	IgnoreRacks bool
}

// Proposal is the result of Generate. Current is the plan that undoes Proposed.
type Proposal struct {
	Current  Plan `json:"current"`
	Proposed Plan `json:"proposed"`
}

// Generate proposes a plan that spreads the topics over the brokers, each partition over as
// many racks as it can span. It changes nothing, and the same cluster gives the same plan.
func Generate(ctx context.Context, cluster *client.Cluster, options GenerateOptions) (Proposal, error) {
	moves, layout, err := survey(ctx, cluster, options.Topics)
	if err != nil {
		return Proposal{}, err
	}
	return propose(layout, moves, options)
}

func propose(layout *client.Layout, moves map[client.Partition]client.Move, options GenerateOptions) (Proposal, error) {
	spreader, err := newSpreader(layout, options)
	faults := multierror.Append(nil, err)
	for _, name := range options.Topics {
		_, err := layout.Topic(name)
		faults = multierror.Append(faults, err)
	}
	proposal := Proposal{Current: newPlan(), Proposed: newPlan()}
	for _, topic := range layout.Topics {
		for _, placement := range topic.Partitions {
			partition := client.Partition{Topic: topic.Name, Index: placement.Index}
			current := settledReplicas(partition, placement, moves)
			if len(current) > len(spreader) {
				faults = multierror.Append(faults, fmt.Errorf("topic %s: replication factor %d is larger than the %d brokers to choose from; list more brokers", topic.Name, len(current), len(spreader)))
				break
			}
			proposal.Current.add(partition, current)
			proposal.Proposed.add(partition, spreader.place(current))
		}
	}
	if err := faults.ErrorOrNil(); err != nil {
		return Proposal{}, err
	}
	return proposal, nil
}

// spreader places partitions one at a time, each on the brokers that have been given least.
type spreader []*candidate

type candidate struct {
	client.Broker
	replicas, leaders int
}

func newSpreader(layout *client.Layout, options GenerateOptions) (spreader, error) {
	var faults *multierror.Error
	if len(distinct(options.Brokers)) < len(options.Brokers) {
		faults = multierror.Append(faults, fmt.Errorf("the broker list %v contains a duplicate; name each once", options.Brokers))
	}
	for _, id := range distinct(options.Brokers) {
		if !layout.Live(id) {
			faults = multierror.Append(faults, notLive(id, layout))
		}
	}
	var candidates spreader
	var rackless []int32
	for _, broker := range layout.Brokers {
		if len(options.Brokers) > 0 && !slices.Contains(options.Brokers, broker.ID) {
			continue
		}
		if options.IgnoreRacks {
			broker.Rack = ""
		}
		if broker.Rack == "" {
			rackless = append(rackless, broker.ID)
		}
		candidates = append(candidates, &candidate{Broker: broker})
	}
	if len(rackless) > 0 && len(rackless) < len(candidates) {
		faults = multierror.Append(faults, fmt.Errorf("not all brokers have rack information: set broker.rack on %v, or add --disable-rack-aware", rackless))
	}
	if len(layout.Brokers) == 0 {
		faults = multierror.Append(faults, errors.New("no broker is running"))
	}
	return candidates, faults.ErrorOrNil()
}

// place chooses as many brokers as hold the partition now. Among equally good ones it keeps
// the present holders, in their order.
func (s spreader) place(current []int32) []int32 {
	if len(current) == 0 {
		return nil
	}
	seniority := func(c *candidate) int {
		if position := slices.Index(current, c.ID); position >= 0 {
			return position
		}
		return len(current)
	}
	var chosen []*candidate
	inRack := map[string]int{}
	for range current {
		free := slices.DeleteFunc(slices.Clone(s), func(c *candidate) bool { return slices.Contains(chosen, c) })
		best := slices.MinFunc(free, func(a, b *candidate) int {
			return cmp.Or(inRack[a.Rack]-inRack[b.Rack], a.replicas-b.replicas, seniority(a)-seniority(b))
		})
		best.replicas++
		inRack[best.Rack]++
		chosen = append(chosen, best)
	}
	slices.SortStableFunc(chosen, func(a, b *candidate) int { return seniority(a) - seniority(b) })
	leader := slices.MinFunc(chosen, func(a, b *candidate) int { return a.leaders - b.leaders })
	leader.leaders++
	replicas := []int32{leader.ID}
	for _, follower := range chosen {
		if follower != leader {
			replicas = append(replicas, follower.ID)
		}
	}
	return replicas
}
