package reassign

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"klamm/daemon/client"
)

func partition(topic string, index int32) client.Partition {
	return client.Partition{Topic: topic, Index: index}
}

func assign(topic string, index int32, replicas ...int32) Assignment {
	return Assignment{Partition: partition(topic, index), Replicas: replicas}
}

// layoutOf has a broker for each rack name, and the topic "a" with every replica in sync.
func layoutOf(racks []string, assignment ...[]int32) *client.Layout {
	layout := &client.Layout{Topics: []client.Topic{{Name: "a"}}}
	for id, rack := range racks {
		layout.Brokers = append(layout.Brokers, client.Broker{ID: int32(id), Rack: rack})
	}
	for index, replicas := range assignment {
		placement := client.Placement{Index: int32(index), Leader: replicas[0], Replicas: replicas, ISR: replicas}
		layout.Topics[0].Partitions = append(layout.Topics[0].Partitions, placement)
	}
	return layout
}

func wantFaults(t *testing.T, err error, faults ...string) {
	t.Helper()
	for _, fault := range append(faults, fmt.Sprintf("%d error", len(faults))) {
		if err == nil || !strings.Contains(err.Error(), fault) {
			t.Errorf("no %q in: %v", fault, err)
		}
	}
}

const document = `{"version":1,"partitions":[{"topic":"a","partition":3,"replicas":[1,2]}]}`

func TestPlanReadsAsPeopleSaveIt(t *testing.T) {
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + document + "\r\n")) {
		wide = binary.LittleEndian.AppendUint16(wide, unit)
	}
	for name, text := range map[string]string{
		"plain":             document,
		"byte-order mark":   "\ufeff" + document,
		"UTF-16":            string(wide),
		"heading":           "  Proposed partition reassignment configuration\r\n" + document + "\r\n",
		"joined heading":    "Proposed partition reassignment configuration " + document,
		"output of execute": "Current partition replica assignment\n\n" + document + "\n\nSave this to use as the --reassignment-json-file option during rollback\nSuccessfully started partition reassignment for a-3\n",
	} {
		plan, err := ReadPlan(strings.NewReader(text))
		if err != nil || !reflect.DeepEqual(plan.Partitions, []Assignment{assign("a", 3, 1, 2)}) {
			t.Errorf("%s: got %+v, %v", name, plan, err)
		}
	}
}

func TestBothGeneratedDocumentsAreAmbiguous(t *testing.T) {
	_, err := ReadPlan(strings.NewReader("Current partition replica assignment\n" + document + "\n\nProposed partition reassignment configuration\n" + document))
	if err == nil || !strings.Contains(err.Error(), "line 5") || !strings.Contains(err.Error(), "ambiguous") {
		t.Errorf("got %v", err)
	}
}

func TestReadPlanListsEveryFaultAndKeepsTheRest(t *testing.T) {
	plan, err := ReadPlan(strings.NewReader(`{"partitions":[
		{"topic":"a","partition":0,"replicas":["1","2"]},
		{"topic":"a","partition":1,"replicas":[2,2]},
		{"topic":"a","partition":2,"replicas":[]},
		{"topic":"a","partition":3,"replicas":[1]},
		{"topic":"a","partition":3,"replicas":[2]},
		{"topic":"a","partition":4,"replicas":[1,2],"log_dirs":["data"]},
		{"topic":"b","partition":"5","replicas":[1]}]}`))
	wantFaults(t, err, "remove the quotes (in the entry for a-0)", "line 3: a-1: replicas [2 2]", "line 4: a-2: the replica list is empty",
		"line 6: a-3 is a duplicate of the entry on line 5", "1 log_dirs for 2 replicas", "absolute path", "(in an entry for topic b)")
	if !reflect.DeepEqual(plan.Partitions, []Assignment{assign("a", 3, 1)}) {
		t.Errorf("kept %+v", plan)
	}
}

func TestReadTopicsRefusesDuplicates(t *testing.T) {
	topics, err := ReadTopics(strings.NewReader("{\"topics\":[{\"topic\":\"a\"},{\"topic\":\"b\"},\n{\"topic\":\"a\"}]}"))
	wantFaults(t, err, "line 2: topic a is a duplicate")
	if !slices.Equal(topics, []string{"a", "b"}) {
		t.Errorf("kept %v", topics)
	}
}
