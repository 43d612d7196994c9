package decide_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"klamm/daemon/internal/meta"
)

var everyBroker = []meta.BrokerID{1, 2, 3, 4}

// TestAnyHistory checks the invariants through random events and crashes, that the
// cluster comes to rest once healed, and that the same history gives the same decisions.
// A failure prints the seed that repeats it.
func TestAnyHistory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		type step struct {
			line       string
			crashAfter int
		}
		var history []step
		do := func(line string) {
			history = append(history, step{line, w.crashAfter})
			w.say("> %s", line)
			w.run(line)
		}
		klamm := rapid.Bool().Draw(t, "klamm")
		if klamm {
			do("klamm 1 2 3 4")
			do("min-isr 2")
		}
		do("start 1 2 3 4")
		do("create a 1,2,3 2,3")
		for range 80 {
			w.crashAfter = w.writes + rapid.IntRange(0, 12).Draw(t, "crash")
			if klamm && rapid.IntRange(0, 5).Draw(t, "power cut") == 0 {
				do(fmt.Sprint("power-cut ", rapid.SampledFrom(everyBroker).Draw(t, "victim")))
			}
			line := drawCommand(t, w)
			for isRequest(line) || strings.HasPrefix(line, "kill") || strings.HasPrefix(line, "start") {
				next := drawCommand(t, w)
				if !isRequest(next) {
					break
				}
				line += " & " + next
			}
			do(line)
		}

		w.crashAfter = 0
		do("controller-elected")
		do("restart 1 2 3 4")
		do("set active 1,2,3,4")
		for _, id := range slices.Repeat(w.state.Partitions(), len(w.jobs)+len(w.state.Partitions())) { // a bound lets one move end a round
			do(fmt.Sprintf("isr %v %s", id, list(w.topics[id.Topic].Assignments[id.Index].Replicas)))
			w.require(w.saved(id).Leader != meta.NoBroker, "%v has no leader in a healthy cluster", id)
		}
		w.require(len(w.activeJobs()) == 0 && len(w.throttles) == 0 && len(w.state.Moves()) == 0 && w.plan == nil && len(w.deletions) == 0, "a healthy cluster has work left:\n%s", w.outcome())

		replay := newWorld(t)
		for _, step := range history {
			replay.crashAfter = step.crashAfter
			replay.say("> %s", step.line)
			replay.run(step.line)
		}
		w.require(slices.Equal(replay.transcript, w.transcript), "the same history gave other decisions")
	})
}

// isRequest reports whether the command can share a decision with what went before it.
func isRequest(command string) bool {
	return slices.Contains([]string{"isr", "reassign", "prefer", "elect-unclean", "rebalance", "shutdown", "set"}, strings.Fields(command)[0])
}

func drawCommand(t *rapid.T, w *world) string {
	broker := rapid.SampledFrom(everyBroker).Draw(t, "broker")
	replicas := list(rapid.Permutation(everyBroker).Draw(t, "replicas")[:rapid.IntRange(1, 3).Draw(t, "count")])
	name := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "topic")
	topic := w.topics[name]
	if topic == nil {
		return fmt.Sprintf("%s %s %s", rapid.SampledFrom([]string{"create", "create-without-id"}).Draw(t, "create"), name, replicas)
	}
	id := meta.PartitionID{Topic: name, Index: int32(rapid.IntRange(0, len(topic.Assignments)-1).Draw(t, "index"))}
	commands := []string{
		fmt.Sprint("start ", broker), fmt.Sprint("start ", broker), fmt.Sprint("kill ", broker), fmt.Sprint("shutdown ", broker),
		fmt.Sprintf("reassign %v=%s", id, replicas), fmt.Sprintf("reassign %v=cancel", id), fmt.Sprintf("plan %v=%s", id, replicas),
		fmt.Sprint("prefer ", id), fmt.Sprint("elect-unclean ", id), "rebalance 0", "allow-unclean " + name, "delete " + name,
		"controller-elected", "controller-dies", fmt.Sprint("set maintenance ", broker),
		fmt.Sprint("set ", rapid.SampledFrom([]string{"active", "active", "cordoned", "retiring"}).Draw(t, "state"), " ", broker),
	}
	if w.brokers[broker] != nil && w.brokers[broker].Incarnation != "" && slices.Contains(topic.Assignments[id.Index].Replicas, broker) {
		commands = append(commands, fmt.Sprint(rapid.SampledFrom([]string{"disk-fails", "disk-fills", "disk-recovers"}).Draw(t, "disk"), " ", broker, " ", id))
	}
	if w.state == nil {
		commands = append(commands, "erase-id "+name)
	}
	options := rapid.SampledFrom([]string{"", "throttle:10", "throttle:20 bound:1", "bound:1 elect"}).Draw(t, "options")
	commands = append(commands, fmt.Sprintf("job %v=%s %s", id, replicas, options), fmt.Sprintf("job %v=%s %s", id, replicas, options))
	commands = append(commands, fmt.Sprintf("job %v=%s for:even-out %s", id, replicas, options))
	for _, active := range w.activeJobs() {
		commands = append(commands, fmt.Sprint("stop-job ", active), fmt.Sprintf("alter-job %v cancel", active), fmt.Sprintf("alter-job %v %s", active, options))
	}
	if len(topic.Assignments) < 3 && !w.doomed(name) {
		commands = append(commands, fmt.Sprintf("grow %s %s", name, replicas))
	}
	if saved := w.saved(id); saved.Written != 0 && saved.Leader != meta.NoBroker {
		joined := fmt.Sprintf("isr %v %s", id, list(append(meta.Without(saved.ISR, broker), broker)))
		commands = slices.Insert(commands, 0, joined, joined, fmt.Sprintf("isr %v %s,", id, list(meta.Without(saved.ISR, broker))))
	}
	if w.state == nil {
		commands = append(commands, "controller-elected", "controller-elected")
	}
	return commands[rapid.Uint32().Draw(t, "command")%uint32(len(commands))]
}
