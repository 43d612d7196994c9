package client

import (
	"context"
	"errors"
	"time"

	"klamm/daemon/internal/balancer"
	"klamm/daemon/internal/intent"
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

// Balancer is what the controller's balancer makes of the cluster.
type Balancer struct {
	Mode    string `json:"mode"` // off, advise, heal or full
	ModeSet Stamp  `json:"mode_set,omitzero"`
	// State is balanced, advising, moving or holding.
	State  string            `json:"state"`
	Holds  []string          `json:"holds"`  // what keeps it from acting, or from judging
	Advice *BalancerDecision `json:"advice"` // what it would do next
	Last   *BalancerDecision `json:"last_decision"`
	Jobs   []string          `json:"jobs"`    // its own that are running
	TooHot []Partition       `json:"too_hot"` // each alone puts its leader above the mean
	// Obstacles say, by broker, what keeps a retirement from going on.
	Obstacles map[int32]string `json:"retirement_obstacles"`
}

// BalancerDecision is a job that the balancer started, or would.
type BalancerDecision struct {
	Time        time.Time `json:"time"`
	Job         string    `json:"job,omitempty"`
	Purpose     string    `json:"purpose"` // as in Job
	Reason      string    `json:"reason"`
	MoveCount   int       `json:"move_count"`
	BytesToCopy int64     `json:"bytes_to_copy"`
	Moves       []JobMove `json:"-"` // of advice: the first 10,000
}

// Balancer has the balancer look at the cluster now. The error may match ErrNotEnforced.
func (c *Cluster) Balancer(ctx context.Context) (Balancer, error) {
	var status balancer.Status
	if err := c.askController(ctx, wire.DescribeBalancer, struct{}{}, &status); err != nil {
		return Balancer{}, err
	}
	b := Balancer{
		Mode: string(status.Wanted.Mode), ModeSet: stampOf(status.Wanted.Stamp), State: string(status.State), Holds: append([]string{}, status.Holds...),
		Jobs: append([]string{}, meta.Map(status.Jobs, job.ID.String)...), TooHot: []Partition{}, Obstacles: map[int32]string{},
	}
	for _, id := range status.TooHot {
		b.TooHot = append(b.TooHot, Partition(id))
	}
	for id, obstacle := range status.Obstacles {
		b.Obstacles[int32(id)] = obstacle
	}
	if status.Last != nil {
		b.Last = decisionOf(*status.Last, nil)
	}
	if status.Advice != nil {
		b.Advice = decisionOf(status.Advice.Decision, status.Advice.Plan)
	}
	return b, nil
}

func decisionOf(d balancer.Decision, plan job.Plan) *BalancerDecision {
	decision := &BalancerDecision{Time: d.Time, Purpose: string(d.Purpose), Reason: d.Reason, MoveCount: d.Moves, BytesToCopy: d.CopyBytes, Moves: meta.Map(plan, jobMoveOf)}
	if d.Job != 0 {
		decision.Job = d.Job.String()
	}
	return decision
}

// SetBalancerMode stores the mode, and ends any pause. It is refused with ErrNotEnforced unless the controller has a
// balancer, except that off is always stored where it can be.
func (c *Cluster) SetBalancerMode(ctx context.Context, mode, reason string) error {
	if intent.Mode(mode) != intent.Off {
		if _, err := c.Balancer(ctx); errors.Is(err, ErrNotEnforced) {
			return err
		}
	}
	return c.changeIntent(ctx, intent.Change{Mode: intent.Mode(mode), Reason: reason}, &intent.Listing{})
}
