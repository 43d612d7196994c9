package balancer

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"klamm/daemon/internal/intent"
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
)

func rackless(count int) []string { return make([]string, count) }

func TestADeadBrokerIsHealedAfterItsTimeAndOnlyInAModeThatAllowsIt(t *testing.T) {
	w := newWorld(t, intent.Advise, rackless(4)...)
	w.addEvenly(8, 3, 4, gib)
	w.want(w.look(), Balanced)
	w.hosts[3].Live = false
	verdict := w.look()
	if w.want(verdict, Holding, "broker 3 has been down for"); len(verdict.Next.Moves) != 6 || verdict.Next.CopyBytes != 6*gib {
		t.Errorf("the advice is %+v", verdict.Next)
	}
	w.want(w.lookFor(time.Hour), Advising)
	w.wanted.Mode = intent.Off
	w.want(w.look(), Holding, "its mode is off")
	w.wantJobs(0)

	// Healing waits neither for a new controller to settle nor for any history of the load.
	w.wanted.Mode, w.settings.Sustain = intent.Heal, day
	w.want(w.look(), Moving)
	w.want(w.lookFor(10*time.Minute), Balanced)
	w.wantHeld(8, 8, 8, 0)
}

func TestAFlappingBrokerIsNeverHealed(t *testing.T) {
	w := newWorld(t, intent.Full, rackless(4)...)
	w.addEvenly(8, 3, 4, gib)
	for i := range 20 {
		w.hosts[3].Live = i%2 == 1
		w.lookFor(25 * time.Minute)
	}
	w.wantJobs(0)
}

func TestAFailedLogIsReplacedAtOnceAndALeaderlessOneIsLeftAlone(t *testing.T) {
	w := newWorld(t, intent.Heal, rackless(4)...)
	w.add(1, gib, 0, 1)
	w.add(1, gib, 1)
	w.parts[0].Failed, w.parts[1].Failed = []meta.BrokerID{1}, []meta.BrokerID{1}
	w.want(w.look(), Moving)
	if w.want(w.lookFor(5*time.Minute), Holding, "no leader to copy from"); slices.Contains(w.parts[0].Replicas, 1) || w.parts[1].Replicas[0] != 1 {
		t.Errorf("got %v and %v", w.parts[0].Replicas, w.parts[1].Replicas)
	}
}

func TestHealingGoesOnlyWhereThereIsRoomAndAFreshReport(t *testing.T) {
	w := newWorld(t, intent.Heal, rackless(6)...)
	w.add(4, 100*gib, 0, 1)
	w.hosts[1].Live, w.hosts[2].silent, w.hosts[3].State = false, true, meta.Cordoned
	w.hosts[4].volumesBytes, w.hosts[5].volumesBytes = []int64{50 * gib}, []int64{350 * gib}
	w.want(w.lookFor(6*time.Hour), Holding, "1 partition lacks a copy, and has no room")
	w.wantHeld(4, 1, 0, 0, 0, 3)
}

func TestALargeLossHoldsEverythingForADay(t *testing.T) {
	for words, dead := range map[string][]int{"over a third": {0, 1, 2, 3}, "all brokers of rack a": {0, 4}} {
		w := newWorld(t, intent.Full, "a", "b", "c", "d", "a", "b", "c", "d", "e")
		w.addEvenly(18, 5, 9, gib)
		for _, id := range dead {
			w.hosts[id].Live = false
		}
		w.want(w.lookFor(23*time.Hour), Holding, words)
		w.wantJobs(0)
		if w.lookFor(2 * time.Hour); w.held()[0] > 0 {
			t.Errorf("%s: the brokers still hold %v", words, w.held())
		}
	}
}

func TestMaintenanceExcusesABrokerUntilItsTimeIsUp(t *testing.T) {
	w := newWorld(t, intent.Heal, rackless(4)...)
	w.addEvenly(8, 3, 4, gib)
	w.hosts[3].Live, w.hosts[3].State, w.hosts[3].Until = false, meta.Maintenance, w.now.Add(2*time.Hour)
	w.want(w.lookFor(119*time.Minute), Holding, "down for maintenance")
	w.wantJobs(0)
	w.lookFor(time.Hour)
	w.wantHeld(8, 8, 8, 0)
}

func TestRacksAreMendedWithoutChangingTheLeader(t *testing.T) {
	w := newWorld(t, intent.Heal, "a", "a", "b", "c")
	w.add(1, gib, 1, 0, 2)
	w.want(w.look(), Holding, "the controller has just changed")
	if w.lookFor(time.Hour); !slices.Equal(w.parts[0].Replicas, []meta.BrokerID{1, 3, 2}) {
		t.Errorf("got %v", w.parts[0].Replicas)
	}
}

func TestAFullDiskIsRelievedWithinItsBrokerFirst(t *testing.T) {
	w := newWorld(t, intent.Heal, rackless(2)...)
	w.add(79, gib, 0)
	w.hosts[0].volumesBytes = []int64{100 * gib, 8 * gib}
	w.lookFor(time.Hour)
	w.wantJobs(0)
	w.add(3, gib, 0)
	w.lookFor(time.Hour)
	within := len(slices.DeleteFunc(slices.Clone(w.parts), func(p *part) bool { return p.disk[0] == 0 }))
	if w.wantJobs(1); within != 6 || w.held()[1] < 6 || w.held()[1] > 7 {
		t.Errorf("%d replicas changed disks, and the brokers hold %v", within, w.held())
	}
}

func TestEveningOutStartsAtAFifthAndStopsWithinATenth(t *testing.T) {
	w := newWorld(t, intent.Full, rackless(2)...)
	w.add(118, 0, 0)
	w.add(82, 0, 1)
	w.want(w.lookFor(time.Hour), Balanced)
	w.add(10, 0, 0)
	w.want(w.lookFor(10*time.Minute), Holding, "the imbalance has lasted 9m")
	w.want(w.lookFor(time.Hour), Balanced)
	if w.wantJobs(1); w.held()[0] > 115 || w.held()[0] < 106 {
		t.Errorf("the brokers hold %v", w.held())
	}
}

func TestTrivialLoadsMoveNothing(t *testing.T) {
	w := newWorld(t, intent.Full, rackless(3)...)
	w.add(1, gib/2, 0, 1)
	w.add(1, 0, 0, 2)
	w.parts[0].in = 100 << 10
	w.want(w.lookFor(day), Balanced)
	w.wantJobs(0)
}

func TestHotLeadersAreSpreadWithoutCopyingAndOneTooHotIsNamed(t *testing.T) {
	w := newWorld(t, intent.Full, rackless(3)...)
	w.addEvenly(9, 3, 3, gib)
	for _, i := range []int{0, 3, 6} {
		w.parts[i].in = 20 << 20
	}
	w.want(w.lookFor(time.Hour), Balanced)
	leaders := []meta.BrokerID{w.parts[0].Leader, w.parts[3].Leader, w.parts[6].Leader}
	if meta.HasDuplicate(leaders) || w.copiedBytes[job.Optimise] > 0 {
		t.Errorf("the hot partitions are led by %v, after %v bytes", leaders, w.copiedBytes)
	}
	w.parts[1].out = 2 * gib
	if verdict := w.lookFor(day); !slices.Equal(verdict.TooHot, []meta.PartitionID{w.parts[1].ID}) || verdict.State != Balanced {
		t.Errorf("got %+v", verdict)
	}
}

// lopsided has an empty broker, which the balancer is about to fill.
func lopsided(t *testing.T) *world {
	w := newWorld(t, intent.Full, rackless(4)...)
	w.addEvenly(60, 2, 3, 10*gib)
	w.lookFor(w.settings.Sustain)
	w.wantJobs(0)
	return w
}

func TestUnrestHoldsOptimising(t *testing.T) {
	for words, disturb := range map[string]func(*world){
		"a rolling restart":          func(w *world) { w.rolling = true },
		"broker 1 is in maintenance": func(w *world) { w.hosts[1].State = meta.Maintenance },
		"under-replicated":           func(w *world) { w.hosts[1].Live = false },
		"did not report":             func(w *world) { w.hosts[1].silent = true },
		"an operator's moves": func(w *world) {
			w.parts[0].Assignment = meta.Assignment{Replicas: []meta.BrokerID{0, 1, 2}, Adding: []meta.BrokerID{2}}
		},
	} {
		w := lopsided(t)
		disturb(w)
		w.want(w.lookFor(20*time.Minute), Holding, words)
		w.wantJobs(0)
	}
}

func TestUnrestStopsAJobThatOptimises(t *testing.T) {
	w := lopsided(t)
	w.want(w.look(), Moving)
	w.rolling = true
	if verdict := w.look(); !slices.Equal(verdict.Stop, []job.ID{1}) {
		t.Errorf("got %+v", verdict)
	}
}

func TestWhatAnOperatorMovedRestsForADayUnderAnyController(t *testing.T) {
	w := lopsided(t)
	for _, p := range w.parts {
		w.doings.NoteMove(p.ID, Operator)
	}
	w.want(w.look(), Holding, "moved lately")
	stored, err := json.Marshal(w.balancer.Memory)
	if w.balancer = New(w.now, Memory{}); err != nil || json.Unmarshal(stored, &w.balancer.Memory) != nil {
		t.Fatal(err)
	}
	w.lookFor(day - time.Minute)
	w.wantJobs(0)
	if w.want(w.lookFor(8*time.Hour), Balanced); w.held()[3] < 27 {
		t.Errorf("the brokers hold %v", w.held())
	}
}

func TestMemoryStaysWithinAZnode(t *testing.T) {
	w := newWorld(t, intent.Advise)
	for i := range 200_000 {
		w.doings.NoteMove(meta.PartitionID{Topic: fmt.Sprint("a-topic-with-a-long-name-", i/10), Index: int32(i % 10)}, Operator)
	}
	w.look()
	if stored, err := json.Marshal(w.balancer.Memory); err != nil || len(stored) > 900_000 || !w.balancer.rests(meta.PartitionID{Topic: "a-topic-with-a-long-name-7"}) {
		t.Errorf("%d bytes, %v", len(stored), err)
	}
}

func TestCancellingItsJobPausesItUntilTheModeIsSetAgain(t *testing.T) {
	w := lopsided(t)
	w.look()
	w.jobs, w.doings.Cancelled = nil, 1
	w.want(w.lookFor(day), Holding, "an operator cancelled its job 1")
	w.wantJobs(1)
	w.wanted.LastJob = 1
	w.want(w.look(), Moving)
}

func TestTheThrottleBacksOffButStaysAboveTheWrites(t *testing.T) {
	w := lopsided(t)
	w.look()
	j := w.jobs[0]
	j.Spec.Paused, w.parts[j.Plan[0].Partition.Index].in = true, 4<<20
	var rates []int64
	for range 4 {
		w.doings.ISRShrank = true
		w.look()
		rates = append(rates, j.Spec.BytesPerSecond>>20)
	}
	w.lookFor(10 * time.Minute)
	if rates = append(rates, j.Spec.BytesPerSecond>>20); !slices.Equal(rates, []int64{25, 12, 11, 11, 50}) {
		t.Errorf("the throttle went through %v MiB/s", rates)
	}
	j.Spec.BytesPerSecond, w.doings.ISRShrank = 70<<20, true
	if w.look(); j.Spec.BytesPerSecond != 70<<20 {
		t.Errorf("an operator's throttle became %d", j.Spec.BytesPerSecond)
	}
}

func TestARetirementIsPlannedInAnyModeAndAgainUntilNothingIsLeft(t *testing.T) {
	w := newWorld(t, intent.Off, rackless(4)...)
	w.addEvenly(8, 2, 4, gib)
	w.hosts[3].State, w.hosts[3].BytesPerSecond = meta.Retiring, 1<<20
	w.look()
	w.add(1, gib, 3, 0)
	w.add(1, gib, 0, 1, 2, 3)
	verdict := w.lookFor(2 * time.Hour)
	if w.wantJobs(2); w.held()[3] != 1 || w.started[1].BytesPerSecond != 1<<20 || !strings.Contains(verdict.Obstacles[3], "t-9 has no other broker") {
		t.Errorf("the brokers hold %v; %+v", w.held(), verdict)
	}
}

func TestAReplacementTakesExactlyTheSamePositions(t *testing.T) {
	w := newWorld(t, intent.Advise, rackless(5)...)
	w.addEvenly(3, 2, 3, gib)
	w.hosts[1].Live, w.hosts[1].State, w.hosts[1].Replacement, w.hosts[4].Live = false, meta.Retiring, new(meta.BrokerID(4)), false
	if verdict := w.look(); !strings.Contains(verdict.Obstacles[1], "waits for the replacement") {
		t.Errorf("got %+v", verdict)
	}
	w.hosts[4].Live = true
	if w.lookFor(time.Hour); fmt.Sprint(w.parts[0].Replicas, w.parts[1].Replicas, w.parts[2].Replicas) != "[0 4] [4 2] [2 0]" {
		t.Errorf("the brokers hold %v", w.held())
	}
}
