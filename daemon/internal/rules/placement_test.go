package rules

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"klamm/daemon/internal/meta"
)

func brokersInRacks(sizes ...int) []meta.Broker {
	var brokers []meta.Broker
	for rack, size := range sizes {
		for range size {
			brokers = append(brokers, meta.Broker{ID: meta.BrokerID(len(brokers)), Rack: strconv.Itoa(rack)})
		}
	}
	return brokers
}

func tally(brokerCount int, partitions []meta.Assignment) (leaders, replicas []int) {
	leaders, replicas = make([]int, brokerCount), make([]int, brokerCount)
	for _, partition := range partitions {
		leaders[partition.Replicas[0]]++
		for _, id := range partition.Replicas {
			replicas[id]++
		}
	}
	return leaders, replicas
}

func spread(counts []int) int { return slices.Max(counts) - slices.Min(counts) }

func TestPlacementProperties(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOfN(rapid.IntRange(1, 5), 1, 5).Draw(t, "rack sizes")
		if rapid.Bool().Draw(t, "equal racks") {
			sizes = slices.Repeat(sizes[:1], len(sizes))
		}
		brokers := brokersInRacks(sizes...)
		factor := rapid.IntRange(1, min(len(brokers), 6)).Draw(t, "factor")
		count := rapid.IntRange(1, 80).Draw(t, "partitions")
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))

		partitions := place(brokers, nil, count, factor, random)
		leaders, replicas := tally(len(brokers), partitions)
		if len(partitions) != count || spread(leaders) > 1 {
			t.Fatalf("%d partitions, led %v", len(partitions), leaders)
		}
		if spread(sizes) == 0 && spread(replicas) > 1 {
			t.Fatalf("replicas are uneven: %v", replicas)
		}
		first := 0
		for _, size := range sizes {
			if inRack := replicas[first : first+size]; spread(inRack) > 1 {
				t.Fatalf("replicas are uneven within a rack: %v", inRack)
			}
			first += size
		}

		partitions = append(partitions, place(brokers, partitions, rapid.IntRange(1, 20).Draw(t, "added"), factor, random)...)
		if leaders, _ := tally(len(brokers), partitions); spread(leaders) > 1 {
			t.Fatalf("after growing, led %v", leaders)
		}
		for index, partition := range partitions {
			if err := CheckReplicas(partition.Replicas); err != nil || len(partition.Replicas) != factor {
				t.Fatalf("partition %d has %v: %v", index, partition.Replicas, err)
			}
			racks := map[string]int{}
			for _, id := range partition.Replicas {
				racks[brokers[id].Rack]++
			}
			fullest := slices.Max(slices.Collect(maps.Values(racks)))
			for rack, size := range sizes {
				if held := racks[strconv.Itoa(rack)]; held < size && held < fullest-1 {
					t.Fatalf("%v crowds a rack while rack %d has room", partition.Replicas, rack)
				}
			}
		}
	})
}

func TestSmallTopicsStartOnEveryBroker(t *testing.T) {
	brokers, random := brokersInRacks(1, 2, 3), rand.New(rand.NewPCG(1, 2))
	var topics []meta.Assignment
	for range 600 {
		topics = append(topics, place(brokers, nil, 1, 2, random)...)
	}
	if leaders, _ := tally(len(brokers), topics); slices.Min(leaders) < 70 {
		t.Errorf("600 topics are led %v", leaders)
	}
}

func TestAFailedLeadersWorkIsShared(t *testing.T) {
	brokers := brokersInRacks(6)
	heirs := make([]int, len(brokers))
	for _, partition := range place(brokers, nil, 300, 3, rand.New(rand.NewPCG(1, 2))) {
		if partition.Replicas[0] == 0 {
			heirs[partition.Replicas[1]]++
		}
	}
	if slices.Min(heirs[1:]) < 5 {
		t.Errorf("broker 0's 50 partitions would pass on as %v", heirs)
	}
}

func BenchmarkPlace(b *testing.B) {
	brokers, random := brokersInRacks(20, 30, 50), rand.New(rand.NewPCG(1, 2))
	for b.Loop() {
		place(brokers, nil, 30_000, 3, random)
	}
}
