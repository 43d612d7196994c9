package admin

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

func TestTopicIsANameFirst(t *testing.T) {
	for value, want := range map[string]string{
		"":        "a a-b a.b ab",
		"a.b":     "a.b",
		" 'a.b' ": "a.b",
		"a.*b":    "a-b a.b ab",
		"a|ab":    "a ab",
		"a, ab":   "a ab",
		"b+":      "",
		"''":      "",
	} {
		matches, err := Selection{Topic: value}.trimmed().matcher()
		if err != nil {
			t.Fatal(err)
		}
		got := slices.DeleteFunc([]string{"a", "a-b", "a.b", "ab"}, func(name string) bool { return !matches(client.Topic{Name: name}) })
		if strings.Join(got, " ") != want {
			t.Errorf("%q picks %v, want %q", value, got, want)
		}
	}
	if _, err := (Selection{Topic: "*"}).matcher(); err == nil {
		t.Error("a shell's * was taken for a pattern")
	}
}

// troubled has brokers 0 to 2 alive, and a partition in each condition.
var troubled = &client.Layout{
	Brokers: []client.Broker{{ID: 0}, {ID: 1}, {ID: 2}},
	Topics: []client.Topic{{Name: "a", Partitions: []client.Placement{
		{Index: 0, Leader: 0, Replicas: []int32{0, 1, 2}, ISR: []int32{0, 1, 2}},
		{Index: 1, Leader: 1, Replicas: []int32{7, 1, 2}, ISR: []int32{1, 2}},
		{Index: 2, Leader: -1, Replicas: []int32{7, 2}, ISR: []int32{7}},
		{Index: 3, Leader: 1, Replicas: []int32{0, 1, 2}, ISR: []int32{1, 2}},
		{Index: 4, Leader: 1, Replicas: []int32{2, 0, 1}, ISR: []int32{1, 0, 2}},
		{Index: 5, Leader: -1, Replicas: []int32{7}, ISR: []int32{7}},
	}}},
}

func TestDescribeFilters(t *testing.T) {
	configs := configsByTopic{"a": {{Name: "min.insync.replicas", Value: new("2"), Source: kmsg.ConfigSourceStaticBrokerConfig}}}
	moves := map[client.Partition]client.Move{{Topic: "a", Index: 3}: {Replicas: []int32{0, 1, 2}, Adding: []int32{0}}}
	for options, want := range map[DescribeOptions][]int32{
		{}:                                  {0, 1, 2, 3, 4, 5},
		{UnderReplicated: true}:             {1, 2},
		{Unavailable: true}:                 {2, 5},
		{UnderMinISR: true}:                 {2, 5},
		{AtMinISR: true}:                    {1, 3},
		{AtMinISR: true, Unavailable: true}: {1, 2, 3, 5},
		{WithOverrides: true}:               nil,
	} {
		var got []int32
		for _, topic := range describe(troubled, configs, moves, options).Topics {
			for _, p := range topic.Partitions {
				got = append(got, p.Index)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%+v shows %v, want %v", options, got, want)
		}
	}
}

func TestNewPartitionsServeOnceTheyHaveEveryPossibleLeader(t *testing.T) {
	if serves(troubled, "a", 0, 6) || !serves(troubled, "a", 3, 6) || serves(troubled, "a", 3, 7) || serves(troubled, "b", 0, 1) {
		t.Error("only partitions 3 to 5 have every leader that they can have")
	}
}

func TestReadElectionList(t *testing.T) {
	partitions, err := ReadElectionList(strings.NewReader(`{"partitions":[{"topic":"a","partition":1},
		{"topic":"a","partition":1},
		{"topic":"a","partiton":2}]}`))
	if !slices.Equal(partitions, []client.Partition{{Topic: "a", Index: 1}}) || err == nil ||
		!strings.Contains(err.Error(), "line 2: a-1 is a duplicate") || !strings.Contains(err.Error(), `line 3: unknown key "partiton"`) {
		t.Errorf("got %v, %v", partitions, err)
	}
	if none, err := ReadElectionList(strings.NewReader(`{"partitions":[]}`)); err != nil || none == nil {
		t.Errorf("an empty list gives %#v, %v; nil would be taken for all partitions", none, err)
	} else if held, err := ElectLeaders(t.Context(), nil, ElectOptions{Partitions: none}); err != nil || len(held.Partitions) > 0 {
		t.Errorf("an empty list elects %v, %v", held, err)
	}
	if partitions, err := ReadElectionList(strings.NewReader(`{"partitions":[{"topicId":"x","topic":"a","partition":1,"partition":1}]}`)); err != nil || len(partitions) != 1 {
		t.Errorf("a file that Kafka takes gives %v, %v", partitions, err)
	}
	if plan, err := ReadResetPlan(strings.NewReader("a,0,5\na,0,5\n")); err != nil || len(plan) != 1 {
		t.Errorf("a repeated row gives %v, %v", plan, err)
	}
}
