package meta

import (
	"context"
	"testing"
)

func TestAnUpdateLeavesEarlierSnapshotsAlone(t *testing.T) {
	first := (&Cluster{}).With(1, []Broker{{ID: 2}, {ID: 1}}, []Topic{{Name: "a", ID: TopicID{1}, Partitions: []Partition{{Index: 1}, {Index: 0}}}})
	second := first.With(1, nil, []Topic{{Name: "a", Partitions: []Partition{{Index: 1, Leader: 2}}}})
	before, _ := first.Partition(PartitionID{"a", 1})
	after, _ := second.Partition(PartitionID{"a", 1})
	if before.Leader != 0 || after.Leader != 2 || len(second.TopicByID(TopicID{1}).Partitions) != 2 {
		t.Errorf("before %+v, after %+v", first.Topic("a"), second.Topic("a"))
	}
	if _, alive := first.Broker(1); !alive {
		t.Error("broker 1 was not found")
	}
}

func TestADeletedOrRecreatedTopicLeavesNothingBehind(t *testing.T) {
	first := (&Cluster{}).With(1, nil, []Topic{{Name: "a", ID: TopicID{1}, Partitions: []Partition{{Index: 0}, {Index: 1}}}})
	recreated := first.With(1, nil, []Topic{{Name: "a", ID: TopicID{2}, Partitions: []Partition{{Index: 0}}}})
	if recreated.TopicByID(TopicID{1}) != nil || len(recreated.Topic("a").Partitions) != 1 {
		t.Errorf("after re-creation: %+v", recreated.Topic("a"))
	}
	deleted := recreated.With(1, nil, []Topic{{Name: "a", Partitions: []Partition{{Leader: LeaderOfDeleted}}}})
	if len(deleted.Topics()) > 0 || deleted.TopicByID(TopicID{2}) != nil {
		t.Errorf("after deletion: %+v", deleted.Topic("a"))
	}
}

func TestAwaitSeesAPublicationOrGivesUp(t *testing.T) {
	view := NewMetadataCache()
	elected := func(cluster *Cluster) bool { return cluster.Controller == 3 }
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, ok := view.Await(ended, elected); ok {
		t.Fatal("a controller appeared from nowhere")
	}
	go view.Publish(&Cluster{Controller: 3})
	if _, ok := view.Await(t.Context(), elected); !ok {
		t.Fatal("the publication was missed")
	}
}

func TestPartitionIDsReadBackFromFolderNames(t *testing.T) {
	for name, want := range map[string]PartitionID{"a-b-12": {"a-b", 12}, "a--1": {"a-", 1}, "-1": {}, "a-": {}, "a-+1": {}, "lost+found": {}} {
		if got, ok := ParsePartitionID(name); got != want || ok != (want.Topic != "") {
			t.Errorf("%q: got %v, %v", name, got, ok)
		}
	}
}

func TestUntilEndsWithTheFirstSnapshotThatSatisfiesIt(t *testing.T) {
	view := NewMetadataCache()
	ledBy := func(id BrokerID) func(*Cluster) bool { return func(c *Cluster) bool { return c.Controller == id } }
	already, releaseAlready := view.Until(t.Context(), ledBy(NoBroker))
	passing, releasePassing := view.Until(t.Context(), ledBy(1))
	never, releaseNever := view.Until(t.Context(), ledBy(3))
	view.Publish(&Cluster{Controller: 1})
	view.Publish(&Cluster{Controller: 2})
	if already.Err() == nil || passing.Err() == nil || never.Err() != nil {
		t.Errorf("got %v, %v and %v", already.Err(), passing.Err(), never.Err())
	}
	releaseAlready()
	releasePassing()
	if releaseNever(); len(view.watchers) > 0 {
		t.Errorf("%d watchers are left", len(view.watchers))
	}
}
