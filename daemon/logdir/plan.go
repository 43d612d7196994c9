package logdir

import (
	"maps"
	"slices"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
)

const (
	actionRewrite = "rewrite"
	actionRebuild = "rebuild"
	actionRemove  = "remove"
)

// plan is every change that a repair makes.
type plan struct {
	Repairs
	partitions  []*partitionPlan
	checkpoints map[string]map[meta.PartitionID]meta.Offset
}

type partitionPlan struct {
	*partition
	rewrite   []*segment
	rebuild   map[string]bool // by path
	remove    []string
	producers bool // their state is needed, and so a pass over the whole log
}

func (d *directory) plan() *plan {
	all := &plan{Repairs: Repairs{Findings: d.findings}, checkpoints: map[string]map[meta.PartitionID]meta.Offset{}}
	for _, name := range d.garbled {
		// With no offset for a log, a broker assumes the least: that nothing is synced, replicated, deleted or cleaned.
		all.checkpoints[name] = map[meta.PartitionID]meta.Offset{}
	}
	for _, finding := range d.findings {
		if finding.File == d.join(logformat.IdentityName) {
			all.Unrepaired = append(all.Unrepaired, finding)
		}
	}
	for _, p := range d.partitions {
		switch {
		case len(p.findings) == 0:
		case p.obstacle != "":
			for _, finding := range p.findings {
				finding.Message += "; " + p.name + " is left as it is, because " + p.obstacle
				all.Unrepaired = append(all.Unrepaired, finding)
			}
		default:
			all.add(p.plan())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(all.checkpoints)) {
		all.Changes = append(all.Changes, Change{actionRebuild, d.join(name)})
	}
	if len(all.Losses) > 0 && d.cleanStop {
		all.Changes = append(all.Changes, Change{actionRemove, d.join(logformat.CleanStopName)})
	}
	all.Notes = d.notes
	return all
}

func (all *plan) add(p *partitionPlan) {
	d := p.dir
	all.partitions, all.Losses = append(all.partitions, p), append(all.Losses, p.losses...)
	for _, s := range p.rewrite {
		all.Changes = append(all.Changes, Change{actionRewrite, s.path(logformat.LogSuffix)})
	}
	for _, path := range slices.Sorted(maps.Keys(p.rebuild)) {
		all.Changes = append(all.Changes, Change{actionRebuild, path})
	}
	for _, path := range p.remove {
		all.Changes = append(all.Changes, Change{actionRemove, path})
	}
	for _, name := range checkpointNames {
		if p.checkpoint(name) > p.end {
			all.checkpoints[name] = d.checkpoints[name]
			all.checkpoints[name][p.id] = p.end
		}
	}
	if len(p.losses) > 0 && slices.ContainsFunc(p.segments, func(s *segment) bool { return len(s.transactions) > 0 }) {
		d.note(codeTransactions, d.join(p.name), 0,
			"the log has transactions; if a marker is among the lost records, its transaction stays open or takes the outcome of the producer's next")
	}
}

func (p *partition) plan() *partitionPlan {
	plan := &partitionPlan{partition: p, rebuild: map[string]bool{}}
	for _, s := range p.segments {
		if s.damaged || len(s.restamp) > 0 {
			plan.rewrite = append(plan.rewrite, s)
		}
		// Recovery accepts a gap before a segment only if that has an index.
		if s.damaged || s.offsets.faulty || s.times.faulty || p.unfinished || !s.isDurable() && len(p.losses) > 0 {
			plan.rebuild[s.path(logformat.OffsetIndexSuffix)], plan.rebuild[s.path(logformat.TimeIndexSuffix)] = true, true
		}
		if s.aborted.faulty {
			plan.rebuild[s.path(logformat.AbortedIndexSuffix)], plan.producers = true, true
		}
	}
	for _, offset := range p.badSnapshots {
		// After a clean stop, brokers take the newest snapshot's word for who the producers are.
		plan.rebuild[p.join(logformat.FileName(min(offset, p.end), logformat.SnapshotSuffix))], plan.producers = true, true
		if offset > p.end {
			plan.remove = append(plan.remove, p.join(logformat.FileName(offset, logformat.SnapshotSuffix)))
		}
	}
	for _, base := range p.orphans {
		for _, suffix := range indexSuffixes {
			if p.has(base, suffix) {
				plan.remove = append(plan.remove, p.join(logformat.FileName(base, suffix)))
			}
		}
	}
	if p.badEpochs {
		plan.rebuild[p.join(logformat.EpochsName)] = true
	}
	if p.badTopicID { // The controller supplies it again.
		plan.remove = append(plan.remove, p.join(logformat.TopicIDName))
	}
	return plan
}
