package admin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/go-multierror"

	"klamm/daemon/client"
)

// RollOptions are the options of Roll.
type RollOptions struct {
	// Restart has one broker restarted. It may return before the broker is back, or has even stopped. With ByRack it is
	// called for a rack's brokers at the same time.
	Restart func(ctx context.Context, broker int32, host string) error
	ByRack  bool
	Reason  string
	DryRun  bool
	// Fallback, unless nil, keeps the progress where the cluster cannot: on Apache Kafka, through a broker.
	Fallback RollStore
	// Report, unless nil, is told of each step, in a sentence.
	Report func(string)
}

// RollStore keeps the progress of a rolling restart. A *client.Cluster is one.
type RollStore interface {
	Roll(ctx context.Context) (client.RollRecord, error)
	SaveRoll(ctx context.Context, record client.RollRecord, end bool) error
}

// RollResult is the result of Roll and AbortRoll.
type RollResult struct {
	Complete  bool      `json:"complete"`
	Resumed   bool      `json:"resumed"`   // an earlier command began it
	Restarted []int32   `json:"restarted"` // in order, by this command or an earlier one
	Remaining [][]int32 `json:"remaining"` // the turns that are left, in the order that they would have now
	// Skipped are retired, or down for maintenance.
	Skipped []int32 `json:"skipped"`
	// AtRisk has partitions with too few replicas ever to do without some turn's brokers. If there are any, nothing more is restarted.
	AtRisk []AtRisk `json:"at_risk"`
	DryRun bool     `json:"dry_run"`
}

// Roll restarts every broker: sick ones first and the controller last, each while it is safe to stop and, under Klamm's
// controller, reserved. The next goes once the last is in sync and leads again. Called again after an interruption, it carries
// on. It calls Restart a second time for a broker only if the first call failed and the broker has not stopped since.
func Roll(ctx context.Context, cluster *client.Cluster, options RollOptions) (RollResult, error) {
	r, err := openRoll(ctx, cluster, options)
	if err != nil {
		return RollResult{}, err
	}
	if r.result.Resumed {
		r.say("Carrying on with a rolling restart that has done %d of its brokers.", len(r.record.Done))
	}
	err = r.run(ctx)
	r.result.Restarted = append([]int32{}, r.record.Done...)
	if err != nil && r.record.Revision > 0 {
		err = multierror.Append(err, errors.New("the rolling restart has not ended; run the same command to carry on, or: klamm brokers roll --abort"))
	}
	return r.result, err
}

// AbortRoll forgets a rolling restart, and gives the brokers whose turn it was their earlier states back.
func AbortRoll(ctx context.Context, cluster *client.Cluster, options RollOptions) (RollResult, error) {
	r, err := openRoll(ctx, cluster, options)
	if err != nil {
		return RollResult{}, err
	}
	if r.result.Restarted = append([]int32{}, r.record.Done...); !r.result.Resumed || options.DryRun {
		return r.result, nil
	}
	if err := r.restoreStates(ctx); err != nil {
		return RollResult{}, err
	}
	return r.result, r.save(ctx, true)
}

type roller struct {
	RollOptions
	cluster *client.Cluster
	store   RollStore
	record  client.RollRecord
	result  RollResult
}

func openRoll(ctx context.Context, cluster *client.Cluster, options RollOptions) (r *roller, err error) {
	r = &roller{RollOptions: options, cluster: cluster, store: options.Fallback}
	if r.store != nil { // It comes first, since a roll that began on Apache Kafka may have brought Klamm.
		r.record, err = r.store.Roll(ctx)
	}
	if err == nil && r.record.Revision == 0 {
		r.store = cluster
		r.record, err = cluster.Roll(ctx)
	}
	r.record.Writer = rand.Text()
	r.result = RollResult{Resumed: r.record.Revision > 0, Remaining: [][]int32{}, Skipped: []int32{}, AtRisk: []AtRisk{}, DryRun: options.DryRun}
	return r, err
}

func (r *roller) say(format string, args ...any) {
	if r.Report != nil {
		r.Report(fmt.Sprintf(format, args...))
	}
}

func (r *roller) teller() func(string) {
	return newTeller(func(what string) { r.say("Waiting for %s.", what) })
}

// save outlasts a restart of the broker that it asks. Of two commands that run the same roll, the one that comes second here stops.
func (r *roller) save(ctx context.Context, end bool) error {
	next := r.record
	next.Revision++
	err := persevere(ctx, func() error {
		err := r.store.SaveRoll(ctx, next, end)
		if !errors.Is(err, client.ErrNotEnforced) {
			return err
		}
		if r.store = r.Fallback; r.store == nil {
			r.store = forgetfulStore{}
		}
		return r.store.SaveRoll(ctx, next, end)
	})
	if err == nil {
		if r.record = next; end {
			r.record.Revision = 0
		}
	}
	return err
}

type forgetfulStore struct{}

func (forgetfulStore) Roll(context.Context) (client.RollRecord, error) {
	return client.RollRecord{}, nil
}
func (forgetfulStore) SaveRoll(context.Context, client.RollRecord, bool) error { return nil }

// persevere tries again for as long as the cluster does not answer.
func persevere(ctx context.Context, try func() error) error {
	_, err := recheck(ctx, true, func() (struct{}, bool, error) { return struct{}{}, true, try() })
	return err
}

func (r *roller) run(ctx context.Context) error {
	for {
		if err := persevere(ctx, func() error { return r.planTurns(ctx) }); err != nil || r.DryRun || len(r.result.AtRisk) > 0 {
			return err
		}
		if len(r.result.Remaining) == 0 {
			err := r.save(ctx, true)
			r.result.Complete = err == nil
			return err
		}
		if err := r.takeTurn(ctx); err != nil || len(r.result.AtRisk) > 0 {
			return err
		}
		for _, turn := range r.record.Current {
			r.record.Done = append(r.record.Done, turn.Broker)
		}
		r.record.Current = nil
		if err := r.save(ctx, false); err != nil {
			return err
		}
	}
}

// planTurns orders the brokers that are left, and names the next turn's as Current unless one is under way.
func (r *roller) planTurns(ctx context.Context) error {
	c, err := examine(ctx, r.cluster)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(c.unchecked, isDenial) {
		return c.firstUnchecked()
	}
	records, err := r.cluster.BrokerRecords(ctx)
	if err != nil {
		return err
	}
	var current []int32
	for _, turn := range r.record.Current {
		current = append(current, turn.Broker)
	}
	turns, skipped, err := rollOrder(c, records, slices.Concat(r.record.Done, current), r.ByRack)
	if r.result.Skipped = skipped; len(current) > 0 { // A turn that has begun is finished whatever else is wrong.
		r.result.Remaining = append([][]int32{current}, turns...)
		return nil
	}
	if r.result.Remaining = turns; err != nil {
		return err
	}
	r.result.AtRisk = c.neverSpared(turns)
	if len(turns) > 0 {
		for _, id := range turns[0] {
			r.record.Current = append(r.record.Current, client.RollRestart{Broker: id, Before: cmp.Or(records[id].State, client.Active)})
		}
	}
	return nil
}
