package planner

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"klamm/daemon/internal/meta"

	"pgregory.net/rapid"
)

// smallProblem has replicas on brokers that are not listed too, and those must leave.
func smallProblem(t *rapid.T, goal Goal, brokersMax, partitionsMax int) Problem {
	problem := Problem{Goal: goal}
	racks := rapid.SampledFrom([][]string{{""}, {"x", "y"}, {"x", "y", "z"}}).Draw(t, "racks")
	brokers := rapid.IntRange(1, brokersMax).Draw(t, "brokers")
	for id := range brokers {
		problem.Brokers = append(problem.Brokers, Broker{ID: int32(id), Rack: rapid.SampledFrom(racks).Draw(t, "rack")})
	}
	for range rapid.IntRange(1, partitionsMax).Draw(t, "partitions") {
		p := Partition{
			Topic:     rapid.SampledFrom([]string{"a", "b"}).Draw(t, "topic"),
			Replicas:  rapid.SliceOfNDistinct(rapid.Int32Range(0, int32(brokers)), 1, min(3, brokers), rapid.ID).Draw(t, "replicas"),
			SizeBytes: rapid.Int64Range(0, 1000).Draw(t, "size"),
		}
		if p.Factor = len(p.Replicas); rapid.IntRange(0, 3).Draw(t, "refactor") == 3 {
			p.Factor = rapid.IntRange(1, min(4, brokers)).Draw(t, "factor")
		}
		problem.Partitions = append(problem.Partitions, p)
	}
	return problem
}

func racksSpanned(problem Problem, ids []int32) int {
	racks := map[string]bool{}
	for _, id := range ids {
		if rack := problem.Brokers[id].Rack; rack != "" {
			racks[rack] = true
		} else {
			racks[fmt.Sprint(id)] = true
		}
	}
	return len(racks)
}

// score is the first four aims in order; less is better. It shares no code with the planner.
func score(problem Problem, after [][]int32) []int {
	var racks, squares, copies, topicSquares int
	var load [8]int
	var ofTopic [2][8]int
	for i, p := range problem.Partitions {
		racks -= racksSpanned(problem, after[i])
		for _, id := range after[i] {
			squares, topicSquares = squares+2*load[id]+1, topicSquares+2*ofTopic[p.Topic[0]-'a'][id]+1
			load[id]++
			ofTopic[p.Topic[0]-'a'][id]++
			if !slices.Contains(p.Replicas, id) {
				copies++
			}
		}
	}
	return []int{racks, squares, copies, topicSquares}
}

// leastScore tries every combination of one option for each partition.
func leastScore(options [][][]int32, chosen [][]int32, score func([][]int32) []int) (least []int) {
	if len(chosen) == len(options) {
		return score(chosen)
	}
	for _, option := range options[len(chosen)] {
		if got := leastScore(options, append(chosen, option), score); least == nil || slices.Compare(got, least) < 0 {
			least = got
		}
	}
	return least
}

func survivors(problem Problem, p Partition) []int32 {
	return meta.Without(p.Replicas, []int32{int32(len(problem.Brokers))}...)
}

// replicaSets lists every set that the goal allows a partition.
func replicaSets(problem Problem, p Partition) (sets [][]int32) {
	stay := survivors(problem, p)
	for mask := range 1 << len(problem.Brokers) {
		var set []int32
		for id := range int32(len(problem.Brokers)) {
			if mask>>id&1 == 1 {
				set = append(set, id)
			}
		}
		least := len(meta.Without(set, stay...)) == max(0, p.Factor-len(stay)) && (slices.Contains(set, p.Replicas[0]) || !slices.Contains(stay, p.Replicas[0]))
		if len(set) == p.Factor && (least || problem.Goal != LeastChange) {
			sets = append(sets, set)
		}
	}
	return sets
}

func TestPlansMatchBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		problem := smallProblem(t, rapid.SampledFrom([]Goal{EvenCounts, LeastChange}).Draw(t, "goal"), 4, 5)
		after := Solve(problem).Replicas
		var sets, leaders [][][]int32
		for i, p := range problem.Partitions {
			sets = append(sets, replicaSets(problem, p))
			if !slices.ContainsFunc(sets[i], func(set []int32) bool { return slices.Equal(set, slices.Sorted(slices.Values(after[i]))) }) {
				t.Fatalf("%+v may not go to %v", p, after[i])
			}
			leaders = append(leaders, slices.Collect(slices.Chunk(after[i], 1)))
			if problem.Goal == LeastChange && slices.Contains(after[i], p.Replicas[0]) {
				leaders[i] = [][]int32{p.Replicas[:1]}
			}
		}
		want := leastScore(sets, nil, func(after [][]int32) []int { return score(problem, after) })
		if got := score(problem, after); !slices.Equal(got, want) {
			t.Fatalf("%v scores %v; the best is %v", after, got, want)
		}

		leaderScore := func(after [][]int32) []int {
			var led [8]int
			var squares, changes int
			for i, p := range problem.Partitions {
				squares += 2*led[after[i][0]] + 1
				if led[after[i][0]]++; after[i][0] != p.Replicas[0] {
					changes++
				}
			}
			return []int{squares, changes}
		}
		if got, want := leaderScore(after), leastScore(leaders, nil, leaderScore); !slices.Equal(got, want) {
			t.Fatalf("the leaders of %v score %v; the best is %v", after, got, want)
		}
	})
}

// Large clusters get no second search, so the first must be exact by itself. Brute force cannot
// reach these sizes, but the second search is a method of its own and would find any gain.
func TestEvenCountsLeavesNothingToGain(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		problem := smallProblem(t, rapid.SampledFrom([]Goal{EvenCounts, LeastChange}).Draw(t, "goal"), 8, 12)
		problem.Partitions = slices.Repeat(problem.Partitions, rapid.IntRange(1, 12).Draw(t, "repeats"))
		c := newCluster(problem)
		b := c.replicaBoard()
		b.fill()
		b.evenCounts()
		var first [][]int32
		for _, s := range b.slots {
			first = append(first, c.ids(s.now))
		}
		if got, want := score(problem, first)[:3], score(problem, Solve(problem).Replicas)[:3]; !slices.Equal(got, want) {
			t.Fatalf("scores %v, then %v", got, want)
		}
	})
}

func applied(problem Problem, after [][]int32) Problem {
	problem.Partitions = slices.Clone(problem.Partitions)
	for i := range after {
		problem.Partitions[i].Replicas = after[i]
	}
	return problem
}

func TestPlansAreRepeatableAndFinal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		problem := smallProblem(t, rapid.SampledFrom([]Goal{EvenCounts, EvenBytes, LeastChange}).Draw(t, "goal"), 8, 40)
		after := Solve(problem).Replicas
		if again := Solve(problem).Replicas; !reflect.DeepEqual(again, after) {
			t.Fatalf("first %v, then %v", after, again)
		}
		if next := Solve(applied(problem, after)).Replicas; !reflect.DeepEqual(next, after) {
			t.Fatalf("once at %v, it wants %v", after, next)
		}
	})
}

func TestNoMoveWouldEvenBytesFurther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		problem := smallProblem(t, EvenBytes, 6, 30)
		after := Solve(problem).Replicas
		bytes, total := make([]int64, len(problem.Brokers)), int64(0)
		for i, p := range problem.Partitions {
			for _, id := range after[i] {
				bytes[id], total = bytes[id]+p.SizeBytes, total+p.SizeBytes
			}
		}
		for i, p := range problem.Partitions {
			for _, set := range replicaSets(problem, p) {
				if racksSpanned(problem, set) > racksSpanned(problem, after[i]) || len(after[i]) != p.Factor {
					t.Fatalf("%v is worse than %v", after[i], set)
				}
				from, to := meta.Without(after[i], set...), meta.Without(set, after[i]...)
				if len(to) == 1 && p.SizeBytes > 0 && racksSpanned(problem, set) == racksSpanned(problem, after[i]) &&
					bytes[from[0]]-bytes[to[0]] > p.SizeBytes+total/int64(len(bytes))/toleranceDivisor {
					t.Fatalf("with bytes %v, %+v should go from %v to %v", bytes, p, from, to)
				}
			}
		}
	})
}

func TestBytesAreSwappedWhereNoMoveHelps(t *testing.T) {
	problem := Problem{Goal: EvenBytes, Brokers: []Broker{{ID: 0}, {ID: 1}}}
	for i, size := range []int64{100, 100, 60, 60} {
		problem.Partitions = append(problem.Partitions, Partition{Replicas: []int32{int32(i / 2)}, Factor: 1, SizeBytes: size})
	}
	if after := Solve(problem).Replicas; after[0][0] == after[1][0] || after[2][0] == after[3][0] {
		t.Errorf("got %v", after)
	}
}

func TestBudgetIsKeptAndRepeatedPlansFinish(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		problem := smallProblem(t, rapid.SampledFrom([]Goal{EvenCounts, LeastChange}).Draw(t, "goal"), 6, 30)
		want := score(problem, Solve(problem).Replicas)[:2]
		problem.CopyBytesMax = 4000 // any one partition fits
		for range 100 {
			solution, copyBytes := Solve(problem), int64(0)
			for i, p := range problem.Partitions {
				copyBytes += int64(len(meta.Without(solution.Replicas[i], p.Replicas...))) * p.SizeBytes
			}
			if copyBytes > problem.CopyBytesMax {
				t.Fatalf("copies %d bytes", copyBytes)
			}
			if problem = applied(problem, solution.Replicas); solution.Deferred == 0 {
				if got := score(problem, solution.Replicas)[:2]; problem.Goal == EvenCounts && !slices.Equal(got, want) {
					t.Fatalf("ends at %v, not %v", got, want)
				}
				return
			}
		}
		t.Fatal("never finishes")
	})
}

func TestBrokerThatIsDownKeepsItsReplicasButGoesFirst(t *testing.T) {
	after := Solve(Problem{Goal: LeastChange, Brokers: []Broker{{ID: 0, Down: true}, {ID: 1}, {ID: 2}}, Partitions: []Partition{
		{Replicas: []int32{0, 1}, Factor: 3}, {Replicas: []int32{0, 1, 2}, Factor: 2}, {Replicas: []int32{9, 1}, Factor: 2},
	}}).Replicas
	if !slices.Equal(after[0], []int32{0, 1, 2}) || slices.Contains(after[1], 0) || slices.Contains(after[2], 0) {
		t.Errorf("got %v", after)
	}
}

// BenchmarkSolve plans 200,000 partitions, in 2,000 topics, onto 100 brokers.
func BenchmarkSolve(b *testing.B) {
	for _, scenario := range []struct {
		name                   string
		goal                   Goal
		holders, racks, factor int
		striped                bool // or at random, whatever the racks
	}{
		{"add one broker", EvenCounts, 99, 3, 3, true},
		{"double the brokers", EvenCounts, 50, 0, 3, true},
		{"mend racks", EvenCounts, 90, 3, 3, false},
		{"drain ten brokers", LeastChange, 110, 5, 3, true},
		{"raise the factor", LeastChange, 100, 4, 5, true},
		{"even bytes", EvenBytes, 90, 3, 3, true},
	} {
		b.Run(scenario.name, func(b *testing.B) {
			random := rand.New(rand.NewPCG(1, 2))
			problem := Problem{Goal: scenario.goal, Brokers: make([]Broker, 100)}
			for id := range problem.Brokers {
				if problem.Brokers[id].ID = int32(id); scenario.racks > 0 {
					problem.Brokers[id].Rack = fmt.Sprint(id % scenario.racks)
				}
			}
			for i := range 200_000 {
				p := Partition{Topic: fmt.Sprint(i / 100), Factor: scenario.factor, SizeBytes: int64(random.ExpFloat64() * 1e9)}
				for len(p.Replicas) < 3 {
					id := int32((i + len(p.Replicas)) % scenario.holders)
					if !scenario.striped {
						id = random.Int32N(int32(scenario.holders))
					}
					p.Replicas = append(meta.Without(p.Replicas, []int32{id}...), id)
				}
				problem.Partitions = append(problem.Partitions, p)
			}
			b.ReportAllocs()
			for b.Loop() {
				Solve(problem)
			}
		})
	}
}
