package controller

import (
	"fmt"
	"slices"
	"testing"

	"klamm/daemon/internal/meta"
)

func TestPanelIsTheSameForEveryoneAndSpansRacks(t *testing.T) {
	var brokers []meta.Broker
	for id := range meta.BrokerID(9) {
		brokers = append(brokers, meta.Broker{ID: id, Rack: fmt.Sprint(id / 3)})
	}
	for range 2 {
		if got := meta.Map(panelOf(brokers), func(b meta.Broker) meta.BrokerID { return b.ID }); !slices.Equal(got, []meta.BrokerID{0, 3, 6, 1, 4}) {
			t.Errorf("got %v", got)
		}
		slices.Reverse(brokers)
	}
}
