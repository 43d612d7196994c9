package logdir

import (
	"math"
	"slices"
	"sort"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
)

// epochRun is a segment's consecutive batches with one leader epoch.
type epochRun struct {
	segment     *segment
	position    int64
	epoch       meta.LeaderEpoch
	first, last meta.Offset
	batches     int
}

func epochAt(epochs []logformat.EpochStart, offset meta.Offset) meta.LeaderEpoch {
	if count := sort.Search(len(epochs), func(i int) bool { return epochs[i].Start > offset }); count > 0 {
		return epochs[count-1].Epoch
	}
	return meta.NoLeaderEpoch
}

// checkEpochs holds leader-epoch-checkpoint against the batches, and leaves in p.epochs what it should say.
func (p *partition) checkEpochs() error {
	path := p.join(logformat.EpochsName)
	data, exists, err := p.dir.read(path)
	if err != nil {
		return err
	}
	cache, damage := logformat.DecodeEpochs(data)
	stored := cache.Entries
	p.correctStrayEpochs(stored)
	fault := func(format string, args ...any) {
		p.badEpochs = true
		p.find(codeEpochs, path, 0, format, args...)
	}
	// An epoch can begin at the very end, and have no records yet.
	p.epochs = slices.DeleteFunc(slices.Clone(stored), func(e logformat.EpochStart) bool { return e.Start > p.end })
	switch run, offset := p.firstDisagreement(stored); {
	case damage != nil:
		fault("the file is unreadable: %v", damage)
	case run != nil && exists:
		fault("it has epoch %d at offset %d, where the log has epoch %d", epochAt(stored, offset), offset, run.epoch)
	case run != nil && p.dir.cleanStop:
		fault("the file is missing")
	case len(p.epochs) < len(stored) && p.atRest():
		fault("it has an epoch that starts at offset %d, but the log ends at %d", stored[len(stored)-1].Start, p.end)
		return nil
	case exists:
		return nil
	}
	p.epochs = p.epochChanges()
	return nil
}

// epochChanges lists the epochs that the batches show.
func (p *partition) epochChanges() (changes []logformat.EpochStart) {
	for _, run := range p.runs {
		if count := len(changes); run.epoch >= 0 && (count == 0 || changes[count-1].Epoch != run.epoch) {
			changes = append(changes, logformat.EpochStart{Epoch: run.epoch, Start: run.first})
		}
	}
	return changes
}

// correctStrayEpochs finds single batches whose epoch, which no checksum covers, is out of order
// and unknown to the file.
func (p *partition) correctStrayEpochs(stored []logformat.EpochStart) {
	for i, run := range p.runs {
		before, after := meta.NoLeaderEpoch, meta.LeaderEpoch(math.MaxInt32)
		if i > 0 {
			before = p.runs[i-1].epoch
		}
		if i+1 < len(p.runs) {
			after = p.runs[i+1].epoch
		}
		listed := epochAt(stored, run.last)
		if run.batches > 1 || before > after || before <= run.epoch && run.epoch <= after || listed == run.epoch {
			continue
		}
		corrected := min(max(listed, before), after)
		p.find(codeBatchEpoch, run.segment.path(logformat.LogSuffix), run.position,
			"the batch at offset %d has leader epoch %d, where its neighbours show that it should be %d", run.first, run.epoch, corrected)
		run.epoch = corrected
		run.segment.restamp = append(run.segment.restamp, run)
	}
}

// firstDisagreement returns a run, and an offset in it, for which the file has another epoch.
func (p *partition) firstDisagreement(stored []logformat.EpochStart) (found *epochRun, at meta.Offset) {
	from, below := p.start, p.end
	if !p.atRest() {
		below = p.recoveryPoint()
	}
	if !p.dir.cleanStop && len(stored) > 0 { // The log's start may have moved since its checkpoint.
		from = max(from, stored[0].Start)
	}
	// Where epochs go back, as when a cluster has lost its ZooKeeper data, the file keeps only the later ones.
	least := meta.LeaderEpoch(math.MaxInt32)
	for _, run := range slices.Backward(p.runs) {
		first, last := max(run.first, from), min(run.last, below-1)
		if run.epoch < 0 || run.epoch > least {
			continue
		}
		least = run.epoch
		for _, offset := range []meta.Offset{last, first} {
			if first <= last && epochAt(stored, offset) != run.epoch {
				found, at = run, offset
			}
		}
	}
	return found, at
}
