// Package reassign moves partitions between brokers: it reads and proposes plans, and starts,
// follows, cancels and rolls back their moves. It works on Klamm and on Apache Kafka.
//
// Functions return values and never print; the JSON form of those values is what the commands
// print with --output json. A plan is checked whole before anything is written, and an error
// lists every fault. Waiting ends at the context's deadline, with the result so far and an
// error that matches client.ErrPending.
package reassign

import (
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/hashicorp/go-multierror"

	"klamm/daemon/client"
)

// anyLogDir leaves the choice of directory to the broker.
const anyLogDir = "any"

// Plan says where partitions should be. Its JSON form is Kafka's reassignment file.
type Plan struct {
	Version    int          `json:"version"` // of the file format: 1
	Partitions []Assignment `json:"partitions"`
}

// Assignment is the brokers that should hold a partition, the preferred leader first.
type Assignment struct {
	client.Partition
	Replicas []int32 `json:"replicas"`
	// LogDirs is empty, or has for each replica an absolute path or "any".
	LogDirs []string `json:"log_dirs,omitempty"`
}

func newPlan() Plan { return Plan{Version: 1, Partitions: []Assignment{}} }

func (p *Plan) add(partition client.Partition, replicas []int32) {
	p.Partitions = append(p.Partitions, Assignment{
		Partition: partition, Replicas: replicas, LogDirs: slices.Repeat([]string{anyLogDir}, len(replicas)),
	})
}

// sorted returns a copy in the order that results are given in.
func (p Plan) sorted() Plan {
	p.Partitions = slices.SortedStableFunc(slices.Values(p.Partitions), func(a, b Assignment) int { return a.Compare(b.Partition) })
	return p
}

// topics is never nil, which would stand for all.
func (p Plan) topics() []string {
	topics := []string{}
	for _, assignment := range p.Partitions {
		topics = append(topics, assignment.Topic)
	}
	return distinct(topics)
}

// wants reports whether a sorted plan has that target for the partition.
func (p Plan) wants(partition client.Partition, target []int32) bool {
	i, found := p.find(partition)
	return found && slices.Equal(p.Partitions[i].Replicas, target)
}

func (p Plan) find(partition client.Partition) (index int, found bool) {
	return slices.BinarySearchFunc(p.Partitions, partition, Assignment.Compare)
}

func distinct[T int32 | string](values []T) []T {
	values = append([]T{}, values...)
	slices.Sort(values)
	return slices.Compact(values)
}

// faults are those that show without looking at a cluster.
func (a Assignment) faults() []error {
	var faults []error
	fault := func(format string, args ...any) {
		faults = append(faults, fmt.Errorf("%s: %s", a.Partition, fmt.Sprintf(format, args...)))
	}
	if len(a.Replicas) == 0 {
		fault("the replica list is empty; name at least one broker")
	}
	if len(distinct(a.Replicas)) < len(a.Replicas) {
		fault("replicas %v contain a duplicate; a broker can hold only one copy", a.Replicas)
	}
	if len(a.LogDirs) > 0 && len(a.LogDirs) != len(a.Replicas) {
		fault("%d log_dirs for %d replicas; give one for each, or leave log_dirs out", len(a.LogDirs), len(a.Replicas))
	}
	for _, dir := range a.LogDirs {
		if dir != anyLogDir && !path.IsAbs(dir) {
			fault(`log dir %q must be "any" or an absolute path`, dir)
		}
	}
	return faults
}

// faults checks a sorted plan, which need not have come from ReadPlan.
func (p Plan) faults() *multierror.Error {
	var faults *multierror.Error
	for i, assignment := range p.Partitions {
		faults = multierror.Append(faults, assignment.faults()...)
		if i > 0 && p.Partitions[i-1].Partition == assignment.Partition {
			faults = multierror.Append(faults, fmt.Errorf("%s: duplicate entry; remove one", assignment.Partition))
		}
	}
	return faults
}

// faultsOn checks a plan against the cluster. A broker that is down may keep a replica, but
// cannot receive one.
func (p Plan) faultsOn(layout *client.Layout) *multierror.Error {
	faults := p.faults()
	for _, assignment := range p.Partitions {
		placement, err := layout.Placement(assignment.Partition)
		faults = multierror.Append(faults, err)
		for _, broker := range distinct(assignment.Replicas) {
			if !layout.Live(broker) && !slices.Contains(placement.Replicas, broker) {
				faults = multierror.Append(faults, fmt.Errorf("%s: %w", assignment.Partition, notLive(broker, layout)))
			}
		}
	}
	return faults
}

func notLive(broker int32, layout *client.Layout) error {
	return fmt.Errorf("broker %d is down or does not exist; the live brokers are %v", broker, layout.BrokerIDs())
}

// survey reads the moves under way and then the topics, so that a move that ends in between
// is seen as running, never as having ended somewhere else.
func survey(ctx context.Context, cluster *client.Cluster, topics []string) (map[client.Partition]client.Move, *client.Layout, error) {
	moves, err := cluster.Moves(ctx)
	if err != nil {
		return nil, nil, err
	}
	layout, err := cluster.Layout(ctx, topics)
	return moves, layout, err
}

// settledReplicas is where a partition is, not counting copies that a move is still filling.
func settledReplicas(partition client.Partition, placement client.Placement, moves map[client.Partition]client.Move) []int32 {
	if move, moving := moves[partition]; moving {
		return move.Origin()
	}
	return placement.Replicas
}
