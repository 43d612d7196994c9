package reassign

import (
	"fmt"
	"testing"
	"time"

	"klamm/daemon/client"
)

func TestHeadway(t *testing.T) {
	p, began := partition("a", 0), time.Now()
	for name, c := range map[string]struct {
		to, leader           int32
		source, destination  [2]int64
		throttle             int64
		wantCopied, wantRate int64
		wantLeft, wantStuck  string
	}{
		"quiet":            {to: 1, source: [2]int64{1000, 1000}, destination: [2]int64{100, 300}, wantCopied: 300, wantRate: 100, wantLeft: "7"},
		"written to":       {to: 1, source: [2]int64{900, 1000}, destination: [2]int64{100, 300}, throttle: 100, wantCopied: 300, wantRate: 100, wantLeft: "14"},
		"outrun":           {to: 1, source: [2]int64{400, 1000}, destination: [2]int64{100, 300}, throttle: 100, wantCopied: 300, wantRate: 100, wantStuck: "writes of 300 B/s outrun broker 1's throttle of 100 B/s; raise it"},
		"destination down": {to: 7, source: [2]int64{1000, 1000}, wantStuck: "destination broker 7 is down"},
		"no leader":        {to: 1, leader: -1, source: [2]int64{1000, 1000}, wantStuck: "the partition has no leader to copy from"},
	} {
		layout := layoutOf(make([]string, 2), []int32{c.to, 0})
		layout.Topics[0].Partitions[0].Leader, layout.Topics[0].Partitions[0].ISR = c.leader, []int32{0}
		at := func(i int) sample {
			return sample{at: began.Add(time.Duration(2*i) * time.Second), sizeBytes: map[replica]int64{{p, 0}: c.source[i], {p, c.to}: c.destination[i]}}
		}
		move := transfer{Partition: p, target: []int32{c.to}, adding: []int32{c.to}}
		g := newGauge(layout, at(0), at(1), []transfer{move})
		g.throttles[c.to] = c.throttle
		got, left := g.of(move), ""
		if got.SecondsLeft != nil {
			left = fmt.Sprint(*got.SecondsLeft)
		}
		if got.BytesTotal != 1000 || got.BytesCopied != c.wantCopied || got.BytesPerSecond != c.wantRate || left != c.wantLeft || got.Stuck != c.wantStuck {
			t.Errorf("%s: got %+v with %q seconds left", name, got, left)
		}
	}
}

func TestFeedingKeepsToTheBound(t *testing.T) {
	layout := layoutOf(make([]string, 5), []int32{0, 1}, []int32{0}, []int32{2}, []int32{2}, []int32{4}, []int32{0, 1})
	for i, p := range layout.Topics[0].Partitions {
		layout.Topics[0].Partitions[i].Leader = p.Replicas[0]
	}
	running := map[client.Partition]client.Move{partition("a", 0): {Replicas: []int32{0, 1}, Adding: []int32{1}}}
	var waiting []client.JobMove
	for i, to := range [][]int32{{4}, {3}, {4}, {9}, {1, 0}} {
		waiting = append(waiting, client.JobMove{Partition: partition("a", int32(i+1)), From: layout.Topics[0].Partitions[i+1].Replicas, To: to})
	}
	for bound, want := range map[int]string{0: "[a-1 a-2 a-3 a-5]", 1: "[a-2 a-5]", 2: "[a-1 a-2 a-3 a-5]"} {
		if got := fmt.Sprint(client.NextMoves(layout, running, waiting, bound)); got != want {
			t.Errorf("with a bound of %d, got %s, want %s", bound, got, want)
		}
	}
}
