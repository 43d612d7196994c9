package balancer

import (
	"time"

	"klamm/daemon/internal/intent"
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
)

// listedMovesMax bounds the moves in a Status.
const listedMovesMax = 10_000

// Status is the document that answers DescribeBalancer.
type Status struct {
	Wanted intent.Balancer `json:"wanted"`
	Looked time.Time       `json:"looked"`
	State  State           `json:"state"`
	Holds  []string        `json:"holds"`
	Advice *Advice         `json:"advice"`
	Last   *Decision       `json:"last"`
	Jobs   []job.ID        `json:"jobs"` // its own that are running

	TooHot    []meta.PartitionID       `json:"too_hot"`
	Obstacles map[meta.BrokerID]string `json:"obstacles"`
}

// Advice is what the balancer would do next.
type Advice struct {
	Decision
	Plan job.Plan `json:"plan"` // the first of the moves
}

// StatusOf sums up a look, after its verdict has been acted on.
func (b *Balancer) StatusOf(now time.Time, cluster Cluster, verdict Verdict) Status {
	status := Status{Wanted: cluster.Wanted, Looked: now, State: verdict.State, Holds: verdict.Holds, Last: b.Last, TooHot: verdict.TooHot, Obstacles: verdict.Obstacles}
	for _, j := range cluster.Jobs {
		if j.Spec.Balances() {
			status.Jobs = append(status.Jobs, j.ID)
		}
	}
	if next := verdict.Next; b.Last != nil && b.Last.Job > cluster.LastJob {
		status.Jobs = append(status.Jobs, b.Last.Job)
	} else if next != nil {
		status.Advice = &Advice{next.decision(now, 0), next.Moves[:min(len(next.Moves), listedMovesMax)]}
	}
	return status
}
