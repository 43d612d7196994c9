package admin

import (
	"testing"
	"time"

	"klamm/daemon/client"
)

func TestLagTrends(t *testing.T) {
	type look struct {
		committed       int64
		lag, lagSeconds client.Figure
	}
	for want, lookAt := range map[string]func(i int64) look{
		"caught-up": func(int64) look { return look{7, 1, 0} }, // only a marker is left
		"stalled":   func(int64) look { return look{7, 5, 60} },
		"growing":   func(i int64) look { return look{i, client.Figure(1000 + 100*i), 60} },
		"shrinking": func(i int64) look { return look{i, client.Figure(1000 - 100*i), client.Unknown()} },
		"steady":    func(i int64) look { return look{i, client.Figure(1000 + 100*i), 3} }, // between commits
	} {
		trends := lagTrends{}
		var groups []GroupLag
		for i := range int64(8) {
			l := lookAt(i)
			groups = []GroupLag{{Lag: l.lag, LagSeconds: l.lagSeconds, Partitions: []PartitionLag{{Committed: l.committed, Lag: l.lag, LagSeconds: l.lagSeconds}}}}
			if trends.update(groups, time.Unix(5*i+1, 0)); i == 0 && want == "stalled" && groups[0].Trend != nil {
				t.Errorf("one look shows %s", *groups[0].Trend)
			}
		}
		if got := groups[0].Trend; got == nil || *got != want {
			t.Errorf("want %s, got %+v", want, groups[0])
		}
	}
}

func TestCausesAreTracedThroughAnOutageAndNotFromBeforeAGuess(t *testing.T) {
	change := func(summary string, broker, from, to int32, before, after []int32, passed ...client.PassedOver) client.Event {
		replicas := []int32{0, 1, 2}
		return client.Event{Kind: "broker", Summary: summary, Brokers: []int32{broker}, Partitions: []client.PartitionChange{{
			Before: &client.Placement{Leader: from, Replicas: replicas, ISR: before}, After: &client.Placement{Leader: to, Replicas: replicas, ISR: after}, PassedOver: passed,
		}}}
	}
	history := []client.Event{
		change("noise", 2, 0, 0, []int32{0, 1}, []int32{0, 1, 2}),
		change("1 fell behind", 1, 0, 0, []int32{0, 1, 2}, []int32{0, 2}),
		change("0 and 2 died", 0, 0, -1, []int32{0, 2}, []int32{0, 2}),
		{Kind: "gap", Summary: "gap"},
		change("2 joined", 2, -1, 2, []int32{0, 2}, []int32{2}, client.PassedOver{Broker: 0, Obstacle: "down"}, client.PassedOver{Broker: 1, Obstacle: "out-of-sync"}),
	}
	e := Explanation{Placement: client.Placement{Leader: 2, Replicas: []int32{0, 1, 2}, ISR: []int32{2}}}
	e.traceCauses(history)
	if len(e.Causes) != 4 || e.Causes[0].Summary != "1 fell behind" || *e.LeaderChange.Cause.Broker != 2 {
		t.Fatalf("got %+v", e)
	}
	e = Explanation{Placement: client.Placement{Leader: 1, Replicas: []int32{0, 1, 2}, ISR: []int32{0, 1, 2}}}
	if e.traceCauses(history); e.LeaderChange != nil {
		t.Fatalf("a change to another leader is given as the last: %+v", e.LeaderChange)
	}
}
