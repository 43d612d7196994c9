package balancer

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"klamm/daemon/internal/intent"
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/load"
	"klamm/daemon/internal/meta"
)

const gib, day = 1 << 30, 24 * time.Hour

// world is a cluster around the balancer. It stands in for the brokers, and for the controller's driving of jobs.
type world struct {
	t        testing.TB
	now      time.Time
	settings Settings
	balancer *Balancer
	wanted   intent.Balancer
	rolling  bool
	doings   Doings

	hosts []*host
	parts []*part
	jobs  []*job.Job
	last  job.ID

	started     []*Plan
	copiedBytes map[job.Purpose]int64
}

type host struct {
	Broker
	volumesBytes []int64
	silent       bool
}

type part struct {
	Partition
	sizeBytes int64
	in, out   float64
	leftBytes int64                 // of the move under way
	disk      map[meta.BrokerID]int // the first, unless it has moved
}

func newWorld(t testing.TB, mode intent.Mode, racks ...string) *world {
	w := &world{
		t: t, now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), wanted: intent.Balancer{Mode: mode}, copiedBytes: map[job.Purpose]int64{},
		settings: Settings{Interval: time.Minute, Sustain: 15 * time.Minute, DeadBroker: 30 * time.Minute, BytesPerSecond: 50 << 20},
	}
	w.balancer = New(w.now, Memory{})
	for _, rack := range racks {
		w.addBroker(rack)
	}
	return w
}

func (w *world) addBroker(rack string) {
	h := &host{Broker: Broker{ID: meta.BrokerID(len(w.hosts)), Rack: rack, Live: true}, volumesBytes: []int64{10_000 * gib}}
	w.hosts = append(w.hosts, h)
}

// add makes so many partitions with the same replicas.
func (w *world) add(count int, sizeBytes int64, replicas ...meta.BrokerID) {
	for range count {
		p := &part{sizeBytes: sizeBytes, disk: map[meta.BrokerID]int{}}
		p.ID, p.Replicas = meta.PartitionID{Topic: "t", Index: int32(len(w.parts))}, replicas
		w.parts = append(w.parts, p)
	}
}

// addEvenly deals out partitions over the first brokers.
func (w *world) addEvenly(count, factor, brokers int, sizeBytes int64) {
	for i := range count {
		var replicas []meta.BrokerID
		for position := range factor {
			replicas = append(replicas, meta.BrokerID((i+position)%brokers))
		}
		w.add(1, sizeBytes, replicas...)
	}
}

func diskPath(disk int) string { return "/" + string(rune('a'+disk)) }

func (w *world) survey() Cluster {
	cluster := Cluster{LastJob: w.last, Wanted: w.wanted, Rolling: w.rolling, Doings: w.doings}
	w.doings = Doings{}
	for _, h := range w.hosts {
		b := h.Broker
		if h.Live && !h.silent {
			b.Rates = load.PartitionRates{}
			for i, totalBytes := range h.volumesBytes {
				b.Dirs = append(b.Dirs, meta.LogDir{Path: diskPath(i), Volume: diskPath(i), TotalBytes: totalBytes, UsableBytes: totalBytes, SizeBytes: map[meta.PartitionID]int64{}})
			}
		}
		cluster.Brokers = append(cluster.Brokers, b)
	}
	for _, p := range w.parts {
		p.ISR = meta.Keep(p.Origin(), func(id meta.BrokerID) bool { return w.hosts[id].Live && !slices.Contains(p.Failed, id) })
		p.Leader = append(slices.Clone(p.ISR), meta.NoBroker)[0]
		for _, id := range p.ISR {
			if b := &cluster.Brokers[id]; b.Dirs != nil {
				dir := &b.Dirs[p.disk[id]]
				if dir.SizeBytes[p.ID], dir.UsableBytes = p.sizeBytes, dir.UsableBytes-p.sizeBytes; id == p.Leader {
					b.Rates[p.ID] = load.Rates{load.BytesIn: p.in, load.BytesOut: p.out}
				}
			}
		}
		cluster.Partitions = append(cluster.Partitions, p.Partition)
	}
	for _, j := range w.jobs {
		cluster.Jobs = append(cluster.Jobs, *j)
	}
	return cluster
}

// look lets one interval pass, and does what the balancer then says.
func (w *world) look() Verdict {
	w.now = w.now.Add(w.settings.Interval)
	w.copy()
	verdict := w.balancer.Look(w.now, w.settings, w.survey())
	for _, j := range w.jobs {
		for i, mark := range j.Status.Moves {
			if mark == job.Waiting && slices.Contains(verdict.Stop, j.ID) {
				j.Status.Moves[i] = job.Cancelled
			}
		}
		for _, limits := range verdict.Limits {
			if limits.Job == j.ID {
				j.Spec = limits.Apply(j.Spec)
			}
		}
	}
	if verdict.Retirement != nil {
		w.store(verdict.Retirement)
	} else if verdict.Start {
		w.store(verdict.Next)
		w.balancer.Started(w.now, w.last, verdict.Next)
	}
	return verdict
}

// lookFor returns the last verdict.
func (w *world) lookFor(length time.Duration) (verdict Verdict) {
	for end := w.now.Add(length); w.now.Before(end); {
		verdict = w.look()
	}
	return verdict
}

// store checks the package's invariants.
func (w *world) store(plan *Plan) {
	if err := plan.Moves.Check(); err != nil {
		w.t.Fatal(err)
	}
	for _, move := range plan.Moves {
		for _, id := range meta.Without(move.To, w.parts[move.Partition.Index].Replicas...) {
			if h := w.hosts[id]; !h.Live || h.silent || h.State != meta.Active {
				w.t.Fatalf("%v: a new replica for broker %d", move.Partition, id)
			}
		}
		if len(move.To) != len(move.From) {
			w.t.Fatalf("%v: from %v to %v", move.Partition, move.From, move.To)
		}
	}
	w.last++
	w.started = append(w.started, plan)
	w.jobs = append(w.jobs, &job.Job{
		ID: w.last, Plan: plan.Moves, Status: job.Status{Moves: job.AllWaiting(len(plan.Moves))},
		Spec: job.Spec{Automatic: &plan.Automatic, BytesPerSecond: plan.BytesPerSecond, MovesPerBrokerMax: plan.MovesPerBrokerMax},
	})
}

// copy gives each broker one interval at each job's throttle, for one move after another.
func (w *world) copy() {
	for _, j := range w.jobs {
		spentBytes := map[meta.BrokerID]int64{}
		for i, move := range j.Plan {
			if j.Status.Moves[i].Open() {
				j.Status.Moves[i] = w.advance(j, i, w.parts[move.Partition.Index], spentBytes)
			}
		}
	}
	w.jobs = slices.DeleteFunc(w.jobs, func(j *job.Job) bool { return !slices.ContainsFunc(j.Status.Moves, job.MoveState.Open) })
}

func (w *world) advance(j *job.Job, index int, p *part, spentBytes map[meta.BrokerID]int64) job.MoveState {
	move, mark := j.Plan[index], j.Status.Moves[index]
	adding := meta.Without(move.To, move.From...)
	budgetBytes := int64(w.settings.Interval.Seconds()) * cmp.Or(j.Spec.BytesPerSecond, gib)
	down := func(id meta.BrokerID) bool { return !w.hosts[id].Live }
	for _, id := range adding {
		budgetBytes = min(budgetBytes, int64(w.settings.Interval.Seconds())*cmp.Or(j.Spec.BytesPerSecond, gib)-spentBytes[id])
	}
	switch {
	case mark == job.Started && p.Moving() && !slices.Equal(p.Target(), move.To):
		return job.Superseded
	case mark == job.Waiting && slices.ContainsFunc(adding, down):
		return job.Cancelled
	case j.Spec.Paused || budgetBytes <= 0 || slices.ContainsFunc(adding, down):
		return mark
	case mark == job.Waiting:
		p.leftBytes = p.sizeBytes * int64(min(len(adding), 1))
		p.Assignment = meta.Assignment{Replicas: slices.Concat(move.To, meta.Without(move.From, move.To...)), Adding: adding, Removing: meta.Without(move.From, move.To...)}
		w.doings.NoteMove(p.ID, Controller)
	}
	copiedBytes := min(p.leftBytes, budgetBytes)
	for _, id := range adding {
		spentBytes[id] += copiedBytes
		w.copiedBytes[j.Spec.Automatic.Purpose] += copiedBytes
	}
	if p.leftBytes -= copiedBytes; p.leftBytes > 0 || slices.ContainsFunc(move.To, down) {
		return job.Started
	}
	p.Assignment, p.Failed = meta.Assignment{Replicas: move.To}, meta.Keep(p.Failed, func(id meta.BrokerID) bool { return slices.Contains(move.To, id) })
	for _, dir := range move.LogDirs {
		p.disk[dir.Broker] = int(dir.To[1] - 'a')
	}
	return job.Done
}

// held counts each broker's replicas.
func (w *world) held() []int {
	counts := make([]int, len(w.hosts))
	for _, p := range w.parts {
		for _, id := range p.Replicas {
			counts[id]++
		}
	}
	return counts
}

func (w *world) wantHeld(counts ...int) {
	if w.t.Helper(); !slices.Equal(w.held(), counts) {
		w.t.Errorf("the brokers hold %v, want %v", w.held(), counts)
	}
}

// want checks a verdict's state, and that its holds have the words.
func (w *world) want(verdict Verdict, state State, words ...string) {
	w.t.Helper()
	holds := strings.Join(verdict.Holds, "; ")
	if verdict.State != state || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(holds, word) }) {
		w.t.Errorf("it is %s, with holds %q; want %s, with %q", verdict.State, holds, state, words)
	}
}

func (w *world) wantJobs(count int) {
	if w.t.Helper(); len(w.started) != count {
		w.t.Fatalf("%d jobs were started, want %d: %+v", len(w.started), count, w.started)
	}
}
