package balancer

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"klamm/daemon/internal/meta"
)

// massLossHold is how long a loss counts as having just happened. It gives an operator a day to decide.
const massLossHold = 24 * time.Hour

// massLoss describes a loss that is more likely the network's or the power's than the disks'. The brokers that are
// left are busy enough, and copying everything to them could fill them.
func (l *look) massLoss() string {
	holders := l.holders(func(i int) []meta.BrokerID { return l.Partitions[i].Replicas })
	var gone []meta.BrokerID
	members, goneIn, total := map[string]int{}, map[string]int{}, 0
	for _, b := range l.Brokers {
		if !b.Live && !holders[b.ID] || b.State.Leaving() {
			continue
		}
		total++
		members[b.Rack]++
		if !b.Live && l.now.Sub(l.expectedBack(b)) < massLossHold && !l.excused(b) {
			gone = append(gone, b.ID)
			goneIn[b.Rack]++
		}
	}
	if 3*len(gone) > total {
		return fmt.Sprintf("over a third of the brokers are down (%s)", meta.NameBrokers(gone))
	}
	for _, rack := range slices.Sorted(maps.Keys(goneIn)) {
		if rack != "" && members[rack] > 1 && goneIn[rack] == members[rack] {
			return "all brokers of rack " + rack + " are down"
		}
	}
	return ""
}

// excused reports whether the broker is in maintenance, and may be away.
func (l *look) excused(b Broker) bool {
	return b.State == meta.Maintenance && (b.Until.IsZero() || l.now.Before(b.Until))
}

// expectedBack is since when a dead broker has been missed.
func (l *look) expectedBack(b Broker) time.Time {
	if since := l.deadSince[b.ID]; since.After(b.Until) {
		return since
	}
	return b.Until
}

func (l *look) holders(replicasOf func(partition int) []meta.BrokerID) map[meta.BrokerID]bool {
	holders := map[meta.BrokerID]bool{}
	for i := range l.Partitions {
		for _, id := range replicasOf(i) {
			holders[id] = true
		}
	}
	return holders
}

// unsettled lists why only lost copies may be restored now.
func (l *look) unsettled() (holds []string) {
	if left := l.Sustain - l.now.Sub(l.began); left > 0 {
		holds = append(holds, "the controller has just changed; it watches for another "+spell(left))
	}
	for _, j := range l.Jobs {
		if j.Spec.Balances() {
			holds = append(holds, fmt.Sprintf("its job %v has yet to end", j.ID))
		}
	}
	return holds
}

// unrest lists why the load says nothing now about where replicas belong.
func (l *look) unrest() (holds []string) {
	if l.Rolling {
		holds = append(holds, "a rolling restart has not ended; run it again, or: klamm brokers roll --abort")
	}
	for _, b := range l.Brokers {
		switch {
		case b.State == meta.Maintenance || b.State == meta.Retiring:
			holds = append(holds, fmt.Sprintf("broker %d is %s", b.ID, b.State.Phrase()))
		case b.Live && b.Dirs == nil:
			holds = append(holds, fmt.Sprintf("broker %d did not report its disks", b.ID))
		}
	}
	underReplicated, operators := 0, false
	for i, p := range l.Partitions {
		if operators = operators || l.places[i].operators; p.Leader == meta.NoBroker || len(p.ISR) < len(p.Replicas)-len(p.Adding) {
			underReplicated++
		}
	}
	if underReplicated > 0 {
		holds = append(holds, english.Plural(underReplicated, "partition is", "partitions are")+" under-replicated")
	}
	if operators {
		holds = append(holds, "an operator's moves are under way")
	}
	return holds
}

// spell rounds a length to what is worth reading.
func spell(length time.Duration) string {
	if length < time.Minute {
		return max(length.Round(time.Second), time.Second).String()
	}
	return strings.TrimSuffix(length.Round(time.Minute).String(), "0s")
}
