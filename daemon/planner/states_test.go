package planner

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"klamm/daemon/internal/meta"
)

func TestEveryGoalHonoursStatesAndPins(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		problem := smallProblem(t, rapid.SampledFrom([]Goal{EvenCounts, EvenBytes, LeastChange, EvenLoad}).Draw(t, "goal"), 6, 20)
		closed := Broker{ID: int32(len(problem.Brokers)), Rack: problem.Brokers[0].Rack, Cordoned: true, Maintenance: rapid.Bool().Draw(t, "maintenance")}
		problem.Brokers = append(problem.Brokers, closed)
		for i := range problem.Partitions {
			p := &problem.Partitions[i]
			p.Factor, p.Pinned, p.BytesInPerSecond = len(p.Replicas), rapid.IntRange(0, 3).Draw(t, "pinned") == 0, rapid.Float64Range(0, 1e6).Draw(t, "in")
		}
		for i, after := range Solve(problem).Replicas {
			before := problem.Partitions[i]
			switch {
			case len(after) != before.Factor || meta.HasDuplicate(meta.BrokerIDs(after)), before.Pinned && !slices.Equal(after, before.Replicas):
			case slices.Contains(after, closed.ID) != slices.Contains(before.Replicas, closed.ID):
			case closed.Maintenance && (after[0] == closed.ID) != (before.Replicas[0] == closed.ID):
			case racksSpanned(problem, after) < racksSpanned(problem, before.Replicas):
			default:
				continue
			}
			t.Fatalf("%+v became %v", before, after)
		}
	})
}

func bytesOn(problem Problem) []int64 {
	held := make([]int64, len(problem.Brokers))
	for i, after := range Solve(problem).Replicas {
		held[after[0]] += problem.Partitions[i].SizeBytes
	}
	return held
}

func TestDisksFillInProportionAndNoneBeyondItsRoom(t *testing.T) {
	problem := Problem{
		Goal: EvenBytes, Partitions: slices.Repeat([]Partition{{Replicas: []int32{0}, Factor: 1, SizeBytes: 10}}, 40),
		Brokers: []Broker{{ID: 0, CapacityBytes: 1000, RoomBytes: 600}, {ID: 1, CapacityBytes: 3000, RoomBytes: 3000}},
	}
	if held := bytesOn(problem); !slices.Equal(held, []int64{100, 300}) {
		t.Errorf("the brokers hold %v", held)
	}
	problem.Brokers[1].RoomBytes = 55
	if held := bytesOn(problem); !slices.Equal(held, []int64{350, 50}) {
		t.Errorf("with little room, the brokers hold %v", held)
	}
}

func TestLoadIsEvenedByLeadersFirstAndByCopiesOnlyThen(t *testing.T) {
	problem := Problem{Goal: EvenLoad, Brokers: []Broker{{ID: 0}, {ID: 1}}}
	problem.Partitions = slices.Repeat([]Partition{{Replicas: []int32{0, 1}, Factor: 2, SizeBytes: 10, BytesOutPerSecond: 1000}}, 6)
	if held := bytesOn(problem); !slices.Equal(held, []int64{30, 30}) {
		t.Errorf("the brokers lead %v", held)
	}
	problem.Brokers = append(problem.Brokers, Broker{ID: 2})
	solution := Solve(problem)
	if copies := slices.DeleteFunc(solution.Replicas, func(after []int32) bool { return !slices.Contains(after, 2) }); len(copies) != 2 || len(solution.TooHot) > 0 {
		t.Errorf("the new broker gets %v; too hot: %v", copies, solution.TooHot)
	}
	problem.Partitions[4].BytesOutPerSecond = 50_000
	if hot := Solve(problem).TooHot; !slices.Equal(hot, []int{4}) {
		t.Errorf("too hot: %v", hot)
	}
}

func TestABrokersDisksEndEquallyFree(t *testing.T) {
	replicas := slices.Repeat([]DiskReplica{{SizeBytes: 10 << 30}}, 30)
	disks := []Disk{{Volume: "a", TotalBytes: 1000 << 30, UsableBytes: 700 << 30}, {Volume: "b", TotalBytes: 2000 << 30, UsableBytes: 2000 << 30}, {Volume: "c", Cordoned: true}}
	count := func(disk int) int {
		return len(slices.DeleteFunc(SolveDisks(disks, replicas), func(chosen int) bool { return chosen != disk }))
	}
	if count(0) != 10 || count(1) != 20 {
		t.Errorf("the disks get %d and %d", count(0), count(1))
	}
	if disks[1].UsableBytes = 1400 << 30; count(0) != 30 {
		t.Errorf("beside other files, the first disk keeps %d", count(0))
	}
	if disks[0].Drained = true; count(1) != 30 {
		t.Errorf("a drain gives the second disk %d", count(1))
	}
}
