package admin

import (
	"context"
	"fmt"
	"slices"

	"klamm/daemon/client"
)

// SafeToStopOptions are the options of SafeToStop.
type SafeToStopOptions struct {
	Wait bool // until it is safe, unless waiting cannot make it so
}

// Safety is the result of SafeToStop.
type Safety struct {
	Broker int32 `json:"broker"`
	Safe   bool  `json:"safe"`
	// ControllerFault says why nothing would hand the broker's leaderships over, if so.
	ControllerFault string   `json:"controller_fault,omitempty"`
	AtRisk          []AtRisk `json:"at_risk"`
}

// AtRisk is a partition that could not do without a broker.
type AtRisk struct {
	client.Partition
	Remaining []int32 `json:"remaining"` // in sync without the broker; with none, it would be offline
	MinISR    int     `json:"min_isr"`
	// Never means that it has too few other replicas, so that waiting cannot help.
	Never bool `json:"never"`
}

// SafeToStop reports whether every partition that a broker holds would, without it, have a
// leader and at least min.insync.replicas in sync. Brokers in maintenance count as down. What it cannot check, as for lack of permission, is an error.
func SafeToStop(ctx context.Context, cluster *client.Cluster, broker int32, options SafeToStopOptions) (Safety, error) {
	return recheck(ctx, options.Wait, func() (Safety, bool, error) {
		c, err := examine(ctx, cluster)
		if err != nil {
			return Safety{}, false, err
		}
		safety, err := c.without(broker)
		return safety, safety.Safe || slices.ContainsFunc(safety.AtRisk, func(p AtRisk) bool { return p.Never }), err
	})
}

func (c *condition) without(broker int32) (Safety, error) {
	if len(c.unchecked) > 0 {
		return Safety{}, fmt.Errorf("cannot tell whether broker %d is safe to stop: %w", broker, c.firstUnchecked())
	}
	safety := Safety{Broker: broker, AtRisk: c.atRisk([]int32{broker})}
	holds := slices.ContainsFunc(c.partitions, func(p partitionCondition) bool { return slices.Contains(p.Replicas, broker) })
	if !holds && !c.Live(broker) && c.State(broker) == client.Active { // a mistyped id must not come out as safe
		return Safety{}, fmt.Errorf("broker %d is not running and holds no partition; the live brokers are %v", broker, c.BrokerIDs())
	}
	if holds && c.noController != nil {
		safety.ControllerFault = c.noController.Error()
	}
	safety.Safe = len(safety.AtRisk) == 0 && safety.ControllerFault == ""
	return safety, nil
}

// atRisk lists the partitions that could not do without the brokers.
func (c *condition) atRisk(brokers []int32) []AtRisk {
	stops := func(id int32) bool { return slices.Contains(brokers, id) }
	found := []AtRisk{}
	for _, p := range c.partitions {
		if !slices.ContainsFunc(p.Replicas, stops) {
			continue
		}
		// A broker that has lost ZooKeeper is about to lose its session too, and one in maintenance may stop at any moment.
		remaining := slices.DeleteFunc(append([]int32{}, c.inSync(p)...), func(id int32) bool {
			return stops(id) || c.noZooKeeper[id] != "" || c.State(id) == client.Maintenance
		})
		if len(remaining) < p.minISR {
			never := len(slices.DeleteFunc(slices.Clone(p.Replicas), stops)) < p.minISR && slices.ContainsFunc(p.eventual(), stops)
			found = append(found, AtRisk{Partition: p.Partition, Remaining: remaining, MinISR: p.minISR, Never: never})
		}
	}
	return found
}

// firstUnchecked puts a denial first, since that is what the caller must mend.
func (c *condition) firstUnchecked() error {
	if i := slices.IndexFunc(c.unchecked, isDenial); i >= 0 {
		return fmt.Errorf("%w (the check needs %s)", c.unchecked[i], permissionsNeeded)
	}
	return c.unchecked[0]
}
