package reassign

import (
	"reflect"
	"slices"
	"testing"

	"klamm/daemon/client"
)

func TestProposalKeepsAnEvenAssignmentAndIgnoresHalfMadeCopies(t *testing.T) {
	layout := layoutOf(make([]string, 3), []int32{2, 0, 1}, []int32{0, 2}, []int32{1, 0})
	moves := map[client.Partition]client.Move{partition("a", 0): {Replicas: []int32{2, 0, 1}, Adding: []int32{0}, Removing: []int32{1}}}
	proposal, err := propose(facts{Layout: layout, moves: moves}, GenerateOptions{})
	if err != nil || !slices.Equal(proposal.Current.Partitions[0].Replicas, []int32{2, 1}) ||
		!reflect.DeepEqual(proposal.Current, proposal.Proposed) || len(proposal.Changes.Partitions) > 0 || proposal.BytesToCopy != nil {
		t.Errorf("got %+v, %v", proposal, err)
	}
}

func TestDrainingOneDeadBrokerLeavesAnotherAlone(t *testing.T) {
	layout := layoutOf(make([]string, 2), []int32{7, 0}, []int32{8, 0})
	sizes := map[client.Partition]int64{partition("a", 0): 10, partition("a", 1): 20}
	proposal, err := propose(facts{Layout: layout, disks: []client.Disk{{SizeBytes: sizes}}}, GenerateOptions{Drain: []int32{7}})
	if err != nil {
		t.Fatal(err)
	}
	load := func(replicas, leaders int, bytes int64) Load { return Load{replicas, leaders, &bytes, nil} }
	want := []BrokerChange{
		{Broker: 0, Live: true, State: client.Active, Before: load(2, 0, 30), After: load(2, 0, 30)},
		{Broker: 1, Live: true, State: client.Active, Before: load(0, 0, 0), After: load(1, 1, 10)},
		{Broker: 7, State: client.Active, Before: load(1, 1, 10), After: load(0, 0, 0)},
		{Broker: 8, State: client.Active, Before: load(1, 1, 20), After: load(1, 1, 20)},
	}
	if !reflect.DeepEqual(proposal.Brokers, want) || len(proposal.Changes.Partitions) != 1 || proposal.ReplicasToCopy != 1 || *proposal.BytesToCopy != 10 {
		t.Errorf("got %+v", proposal)
	}
}

func TestImpossibleProposalListsEveryFault(t *testing.T) {
	layout := layoutOf([]string{"x", "", "y"}, []int32{0, 1, 2})
	_, err := propose(facts{Layout: layout}, GenerateOptions{Topics: []string{"a", "b"}, Brokers: []int32{0, 1, 1, 8}, Drain: []int32{8, 9}, Balance: BalanceSize})
	wantFaults(t, err, "duplicate", "broker 8 is down", "broker 8 cannot both", "nothing to drain: broker 9", `topic "b" does not exist`,
		"set broker.rack on [1]", "factor 3 is larger than the 2 brokers", "need sizes")
}

func TestOtherTopicsCountButStayAndAClosedBrokerGetsNothing(t *testing.T) {
	layout := layoutOf(make([]string, 3), []int32{0}, []int32{0})
	layout.Topics = append(layout.Topics, client.Topic{Name: "b", Partitions: []client.Placement{{Replicas: []int32{0}}, {Index: 1, Replicas: []int32{0}}}})
	layout.States = map[int32]client.BrokerState{2: client.Cordoned}
	proposal, err := propose(facts{Layout: layout}, GenerateOptions{Topics: []string{"a"}, CountOtherTopics: true})
	if err != nil || len(proposal.Proposed.Partitions) != 2 || proposal.Brokers[1].After.Replicas != 2 || proposal.Brokers[2].After.Replicas != 0 {
		t.Errorf("got %+v, %v", proposal, err)
	}
	_, err = propose(facts{Layout: layout}, GenerateOptions{Topics: []string{"a"}, ReplicationFactor: 3})
	wantFaults(t, err, "those that take no new replicas")
}
