package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/client"
)

// Explanation is the result of Explain.
type Explanation struct {
	Topic string `json:"topic"`
	client.Placement
	// LeaderChange is how the partition came by its leader, or lost it. It is nil if the history does not say.
	LeaderChange *LeaderChange `json:"leader_change"`
	// Causes are the events that led to the present state, oldest first, with any gap among them.
	Causes []client.Event `json:"causes"`
	// Obstacles are what keeps the preferred replica from leading, and each replica that is out of sync from catching up.
	Obstacles []ReplicaObstacle `json:"obstacles"`
	Warnings  []string          `json:"warnings,omitempty"`
}

// LeaderChange is one change of a partition's leader. A broker of -1 is none.
type LeaderChange struct {
	Time       time.Time           `json:"time"`
	From       int32               `json:"from"`
	To         int32               `json:"to"`
	Reason     string              `json:"reason"`
	Cause      ChangeCause         `json:"cause"`
	PassedOver []client.PassedOver `json:"passed_over"`
}

// ChangeCause is the event that a change was part of.
type ChangeCause struct {
	Kind    string        `json:"kind"`
	Summary string        `json:"summary"`
	Broker  *int32        `json:"broker"` // that failed, left or returned; nil if none did
	Actor   *client.Actor `json:"actor"`  // who asked, if anyone
}

// ReplicaObstacle is why one replica is not where it should be.
type ReplicaObstacle struct {
	Broker int32 `json:"broker"`
	// Keeps is serving, for the leader; leading, for the preferred replica; or in-sync.
	Keeps   string `json:"keeps_from"`
	Message string `json:"message"`
	Remedy  string `json:"remedy"`
}

// explainedEventsMax is far more than any chain of causes needs.
const explainedEventsMax = 500

// Explain says who leads a partition and why, and what keeps it from the state that its assignment asks for. The
// targetFlags go into each command of a remedy.
func Explain(ctx context.Context, cluster *client.Cluster, partition client.Partition, targetFlags string) (Explanation, error) {
	layout, err := cluster.Layout(ctx, []string{partition.Topic})
	if err != nil {
		return Explanation{}, err
	}
	placement, err := layout.Placement(partition)
	if err != nil {
		return Explanation{}, err
	}
	e := Explanation{Topic: partition.Topic, Placement: placement, Causes: []client.Event{}, Obstacles: []ReplicaObstacle{}}
	history, err := cluster.Events(ctx, client.EventFilter{Topic: partition.Topic, Partition: &partition.Index, Latest: explainedEventsMax})
	if e.warn("its history is unknown", err); history.Warning != "" {
		e.Warnings = append(e.Warnings, history.Warning)
	}
	if e.traceCauses(history.Events); e.LeaderChange == nil && err == nil {
		e.Warnings = append(e.Warnings, "the history does not say how the partition came by its present leader")
	}
	e.findObstacles(ctx, cluster, layout, HealthOptions{TargetFlags: targetFlags})
	return e, ctx.Err()
}

func (e *Explanation) warn(consequence string, err error) {
	if err != nil {
		e.Warnings = append(e.Warnings, consequence+": "+firstLine(err))
	}
}

// step is one change to the partition, and the place of its event in the history.
type step struct {
	client.PartitionChange
	event int
}

// traceCauses walks the history back from the present leader.
func (e *Explanation) traceCauses(history []client.Event) {
	var steps []step
	for i, event := range history {
		if event.Kind == "topic" && event.After["replication_factor"] != "" { // What came before was another topic's.
			steps = nil
		}
		for _, change := range event.Partitions {
			steps = append(steps, step{change, i})
		}
	}
	chosen := map[int]bool{}
	choose := func(before int, matches func(step) bool) int {
		for i := before - 1; i >= 0; i-- {
			if matches(steps[i]) {
				chosen[steps[i].event] = true
				return i
			}
		}
		return -1
	}
	changesLeader := func(s step) bool { return s.After != nil && s.Before.Leader != s.After.Leader }
	leavesISR := func(id int32) func(step) bool {
		return func(s step) bool {
			return s.After != nil && !slices.Contains(s.After.ISR, id) && (slices.Contains(s.Before.ISR, id) || !slices.Contains(s.Before.Replicas, id))
		}
	}
	if at := choose(len(steps), changesLeader); at >= 0 && steps[at].After.Leader == e.Leader {
		last := steps[at]
		e.LeaderChange = leaderChange(last.PartitionChange, history[last.event])
		if last.Before.Leader < 0 {
			choose(at, changesLeader)
		}
		for _, passed := range last.PassedOver {
			choose(at+1, leavesISR(passed.Broker))
		}
		asked := func(s step) bool {
			return s.After == nil && (history[s.event].Kind == "leader") == (last.Reason == "preferred election")
		}
		if e.LeaderChange.Cause.Actor == nil && (last.Reason == "preferred election" || last.Reason == "reassignment") {
			if request := choose(at, asked); request >= 0 {
				e.LeaderChange.Cause.Actor = history[steps[request].event].Actor
			}
		}
	}
	for _, id := range e.Replicas {
		if !slices.Contains(e.ISR, id) {
			choose(len(steps), leavesISR(id))
		}
	}
	for i, event := range history {
		if chosen[i] || event.Kind == "gap" && (len(e.Causes) > 0 || e.LeaderChange == nil) {
			e.Causes = append(e.Causes, event)
		}
	}
}

func leaderChange(change client.PartitionChange, event client.Event) *LeaderChange {
	result := &LeaderChange{
		Time: event.Time, From: change.Before.Leader, To: change.After.Leader, Reason: change.Reason, PassedOver: change.PassedOver,
		Cause: ChangeCause{Kind: event.Kind, Summary: event.Summary, Actor: event.Actor},
	}
	for _, id := range slices.Concat([]int32{result.From, result.To}, change.After.Replicas) {
		if slices.Contains(event.Brokers, id) {
			result.Cause.Broker = &id
			break
		}
	}
	return result
}

func (e *Explanation) findObstacles(ctx context.Context, cluster *client.Cluster, layout *client.Layout, options HealthOptions) {
	partition, outOfSync := client.Partition{Topic: e.Topic, Index: e.Index}, []int32{}
	for _, id := range e.Replicas {
		if !slices.Contains(e.ISR, id) || !layout.Live(id) || e.Leader < 0 {
			outOfSync = append(outOfSync, id)
		}
	}
	if layout.Live(e.Leader) {
		if silence := silentBrokers(ctx, cluster, []int32{e.Leader})[e.Leader]; silence != nil {
			e.Obstacles = append(e.Obstacles, ReplicaObstacle{e.Leader, "serving", firstLine(silence), options.command("health")})
		}
	}
	if len(outOfSync) > 0 {
		e.explainLaggards(ctx, cluster, layout, outOfSync, options)
	}
	if len(e.Replicas) == 0 || e.Leader == e.Replicas[0] || e.Leader < 0 {
		return
	}
	forecasts, err := cluster.Preview(ctx, []client.Change{{Partition: partition, Kind: client.PreferredElection}})
	if e.warn("whether the preferred replica could lead is unknown", err); err != nil || errors.Is(forecasts[0].Refusal, kerr.ElectionNotNeeded) {
		return
	}
	elect := options.command("elect --topic %s --partition %d", e.Topic, e.Index)
	obstacle := ReplicaObstacle{e.Replicas[0], "leading", "it could lead, but no election has been held since it was last able to", elect}
	if refusal := forecasts[0].Refusal; refusal != nil {
		obstacle.Message, obstacle.Remedy = refusal.Error(), elect+" --wait"
	}
	if layout.State(e.Replicas[0]) == client.Maintenance {
		obstacle.Message, obstacle.Remedy = "it is in maintenance", "once the work is done: "+options.command("brokers activate %d --wait", e.Replicas[0])
	}
	e.Obstacles = append(e.Obstacles, obstacle)
}

func (e *Explanation) explainLaggards(ctx context.Context, cluster *client.Cluster, layout *client.Layout, laggards []int32, options HealthOptions) {
	partition := client.Partition{Topic: e.Topic, Index: e.Index}
	live := slices.DeleteFunc(slices.Clone(e.Replicas), func(id int32) bool { return !layout.Live(id) })
	statuses, errs := askEach(ctx, live, cluster.BrokerStatus)
	disks, _ := cluster.Disks(ctx, slices.DeleteFunc(slices.Clone(live), func(id int32) bool { return errs[slices.Index(live, id)] != nil })) // Sizes only add detail.
	sizes := map[int32]int64{}
	for _, disk := range disks {
		sizes[disk.Broker] += disk.SizeBytes[partition]
	}
	moves, err := currentMoves(ctx, cluster, layout)
	e.warn("whether it is being moved is unknown", err)
	for _, id := range laggards {
		obstacle, at := ReplicaObstacle{Broker: id, Keeps: "in-sync", Remedy: options.command("health --wait")}, slices.Index(live, id)
		fault := -1
		if at >= 0 {
			fault = slices.IndexFunc(statuses[at].Faults, func(f client.ReplicaFault) bool { return f.Partition == partition && !leavesServing(f) })
		}
		progress := ""
		_, ownKnown := sizes[id]
		if _, leadersKnown := sizes[e.Leader]; ownKnown && leadersKnown {
			progress = fmt.Sprintf(", and has %s of the leader's %s", humanize.IBytes(uint64(sizes[id])), humanize.IBytes(uint64(sizes[e.Leader])))
		}
		switch {
		case at < 0:
			obstacle.Message, obstacle.Remedy = "its broker is down", fmt.Sprintf("start broker %d; then: %s", id, obstacle.Remedy)
		case errs[at] != nil:
			obstacle.Message, obstacle.Remedy = "its broker is registered, but could not be asked: "+firstLine(errs[at]), options.command("health")
		case fault >= 0:
			obstacle.Message, obstacle.Remedy = statuses[at].Faults[fault].Kind+": "+statuses[at].Faults[fault].Detail, options.command("health")
		case e.Leader < 0:
			obstacle.Message, obstacle.Remedy = "it has no leader to copy from, and may lack committed records, so it cannot lead", options.command("health")
		case slices.Contains(moves[partition].Adding, id):
			obstacle.Message, obstacle.Remedy = "it is being added by a move"+progress, options.command("reassign --list")
		default:
			obstacle.Message = "it is catching up" + progress
		}
		e.Obstacles = append(e.Obstacles, obstacle)
	}
}
