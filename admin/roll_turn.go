package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/dustin/go-humanize/english"
	"github.com/hashicorp/go-multierror"

	"klamm/daemon/client"
)

// takeTurn restarts the Current brokers. Each step can be repeated, except for the one that Asked guards.
func (r *roller) takeTurn(ctx context.Context) error {
	brokers := r.result.Remaining[0]
	if err := r.save(ctx, false); err != nil { // before any reservation, so that the earlier states are not forgotten
		return err
	}
	for _, turn := range r.record.Current {
		if turn.Asked {
			r.say("The restart of broker %d has been asked for already, and is not asked for twice. If it never came, restart that broker yourself.", turn.Broker)
		}
	}
	if slices.ContainsFunc(r.record.Current, func(turn client.RollRestart) bool { return !turn.Asked }) {
		if err := r.reserve(ctx, brokers); err != nil || len(r.result.AtRisk) > 0 {
			return err
		}
	}
	if err := r.restart(ctx); err != nil {
		return err
	}
	if err := r.awaitInSync(ctx, brokers); err != nil {
		return err
	}
	if err := r.restoreStates(ctx); err != nil {
		return err
	}
	var leading []int32
	for _, turn := range r.record.Current {
		if turn.Before != client.Maintenance {
			leading = append(leading, turn.Broker)
		}
	}
	if err := awaitLeaderships(ctx, r.cluster, leading, r.teller()); err != nil {
		return err
	}
	r.say("Done with %s: restarted, and in sync.", nameBrokers(brokers))
	return nil
}

// reserve waits until the brokers may stop. Under Apache Kafka's controller nothing keeps another script from being told the same.
func (r *roller) reserve(ctx context.Context, brokers []int32) error {
	change, err := Maintain(ctx, r.cluster, brokers, StateOptions{Wait: true, Reason: r.reason(), Report: func(what string) { r.say("Waiting for %s.", what) }})
	if !errors.Is(err, client.ErrNotEnforced) {
		r.result.AtRisk = append(r.result.AtRisk, slices.DeleteFunc(change.AtRisk, func(p AtRisk) bool { return !p.Never })...)
		return err
	}
	tell := r.teller()
	_, err = recheck(ctx, true, func() (_ struct{}, final bool, _ error) {
		c, err := examine(ctx, r.cluster)
		if err != nil {
			return struct{}{}, false, err
		}
		switch atRisk := c.atRisk(brokers); {
		case len(c.unchecked) > 0:
			tell("a full view of the cluster: " + firstLine(c.firstUnchecked()))
		case c.noController != nil:
			tell("a controller: " + c.noController.Error())
		case len(atRisk) > 0:
			tell(StateChange{AtRisk: atRisk, AtRiskCount: len(atRisk)}.obstacle())
			r.result.AtRisk = c.neverSpared([][]int32{brokers})
			final = len(r.result.AtRisk) > 0
		default:
			final = true
		}
		return struct{}{}, final, nil
	})
	return err
}

// reason leaves alone what an operator said who had put a broker in maintenance already.
func (r *roller) reason() string {
	if slices.ContainsFunc(r.record.Current, func(turn client.RollRestart) bool { return turn.Before == client.Maintenance }) {
		return ""
	}
	return cmp.Or(r.Reason, "rolling restart")
}

// registration is one broker as the cluster shows it now.
type registration struct {
	live  bool
	epoch int64 // as in client.RollRestart
	host  string
}

func (r *roller) registrations(ctx context.Context) (map[int32]registration, error) {
	layout, err := r.cluster.Layout(ctx, []string{})
	if err != nil {
		return nil, err
	}
	records, err := r.cluster.BrokerRecords(ctx)
	found := map[int32]registration{}
	for _, turn := range r.record.Current {
		now, address := registration{live: layout.Live(turn.Broker)}, records[turn.Broker].Address
		if records != nil {
			now.epoch = cmp.Or(records[turn.Broker].Epoch, -1)
		}
		if at := slices.IndexFunc(layout.Brokers, func(b client.Broker) bool { return b.ID == turn.Broker }); at >= 0 {
			address = layout.Brokers[at].Address
		}
		now.host, _, _ = net.SplitHostPort(address) // empty if it is unknown
		found[turn.Broker] = now
	}
	return found, err
}

// hasRestarted needs a new registration or, where those cannot be read, to have seen the broker down.
func hasRestarted(turn client.RollRestart, now registration) bool {
	if turn.Epoch != 0 && now.epoch != 0 {
		return now.live && now.epoch > turn.Epoch
	}
	return now.live && turn.SeenDown
}

// restart asks for each broker's restart, and watches for it meanwhile, since a command may return only once the broker is back.
func (r *roller) restart(ctx context.Context) error {
	var now map[int32]registration
	if err := persevere(ctx, func() (err error) { now, err = r.registrations(ctx); return err }); err != nil {
		return err
	}
	due := r.markAsked(now)
	if err := r.save(ctx, false); err != nil {
		return err
	}
	type ending struct {
		turn int
		err  error
	}
	ended, running := make(chan ending, len(due)), len(due)
	for _, i := range due {
		broker := r.record.Current[i].Broker
		r.say("Restarting broker %d on %s.", broker, now[broker].host)
		go func(host string) { ended <- ending{i, r.Restart(ctx, broker, host)} }(now[broker].host)
	}
	var failures *multierror.Error
	tell := r.teller()
	_, err := recheck(ctx, true, func() (struct{}, bool, error) {
		for ; len(ended) > 0; running-- {
			if end := <-ended; end.err != nil && ctx.Err() == nil {
				r.record.Current[end.turn].Asked = false
				failures = multierror.Append(failures, fmt.Errorf("the command that restarts broker %d failed: %w", r.record.Current[end.turn].Broker, end.err))
			}
		}
		awaited, err := r.watchRegistrations(ctx)
		if len(awaited) > 0 && running == 0 {
			tell(nameBrokers(awaited) + " to register anew")
		}
		return struct{}{}, running == 0 && (len(awaited) == 0 || failures != nil), err
	})
	if failures != nil {
		return multierror.Append(failures, r.save(ctx, false))
	}
	if err != nil {
		return fmt.Errorf("waiting for %s to restart: %w", nameBrokers(r.result.Remaining[0]), err)
	}
	return nil
}

// markAsked returns the places of the Current brokers whose restart is to be asked for now. A command that failed may have
// stopped its broker all the same, and is then run again only if that is still down.
func (r *roller) markAsked(now map[int32]registration) (due []int) {
	for i, turn := range r.record.Current {
		seen := now[turn.Broker]
		if !turn.Asked && !hasRestarted(turn, seen) {
			due, turn.Epoch, turn.SeenDown = append(due, i), seen.epoch, !seen.live
		}
		turn.Asked = true
		r.record.Current[i] = turn
	}
	return due
}

// watchRegistrations lists the brokers that have yet to restart.
func (r *roller) watchRegistrations(ctx context.Context) (awaited []int32, _ error) {
	now, err := r.registrations(ctx)
	if err != nil {
		return nil, err
	}
	news := false
	for i := range r.record.Current {
		turn := &r.record.Current[i]
		if seen := now[turn.Broker]; !seen.live && !turn.SeenDown {
			turn.SeenDown, news = true, true
		} else if !hasRestarted(*turn, seen) {
			awaited = append(awaited, turn.Broker)
		}
	}
	if news {
		return r.result.Remaining[0], r.save(ctx, false)
	}
	return awaited, nil
}

// awaitInSync asks the brokers too, so that a restart that has lost a disk ends the roll here. A partition without a leader may be
// waiting for a broker whose turn is yet to come.
func (r *roller) awaitInSync(ctx context.Context, brokers []int32) error {
	tell := r.teller()
	_, err := recheck(ctx, true, func() (struct{}, bool, error) {
		c, err := examine(ctx, r.cluster)
		if err != nil {
			return struct{}{}, false, err
		}
		var behind []client.Partition
		for _, p := range c.partitions {
			lags := func(id int32) bool {
				return slices.Contains(p.Replicas, id) && !slices.Contains(c.inSync(p), id) && (p.Move == nil || !slices.Contains(p.Move.Adding, id))
			}
			if slices.ContainsFunc(brokers, lags) && (p.Leader >= 0 || !slices.ContainsFunc(p.Replicas, func(id int32) bool { return !c.Live(id) })) {
				behind = append(behind, p.Partition)
			}
		}
		if len(behind) > 0 {
			tell(fmt.Sprintf("%s to be in sync in %s, such as %s; klamm why %[3]s says more", nameBrokers(brokers), english.Plural(len(behind), "partition", ""), behind[0]))
		}
		return struct{}{}, len(behind) == 0 && c.noController == nil && !slices.ContainsFunc(brokers, func(id int32) bool { return !c.answers(id) }), nil
	})
	if err != nil {
		return fmt.Errorf("waiting for %s to be in sync: %w", nameBrokers(brokers), err)
	}
	return nil
}

// restoreStates leaves alone a state that someone else has set meanwhile.
func (r *roller) restoreStates(ctx context.Context) error {
	return persevere(ctx, func() error {
		records, err := r.cluster.BrokerRecords(ctx)
		for _, turn := range r.record.Current {
			if err != nil || records[turn.Broker].State != client.Maintenance || turn.Before == client.Maintenance {
				continue
			}
			order := client.StateOrder{Brokers: []int32{turn.Broker}, State: turn.Before}
			if err = r.cluster.SetBrokerStates(ctx, order); errors.Is(err, client.ErrNotEnforced) { // Apache Kafka has taken over.
				order.State = client.Active
				err = r.cluster.SetBrokerStates(ctx, order)
			}
		}
		return err
	})
}
