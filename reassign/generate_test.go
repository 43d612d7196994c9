package reassign

import (
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"klamm/daemon/client"
)

func TestProposalsSpanRacksAndEvenOutBrokers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		racks := rapid.SliceOfN(rapid.SampledFrom([]string{"x", "y", "z"}), 1, 7).Draw(t, "racks")
		options := GenerateOptions{IgnoreRacks: rapid.Bool().Draw(t, "ignore racks")}
		options.Brokers = rapid.SliceOfNDistinct(rapid.Int32Range(0, int32(len(racks)-1)), 1, len(racks), rapid.ID).Draw(t, "brokers")
		replicas := rapid.SliceOfNDistinct(rapid.Int32Range(0, 9), 1, len(options.Brokers), rapid.ID)
		layout := layoutOf(racks, rapid.SliceOfN(replicas, 1, 30).Draw(t, "assignment")...)
		rackCount := func(ids []int32) int {
			var names []string
			for _, id := range ids {
				names = append(names, racks[id])
			}
			return len(distinct(names))
		}

		proposal, err := propose(layout, nil, options)
		if again, _ := propose(layout, nil, options); err != nil || !reflect.DeepEqual(proposal, again) {
			t.Fatalf("failed or changed its mind: %v", err)
		}
		load := make([]int, len(options.Brokers))
		for i, proposed := range proposal.Proposed.Partitions {
			factor := len(proposal.Current.Partitions[i].Replicas)
			if len(proposed.Replicas) != factor || proposed.faults() != nil {
				t.Fatalf("%+v should have %d distinct replicas", proposed, factor)
			}
			if !options.IgnoreRacks && rackCount(proposed.Replicas) != min(factor, rackCount(options.Brokers)) {
				t.Fatalf("%v could span more racks", proposed.Replicas)
			}
			for _, id := range proposed.Replicas {
				if !slices.Contains(options.Brokers, id) {
					t.Fatalf("broker %d was not listed", id)
				}
				load[slices.Index(options.Brokers, id)]++
			}
		}
		if options.IgnoreRacks && slices.Max(load)-slices.Min(load) > 1 {
			t.Fatalf("replica counts %v are uneven", load)
		}
	})
}

func TestProposalKeepsAnEvenAssignmentAndIgnoresHalfMadeCopies(t *testing.T) {
	layout := layoutOf(make([]string, 3), []int32{2, 0, 1}, []int32{0, 2}, []int32{1, 0})
	moves := map[client.Partition]client.Move{partition("a", 0): {Replicas: []int32{2, 0, 1}, Adding: []int32{0}, Removing: []int32{1}}}
	proposal, err := propose(layout, moves, GenerateOptions{})
	if err != nil || !slices.Equal(proposal.Current.Partitions[0].Replicas, []int32{2, 1}) || !reflect.DeepEqual(proposal.Current, proposal.Proposed) {
		t.Errorf("got %+v, %v", proposal, err)
	}
}

func TestImpossibleProposalListsEveryFault(t *testing.T) {
	layout := layoutOf([]string{"x", "", "y"}, []int32{0, 1, 2})
	_, err := propose(layout, nil, GenerateOptions{Topics: []string{"a", "b"}, Brokers: []int32{0, 1, 1, 8}})
	wantFaults(t, err, "duplicate", "broker 8 is down", "set broker.rack on [1]", `topic "b" does not exist`, "factor 3 is larger than the 2 brokers")
}
