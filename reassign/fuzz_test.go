package reassign

import (
	"bytes"
	"encoding/json"
	"testing"
)

// A plan that is accepted is still the same plan once it is saved and read again.
func FuzzPlansAndTopicLists(f *testing.F) {
	f.Add([]byte("Proposed partition reassignment configuration\r\n" + `{"version":1,"partitions":[{"topic":"a","partition":0,"replicas":[1,2],"log_dirs":["any","/d"]}]}`))
	f.Add([]byte(`{"version":1,"topics":[{"topic":"a"},{"topic":"b"}]}`))
	f.Fuzz(func(t *testing.T, file []byte) {
		if topics, err := ReadTopics(bytes.NewReader(file)); err == nil && len(topics) == 0 {
			t.Fatal("accepted a list of no topics")
		}
		save := func(file []byte) ([]byte, error) {
			plan, err := ReadPlan(bytes.NewReader(file))
			if err != nil {
				return nil, err
			}
			return json.Marshal(plan)
		}
		if saved, err := save(file); err == nil {
			if again, err := save(saved); err != nil || !bytes.Equal(again, saved) {
				t.Fatalf("%s reads as %s, %v", saved, again, err)
			}
		}
	})
}
