package controller

import (
	"testing"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/meta"
)

func TestOnlyPlainUpdatesOfDifferentPartitionsAreIndependent(t *testing.T) {
	save := func(index int32, epoch meta.PartitionEpoch) decide.SaveLeadership {
		state := &decide.PartitionState{ID: meta.PartitionID{Topic: "a", Index: index}}
		state.PartitionEpoch = epoch
		return decide.SaveLeadership{PartitionState: state}
	}
	withELR := save(2, 1)
	withELR.LastKnownELR = []meta.BrokerID{1}
	for name, third := range map[string]decide.Write{
		"the same partition again": save(0, 2), "a new partition": save(2, 0), "one with an ELR": withELR, "an incarnation": decide.SaveIncarnation{},
	} {
		if got := independentUpdates([]decide.Write{save(0, 1), save(1, 1), third, save(3, 1)}); got != 2 {
			t.Errorf("counted %d before %s", got, name)
		}
	}
}
