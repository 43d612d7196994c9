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
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/reassign/internal/driver"

	"github.com/hashicorp/go-multierror"

	"klamm/daemon/client"
	"klamm/daemon/planner"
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

// moves is a sorted plan as the engines take it.
func (p Plan) moves() driver.Plan {
	moves := make(driver.Plan, len(p.Partitions))
	for i, assignment := range p.Partitions {
		moves[i] = client.JobMove{Partition: assignment.Partition, To: assignment.Replicas}
		for at, dir := range assignment.LogDirs {
			if dir != anyLogDir && at < len(assignment.Replicas) {
				moves[i].LogDirs = append(moves[i].LogDirs, client.JobLogDir{Broker: assignment.Replicas[at], To: path.Clean(dir)})
			}
		}
	}
	return moves
}

// PlanOf is the plan that would make a job's moves, or those that the balancer advises.
func PlanOf(moves []client.JobMove) Plan {
	plan := newPlan()
	for _, move := range moves {
		plan.add(move.Partition, move.To)
		for _, dir := range move.LogDirs {
			plan.nameLogDir(dir.Broker, dir.To)
		}
	}
	return plan
}

// addWayBack adds what undoes a move.
func (p *Plan) addWayBack(move client.JobMove) {
	p.add(move.Partition, move.From)
	for _, dir := range move.LogDirs {
		if driver.ChangesDisk(dir) {
			p.nameLogDir(dir.Broker, dir.From)
		}
	}
}

// nameLogDir gives a directory to the broker's replica in the last assignment, if it has one.
func (p *Plan) nameLogDir(broker int32, dir string) {
	last := p.Partitions[len(p.Partitions)-1]
	if at := slices.Index(last.Replicas, broker); at >= 0 {
		last.LogDirs[at] = dir
	}
}

// faults are those that show without looking at a cluster.
func (a Assignment) faults() []error {
	var faults []error
	fault := func(format string, args ...any) {
		faults = append(faults, fmt.Errorf("%s: %s", a.Partition, fmt.Sprintf(format, args...)))
	}
	if err := planner.CheckReplicas(a.Replicas); err != nil {
		fault("%v", err)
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

// faultsOn checks a sorted plan against the cluster.
func (p Plan) faultsOn(ctx context.Context, cluster *client.Cluster, now driver.Snapshot) *multierror.Error {
	faults := p.faults()
	var changes []client.Change
	for _, assignment := range p.Partitions {
		_, err := now.Layout.Placement(assignment.Partition)
		// A move that is under way stays acceptable although its destination is down, so that its throttle can be changed.
		if faults = multierror.Append(faults, err); err == nil && !slices.Equal(assignment.Replicas, now.Target(assignment.Partition)) {
			changes = append(changes, client.Change{Partition: assignment.Partition, Kind: client.Reassignment, Target: assignment.Replicas})
		}
	}
	return multierror.Append(faults, refusals(ctx, cluster, now.Layout, changes)...)
}

// refusals lists the changes that the controller would refuse, each with its reason.
func refusals(ctx context.Context, cluster *client.Cluster, layout *client.Layout, changes []client.Change) (faults []error) {
	forecasts, err := cluster.Preview(ctx, changes)
	if err != nil {
		return []error{err}
	}
	for i, forecast := range forecasts {
		down := slices.DeleteFunc(driver.Distinct(forecast.Unavailable), layout.Live)
		for _, broker := range down {
			faults = append(faults, fmt.Errorf("%s: %w", changes[i].Partition, notLive(broker, layout)))
		}
		// A faulty list has been reported already, and a move that has just ended needs no cancelling.
		reported := len(down) > 0 || changes[i].Kind == client.Reassignment && planner.CheckReplicas(changes[i].Target) != nil
		if forecast.Refusal != nil && !reported && !errors.Is(forecast.Refusal, kerr.NoReassignmentInProgress) {
			faults = append(faults, fmt.Errorf("%s: %w", changes[i].Partition, forecast.Refusal))
		}
	}
	return faults
}

func notLive(broker int32, layout *client.Layout) error {
	return fmt.Errorf("broker %d is down or does not exist; the live brokers are %v", broker, layout.BrokerIDs())
}
