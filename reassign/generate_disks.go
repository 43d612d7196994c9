package reassign

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/hashicorp/go-multierror"

	"klamm/daemon/client"
	"klamm/daemon/planner"
	"klamm/reassign/internal/driver"
)

// DiskChange is what a plan does to one log directory.
type DiskChange struct {
	BrokerDir
	BeforeBytes int64 `json:"before_bytes"` // of its replicas
	AfterBytes  int64 `json:"after_bytes"`
}

// diskPlan is a plan that moves replicas only between their brokers' own disks.
type diskPlan struct {
	facts
	options GenerateOptions
	moved   map[client.Partition][]client.JobLogDir
	changes []DiskChange
	copies  int
	bytes   int64
	// deferred has the partitions that CopyBytesMax leaves, or that are moving and so cannot leave a drained directory yet.
	deferred map[client.Partition]bool
}

func proposeDisks(found facts, options GenerateOptions) (Proposal, error) {
	d := diskPlan{facts: found, options: options, moved: map[client.Partition][]client.JobLogDir{}, deferred: map[client.Partition]bool{}}
	faults := multierror.Append(options.faultsOn(found.Layout, nil), d.faults()...)
	disksOf := byBroker(found.disks)
	for _, id := range slices.Sorted(maps.Keys(disksOf)) {
		if d.covers(id) {
			faults = multierror.Append(faults, d.planBroker(disksOf[id]))
		}
	}
	if err := faults.ErrorOrNil(); err != nil {
		return Proposal{}, err
	}
	return d.proposal(), nil
}

func (d *diskPlan) covers(broker int32) bool {
	return len(d.options.Brokers) == 0 || slices.Contains(d.options.Brokers, broker)
}

func (dir BrokerDir) names(disk client.Disk) bool {
	return (dir.Broker < 0 || dir.Broker == disk.Broker) && path.Clean(dir.Path) == path.Clean(disk.Path)
}

func (d *diskPlan) faults() (faults []error) {
	if o := d.options; o.Balance != "" && o.Balance != BalanceDisks || len(o.Drain) > 0 || o.ReplicationFactor != 0 {
		faults = append(faults, errors.New("a plan moves replicas either between brokers or between each broker's disks; make one of each"))
	}
	for _, id := range slices.Sorted(maps.Keys(d.silent)) {
		if d.covers(id) && (d.options.Balance == BalanceDisks || slices.ContainsFunc(d.options.DrainDirs, func(dir BrokerDir) bool { return dir.Broker < 0 || dir.Broker == id })) {
			faults = append(faults, fmt.Errorf("the plan needs the disks of %w; leave it out with --broker-list", d.silent[id]))
		}
	}
	for _, dir := range d.options.DrainDirs {
		switch named := func(disk client.Disk) bool { return dir.names(disk) && d.covers(disk.Broker) }; {
		case dir.Broker >= 0 && !d.Live(dir.Broker):
			faults = append(faults, notLive(dir.Broker, d.Layout))
		case !slices.ContainsFunc(d.disks, named) && d.silent[dir.Broker] == nil:
			faults = append(faults, fmt.Errorf("there is no log dir %s on the brokers planned for; klamm log-dirs --describe lists them", dir.Path))
		}
	}
	return faults
}

func (d *diskPlan) planBroker(all []client.Disk) error {
	broker, planned := all[0].Broker, d.options.planned()
	var (
		paths    []string
		disks    []planner.Disk
		names    []client.Partition
		replicas []planner.DiskReplica
	)
	for _, disk := range all {
		drained := slices.ContainsFunc(d.options.DrainDirs, func(dir BrokerDir) bool { return dir.names(disk) })
		if disk.Failed && drained {
			return fmt.Errorf("log dir %s of broker %d has failed, so nothing can be copied out of it; klamm health says what to do", disk.Path, broker)
		} else if disk.Failed {
			continue
		}
		for _, name := range slices.SortedFunc(maps.Keys(disk.SizeBytes), client.Partition.Compare) {
			placement, _ := d.Placement(name) // a stray has no replicas
			_, moving := d.moves[name]
			wanted := planned(name.Topic) && slices.Contains(placement.Replicas, broker) && (drained || d.options.Balance == BalanceDisks)
			if wanted && moving && drained {
				d.deferred[name] = true
			}
			names, replicas = append(names, name), append(replicas, planner.DiskReplica{Disk: len(disks), SizeBytes: disk.SizeBytes[name], Pinned: !wanted || moving})
		}
		paths = append(paths, disk.Path)
		disks = append(disks, planner.Disk{Volume: disk.Volume, TotalBytes: disk.TotalBytes, UsableBytes: disk.UsableBytes, Cordoned: disk.Cordoned, Drained: drained})
	}
	drains := slices.ContainsFunc(disks, func(disk planner.Disk) bool { return disk.Drained })
	switch open := slices.ContainsFunc(disks, func(disk planner.Disk) bool { return !disk.Drained && !disk.Cordoned }); {
	case drains && !open:
		return fmt.Errorf("broker %d has no other log dir that takes replicas; add one, or empty the broker with: klamm brokers retire %[1]d", broker)
	case open && (drains || d.options.Balance == BalanceDisks):
		d.record(broker, paths, names, replicas, planner.SolveDisks(disks, replicas))
	}
	return nil
}

func (d *diskPlan) record(broker int32, paths []string, names []client.Partition, replicas []planner.DiskReplica, chosen []int) {
	changes := make([]DiskChange, len(paths))
	for i, dir := range paths {
		changes[i].BrokerDir = BrokerDir{broker, dir}
	}
	for i, replica := range replicas {
		to := chosen[i]
		if limit := d.options.CopyBytesMax; to != replica.Disk && limit > 0 && d.bytes+replica.SizeBytes > limit {
			to, d.deferred[names[i]] = replica.Disk, true
		}
		changes[replica.Disk].BeforeBytes += replica.SizeBytes
		if changes[to].AfterBytes += replica.SizeBytes; to != replica.Disk {
			d.moved[names[i]] = append(d.moved[names[i]], client.JobLogDir{Broker: broker, From: paths[replica.Disk], To: paths[to]})
			d.copies, d.bytes = d.copies+1, d.bytes+replica.SizeBytes
		}
	}
	d.changes = append(d.changes, changes...)
}

func (d *diskPlan) proposal() Proposal {
	var (
		names    []client.Partition
		problem  planner.Problem
		solution planner.Solution
	)
	sizes, planned := largestCopies(d.disks), d.options.planned()
	for _, topic := range d.Topics {
		for _, placement := range topic.Partitions {
			name := client.Partition{Topic: topic.Name, Index: placement.Index}
			p := planner.Partition{Replicas: driver.Origin(name, placement, d.moves), SizeBytes: sizes[name], Pinned: !planned(topic.Name)}
			names, problem.Partitions, solution.Replicas = append(names, name), append(problem.Partitions, p), append(solution.Replicas, p.Replicas)
		}
	}
	proposal := newProposal(d.Layout, names, problem, solution, true)
	proposal.Disks, proposal.ReplicasToCopy, proposal.BytesToCopy, proposal.Deferred = d.changes, d.copies, &d.bytes, len(d.deferred)
	for i, after := range proposal.Proposed.Partitions {
		for _, dir := range d.moved[after.Partition] {
			if at := slices.Index(after.Replicas, dir.Broker); at >= 0 {
				proposal.Current.Partitions[i].LogDirs[at], after.LogDirs[at] = dir.From, dir.To
			}
		}
		if len(d.moved[after.Partition]) > 0 {
			proposal.Changes.Partitions = append(proposal.Changes.Partitions, after)
		}
	}
	return proposal
}
