package undelete

import (
	"fmt"
	"strings"
	"testing"

	"klamm/daemon/internal/meta"
)

func TestOnlyALogThatWasInSyncBringsAPartitionBack(t *testing.T) {
	topic := Topic{ID: "t", LeaderEpoch: 4, Replicas: [][]meta.BrokerID{{0, 1, 2}, {0}}, Behind: map[int32][]meta.BrokerID{0: {2}}, NeverLed: []int32{1}}
	ends := func(end meta.Offset) Report { return Report{"t": {{LastEpoch: 3, End: end}}} }
	for want, reports := range map[string]map[meta.BrokerID]Report{
		"0 5 [0 1]":               {0: ends(9), 1: ends(9), 2: ends(9)},
		"1 5 [1]":                 {0: ends(8), 1: ends(9)},
		"needs broker 1":          {0: {}, 2: ends(9)},
		"no replica that was in ": {0: {}, 1: {}, 2: ends(9)},
	} {
		states, err := topic.Elect(reports)
		if got := fmt.Sprint(states[0].Leader, " ", states[0].LeaderEpoch, " ", states[0].ISR, " ", err); !strings.Contains(got, want) || len(states) > 1 {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
