package meta

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestAPartitionMapBehavesLikeAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var m PartitionMap[PartitionID]
		model := map[PartitionID]PartitionID{}
		draw := func(t *rapid.T) PartitionID {
			return PartitionID{rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "topic"), rapid.Int32Range(0, 11).Draw(t, "index")}
		}
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				id := draw(t)
				if _, had := model[id]; m.Set(id, id) == had {
					t.Fatalf("Set is wrong about whether %v is new", id)
				}
				model[id] = id
			},
			"delete": func(t *rapid.T) { id := draw(t); m.Delete(id); delete(model, id) },
			"clear":  func(*rapid.T) { m.Clear(); clear(model) },
			"copy":   func(*rapid.T) { m = CollectPartitions(m.All()) },
			"": func(t *rapid.T) {
				id := draw(t)
				want, there := model[id]
				if got, found := m.Lookup(id); got != want || found != there || m.Get(id) != want {
					t.Fatalf("%v is %v, %t", id, got, found)
				}
				sorted := slices.SortedFunc(maps.Keys(model), PartitionID.Compare)
				if m.Len() != len(model) || !maps.Equal(maps.Collect(m.All()), model) || !slices.Equal(m.Sorted(), sorted) {
					t.Fatalf("holds %v, counts %d, want %v", m.Sorted(), m.Len(), sorted)
				}
				if got := slices.SortedFunc(slices.Values(m.IDs()), PartitionID.Compare); !slices.Equal(got, sorted) {
					t.Fatalf("lists %v, want %v", got, sorted)
				}
				ofTopic := slices.DeleteFunc(sorted, func(other PartitionID) bool { return other.Topic != id.Topic })
				if got := slices.SortedFunc(m.OfTopic(id.Topic), PartitionID.Compare); !slices.Equal(got, ofTopic) {
					t.Fatalf("topic %s has %v, want %v", id.Topic, got, ofTopic)
				}
			},
		})
	})
}
