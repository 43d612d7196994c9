package metaops

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/events"
	"klamm/daemon/internal/intent"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkstore"
)

func (o Ops) answerIntent(ctx context.Context, request *wire.DocumentRequest) (intent.Listing, error) {
	if request.Key() == int16(wire.AlterIntent) {
		var change intent.Change
		if err := request.Read(&change); err != nil {
			return intent.Listing{}, err
		}
		if err := o.changeIntent(ctx, change); err != nil {
			return intent.Listing{}, err
		}
	}
	return o.Session.Intent(ctx)
}

func (o Ops) changeIntent(ctx context.Context, change intent.Change) error {
	switch {
	case change.Mode != "":
		return o.setMode(ctx, change)
	case change.Roll != nil:
		err := o.Session.SaveRoll(ctx, *change.Roll, change.EndRoll)
		if errors.Is(err, zkstore.ErrRollChanged) {
			return meta.Refuse(kerr.InvalidUpdateVersion, "%v", err)
		}
		return err
	case len(change.Activate) > 0:
		return o.Session.ActivateBrokers(ctx, change.Activate)
	}
	return meta.Refuse(kerr.InvalidRequest, "The request changes nothing that this release knows.")
}

func (o Ops) setMode(ctx context.Context, change intent.Change) error {
	if !slices.Contains(intent.Modes, change.Mode) {
		return meta.Refuse(kerr.InvalidRequest, "the mode is one of %v, not %.40q", intent.Modes, change.Mode)
	}
	if err := intent.CheckReason(change.Reason); err != nil {
		return meta.Refuse(kerr.InvalidRequest, "%v", err)
	}
	last, err := o.Session.LastJob(ctx)
	if err != nil {
		return err
	}
	stamp := intent.Stamp{Actor: events.ActorIn(ctx), Reason: change.Reason, Since: time.Now().UTC().Truncate(time.Second)}
	return o.Session.SetBalancer(ctx, intent.Balancer{Mode: change.Mode, Stamp: stamp, LastJob: last})
}

// placeable is the brokers that new partitions may go to.
type placeable struct {
	live   []meta.Broker
	states meta.BrokerStates
}

func (o Ops) readPlaceable(ctx context.Context) (p placeable, err error) {
	if p.states, err = o.Session.BrokerStates(ctx); err == nil {
		p.live, err = o.Session.Brokers(ctx)
	}
	return p, err
}

// checkStates refuses an assignment that gives a replica to a broker that is not active.
func (p placeable) checkStates(partitions []meta.Assignment) error {
	for _, partition := range partitions {
		for _, id := range partition.Replicas {
			if err := rules.CheckTakesReplicas(id, p.states[id]); err != nil {
				return err
			}
		}
	}
	return nil
}
