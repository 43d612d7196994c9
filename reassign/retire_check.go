package reassign

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize/english"
	"github.com/hashicorp/go-multierror"

	"klamm/daemon/client"
	"klamm/daemon/planner"
)

// plan proposes what is left to do, and refuses what could not be finished or would weaken the cluster.
func (r *retirer) plan(ctx context.Context) (Proposal, error) {
	if err := r.cluster.CheckAllTopicsVisible(ctx); err != nil {
		return Proposal{}, err
	}
	found, err := gatherFacts(ctx, r.cluster, GenerateOptions{})
	if err != nil {
		return Proposal{}, err
	}
	joins := r.result.Enforced && !slices.ContainsFunc(r.result.Brokers, func(id int32) bool {
		stored := found.records[id].Replacement
		return !found.State(id).Leaving() || r.Replacement != nil && (stored == nil || *stored != *r.Replacement)
	})
	proposal, err := r.propose(found)
	if joins { // What stands in its way is then the controller's to say.
		return proposal, nil
	}
	if err != nil {
		return Proposal{}, err
	}
	faults := multierror.Append(nil, roomFaults(found.disks, proposal.Changes, found.moves, "free some space, or add a broker"))
	if !r.Force {
		faults = multierror.Append(faults, checkRacksKept(found, proposal))
	}
	return proposal, faults.ErrorOrNil()
}

// propose takes a move under way that leaves the brokers as decided, so that an interrupted command can carry on.
func (r *retirer) propose(found facts) (Proposal, error) {
	problem := planner.Problem{Goal: planner.LeastChange}
	var names []client.Partition
	holders, sizes, sized := map[int32]bool{}, largestCopies(found.disks), true
	decided := map[int][]int32{}
	for _, topic := range found.Topics {
		for _, placement := range topic.Partitions {
			name := client.Partition{Topic: topic.Name, Index: placement.Index}
			p := planner.Partition{Topic: topic.Name, Replicas: placement.Replicas, SizeBytes: sizes[name], Pinned: !slices.ContainsFunc(placement.Replicas, r.retires)}
			if move, moving := found.moves[name]; moving {
				if p.Replicas = move.Origin(); !p.Pinned && !slices.ContainsFunc(move.Target(), r.retires) {
					decided[len(names)] = move.Target()
				}
			}
			for _, id := range placement.Replicas {
				holders[id] = true
			}
			_, known := sizes[name]
			p.Factor, sized = len(p.Replicas), sized && (known || p.Pinned)
			names, problem.Partitions = append(names, name), append(problem.Partitions, p)
		}
	}
	options := GenerateOptions{Drain: r.result.Brokers, IgnoreRacks: slices.ContainsFunc(found.Brokers, func(b client.Broker) bool {
		return b.Rack == "" && !r.retires(b.ID)
	})}
	problem.Brokers = options.candidates(found, holders)
	solution, err := r.solve(found, names, problem, decided)
	if err == nil && !r.result.Enforced && !r.begun { // Klamm's controller checks the ids itself.
		err = options.faultsOn(found.Layout, holders).ErrorOrNil()
	}
	if err != nil {
		return Proposal{}, err
	}
	return newProposal(found.Layout, names, problem, solution, sized), nil
}

func (r *retirer) solve(found facts, names []client.Partition, problem planner.Problem, decided map[int][]int32) (solution planner.Solution, err error) {
	if r.Replacement != nil {
		solution, err = r.substitute(found, names, problem, decided)
	} else if err = multierror.Append(nil, problemFaults(problem, "add a broker first, or lower it with klamm reassign --generate --replication-factor")...).ErrorOrNil(); err == nil {
		solution = planner.Solve(problem)
	}
	for i := range maps.Keys(decided) {
		if err == nil {
			solution.Replicas[i] = decided[i]
		}
	}
	return solution, err
}

// substitute puts the replacement wherever the retiring broker is.
func (r *retirer) substitute(found facts, names []client.Partition, problem planner.Problem, decided map[int][]int32) (solution planner.Solution, _ error) {
	old, next := r.result.Brokers[0], *r.Replacement
	if !found.Live(next) {
		return solution, notLive(next, found.Layout)
	}
	var shared []client.Partition
	for i, p := range problem.Partitions {
		replicas := slices.Clone(p.Replicas)
		if at := slices.Index(replicas, old); at >= 0 {
			if slices.Contains(replicas, next) && decided[i] == nil {
				shared = append(shared, names[i])
			}
			replicas[at] = next
		}
		solution.Replicas = append(solution.Replicas, replicas)
	}
	if len(shared) > 0 {
		return solution, fmt.Errorf("broker %d cannot take over from broker %d, since both hold %s, such as %s; use an empty broker, or: klamm brokers retire %[2]d",
			next, old, english.Plural(len(shared), "partition", ""), shared[0])
	}
	return solution, nil
}

// checkRacksKept counts only live replicas: a rack that went down with a broker is not lost by retiring that.
func checkRacksKept(found facts, proposal Proposal) error {
	span := func(replicas []int32) int {
		racks := map[string]bool{}
		for _, id := range replicas {
			if rack := found.rackOf(id); rack != "" && found.Live(id) {
				racks[rack] = true
			}
		}
		return len(racks)
	}
	var narrowed []client.Partition
	for i, after := range proposal.Proposed.Partitions {
		if span(after.Replicas) < span(proposal.Current.Partitions[i].Replicas) {
			narrowed = append(narrowed, after.Partition)
		}
	}
	if len(narrowed) == 0 {
		return nil
	}
	return fmt.Errorf("%s would span fewer racks, such as %s; add a broker to the same rack first, or add --force",
		english.Plural(len(narrowed), "partition", ""), narrowed[0])
}
