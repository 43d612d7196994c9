package admin

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/client"
)

// StateOptions are the options of Cordon, Maintain and Activate.
type StateOptions struct {
	Reason string
	For    time.Duration // for Maintain: when the balancer may heal a broker that is still away. Zero is never.
	Wait   bool
	DryRun bool
	// Report, unless nil, is told what a wait is for whenever that changes.
	Report func(waitingFor string)
}

// StateChange is the result of Cordon, Maintain and Activate.
type StateChange struct {
	Brokers []int32            `json:"brokers"`
	State   client.BrokerState `json:"state"`
	Granted bool               `json:"granted"` // false if maintenance was refused
	// AtRisk has the first thousand of the AtRiskCount partitions that stand in the way of maintenance.
	AtRisk      []AtRisk `json:"at_risk"`
	AtRiskCount int      `json:"at_risk_count"`
	Holders     []int32  `json:"holders"` // in maintenance already, and so counted as down
	DryRun      bool     `json:"dry_run"`
}

// Cordon keeps new replicas off the brokers. It ends any maintenance or retirement.
func Cordon(ctx context.Context, cluster *client.Cluster, brokers []int32, options StateOptions) (StateChange, error) {
	return setStates(ctx, cluster, brokers, client.Cordoned, options)
}

// Maintain reserves the brokers for stopping, if every partition stays at min.insync.replicas without them and all
// other holders. A refusal is an answer, not an error. With Wait it asks until it is granted, unless it never can be, and
// returns once other brokers have taken over the leaderships and the controller's role.
func Maintain(ctx context.Context, cluster *client.Cluster, brokers []int32, options StateOptions) (StateChange, error) {
	tell := newTeller(options.Report)
	change, err := recheck(ctx, options.Wait && !options.DryRun, func() (StateChange, bool, error) {
		change, err := setStates(ctx, cluster, brokers, client.Maintenance, options)
		final := change.Granted || change.never()
		if err == nil && !final && options.Wait {
			tell(change.obstacle())
		}
		return change, final, err
	})
	if err != nil || !change.Granted || !options.Wait || options.DryRun {
		return change, err
	}
	return change, awaitHandOver(ctx, cluster, brokers)
}

// Activate undoes any state. Replicas that a retirement has moved stay where they are. With Wait it returns once each
// broker leads the partitions that prefer it.
func Activate(ctx context.Context, cluster *client.Cluster, brokers []int32, options StateOptions) (StateChange, error) {
	change, err := setStates(ctx, cluster, brokers, client.Active, options)
	if err != nil || !options.Wait || options.DryRun {
		return change, err
	}
	return change, awaitLeaderships(ctx, cluster, brokers, newTeller(options.Report))
}

func setStates(ctx context.Context, cluster *client.Cluster, brokers []int32, state client.BrokerState, options StateOptions) (StateChange, error) {
	change := StateChange{Brokers: slices.Sorted(slices.Values(brokers)), State: state, AtRisk: []AtRisk{}, Holders: []int32{}, DryRun: options.DryRun}
	err := cluster.SetBrokerStates(ctx, client.StateOrder{Brokers: brokers, State: state, Reason: options.Reason, For: options.For, DryRun: options.DryRun})
	if refusal, refused := errors.AsType[*client.ReservationRefusedError](err); refused {
		for _, p := range refusal.AtRisk {
			change.AtRisk = append(change.AtRisk, AtRisk(p))
		}
		change.AtRiskCount, change.Holders = refusal.Count, append(change.Holders, refusal.Holders...)
		return change, nil
	}
	if change.Granted = true; err != nil {
		return StateChange{}, err
	}
	return change, nil
}

func (c StateChange) never() bool {
	return slices.ContainsFunc(c.AtRisk, func(p AtRisk) bool { return p.Never })
}

// obstacle completes "waiting for".
func (c StateChange) obstacle() string {
	text := fmt.Sprintf("%s to have enough other replicas in sync, such as %s", english.Plural(c.AtRiskCount, "partition", ""), c.AtRisk[0].Partition)
	if len(c.Holders) > 0 {
		text += ", with " + nameBrokers(c.Holders) + " in maintenance"
	}
	return text
}

func nameBrokers(ids []int32) string {
	return english.PluralWord(len(ids), "broker", "") + " " + commaList(ids)
}

// tellInterval keeps the log of a long wait short.
const tellInterval = 10 * time.Second

// newTeller passes on what a wait is for, once it has lasted a second, and then only if that is news.
func newTeller(report func(string)) func(string) {
	last, due := "", time.Now().Add(time.Second)
	return func(text string) {
		if report != nil && text != last && time.Now().After(due) {
			last, due = text, time.Now().Add(tellInterval)
			report(text)
		}
	}
}

// placementsIn yields every partition.
func placementsIn(layout *client.Layout) iter.Seq2[client.Partition, client.Placement] {
	return func(yield func(client.Partition, client.Placement) bool) {
		for _, topic := range layout.Topics {
			for _, p := range topic.Partitions {
				if !yield(client.Partition{Topic: topic.Name, Index: p.Index}, p) {
					return
				}
			}
		}
	}
}

// awaitHandOver returns once every broker shows that these lead only what nobody else can, and are not the controller.
func awaitHandOver(ctx context.Context, cluster *client.Cluster, brokers []int32) error {
	successors, err := klammBrokers(ctx, cluster)
	if err != nil {
		return err
	}
	return cluster.AwaitLayout(ctx, nil, func(layout *client.Layout) bool {
		stays := func(id int32) bool {
			return layout.Live(id) && !slices.Contains(brokers, id) && layout.State(id) != client.Maintenance && layout.State(id) != client.Retired
		}
		reserved := func(id int32) bool {
			return slices.Contains(brokers, id) && layout.State(id) == client.Maintenance
		}
		for _, p := range placementsIn(layout) {
			if reserved(p.Leader) && slices.ContainsFunc(p.ISR, stays) {
				return false
			}
		}
		return layout.Controller >= 0 && (!reserved(layout.Controller) || !slices.ContainsFunc(successors, stays))
	})
}

// klammBrokers lists the live ones that could enforce the states as controller.
func klammBrokers(ctx context.Context, cluster *client.Cluster) (brokers []int32, _ error) {
	layout, err := cluster.Layout(ctx, []string{})
	if err != nil {
		return nil, err
	}
	loads, _ := askEach(ctx, layout.BrokerIDs(), cluster.BrokerLoad) // One that does not answer will not take over either.
	for i, broker := range layout.Brokers {
		if loads[i].Software == "Klamm" {
			brokers = append(brokers, broker.ID)
		}
	}
	return brokers, nil
}

// awaitLeaderships also holds the elections, which Klamm's controller does by itself only after maintenance.
func awaitLeaderships(ctx context.Context, cluster *client.Cluster, brokers []int32, tell func(string)) error {
	_, err := recheck(ctx, true, func() (struct{}, bool, error) {
		displaced, err := displacedFrom(ctx, cluster, brokers)
		if err != nil || len(displaced) == 0 {
			return struct{}{}, true, err
		}
		elections, err := ElectLeaders(ctx, cluster, ElectOptions{Partitions: displaced})
		if elections.Partitions == nil && !errors.Is(err, kerr.UnknownTopicOrPartition) { // or else a topic has just been deleted
			return struct{}{}, false, err
		}
		if at := slices.IndexFunc(elections.Partitions, func(e Election) bool { return e.Outcome == Failed }); at >= 0 {
			tell(fmt.Sprintf("%s to get its leader back: %s", elections.Partitions[at].Partition, elections.Partitions[at].Reason))
		}
		return struct{}{}, false, nil
	})
	if err != nil {
		return fmt.Errorf("waiting for %s to lead again: %w", nameBrokers(brokers), err)
	}
	return nil
}

func prefersAny(p client.Placement, brokers []int32) bool {
	return len(p.Replicas) > 0 && slices.Contains(brokers, p.Replicas[0])
}

// displacedFrom lists the partitions that prefer one of the brokers and have another leader, unless they are moving.
func displacedFrom(ctx context.Context, cluster *client.Cluster, brokers []int32) (displaced []client.Partition, _ error) {
	layout, err := cluster.Layout(ctx, nil)
	if err != nil {
		return nil, err
	}
	moves, err := currentMoves(ctx, cluster, layout)
	for name, p := range placementsIn(layout) {
		if _, moving := moves[name]; prefersAny(p, brokers) && p.Leader != p.Replicas[0] && !moving {
			displaced = append(displaced, name)
		}
	}
	return displaced, err
}
