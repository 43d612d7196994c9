package controller

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/meta"
)

// failover writes some of six partitions in the given order. It tells broker 1 of all six, and broker 2 of the last.
func failover(written ...int32) (decision decide.Decision) {
	var states []*decide.PartitionState
	var roles []decide.Role
	for index := range int32(6) {
		state := &decide.PartitionState{ID: meta.PartitionID{Topic: "a", Index: index}}
		state.PartitionEpoch = 1
		states, roles = append(states, state), append(roles, decide.Role{PartitionState: state})
	}
	for _, index := range written {
		decision.Writes = append(decision.Writes, decide.SaveLeadership{PartitionState: states[index]})
	}
	decision.Messages = []decide.Message{
		{To: meta.Broker{ID: 1}, BrokersChanged: true, Metadata: states, Roles: roles},
		{To: meta.Broker{ID: 2}, BrokersChanged: true, Roles: roles[5:], Stops: []decide.Stop{{}}},
	}
	return decision
}

func describeSteps(steps []step) (lines []string) {
	for _, step := range steps {
		parts := []string{fmt.Sprint(len(step.writes), " writes")}
		for _, m := range step.messages {
			part := fmt.Sprint(m.To.ID, " gets ", meta.Map(m.Roles, func(role decide.Role) int32 { return role.ID.Index }))
			if len(m.Metadata) > 0 && !slices.EqualFunc(m.Roles, m.Metadata, func(r decide.Role, s *decide.PartitionState) bool { return r.PartitionState == s }) {
				part += " and other metadata"
			}
			if m.BrokersChanged {
				part += " and brokers"
			}
			if len(m.Stops) > 0 {
				part += " and stops"
			}
			parts = append(parts, part)
		}
		lines = append(lines, strings.Join(parts, ", "))
	}
	return lines
}

func TestABrokerHearsOfAPartitionAsSoonAsItsLastWriteIsCommitted(t *testing.T) {
	for name, c := range map[string]struct {
		written []int32
		want    []string
	}{
		"in order": {[]int32{0, 1, 2, 3, 4, 5}, []string{
			"2 writes, 1 gets [0 1] and brokers", "2 writes, 1 gets [2 3]", "2 writes, 1 gets [4 5], 2 gets [5] and brokers and stops",
		}},
		"one written twice holds back those after it": {[]int32{0, 1, 2, 3, 1}, []string{
			"2 writes, 1 gets [0] and brokers, 2 gets [5] and brokers", "2 writes", "1 writes, 1 gets [1 2 3 4 5], 2 gets [] and stops",
		}},
	} {
		if got := describeSteps(inSteps(failover(c.written...), 2)); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestOnlyPlainUpdatesAreCarriedOutInSteps(t *testing.T) {
	for name, change := range map[string]func(*decide.Decision){
		"a full message":          func(d *decide.Decision) { d.Messages[1].Full = true },
		"a log directory":         func(d *decide.Decision) { d.Messages[1].LogDirs = []decide.LogDirOrder{{}} },
		"two messages for one":    func(d *decide.Decision) { d.Messages[1].To.ID = 1 },
		"a new partition":         func(d *decide.Decision) { d.Messages[0].Metadata[3].PartitionEpoch = 0 },
		"a write of another kind": func(d *decide.Decision) { d.Writes = append(d.Writes, decide.SaveTopic{}) },
	} {
		decision := failover(0, 1, 2, 3, 4, 5)
		change(&decision)
		if steps := inSteps(decision, 2); len(steps) != 1 || len(steps[0].writes) != len(decision.Writes) || len(steps[0].messages) != 2 {
			t.Errorf("with %s: got %q", name, describeSteps(steps))
		}
	}
}
