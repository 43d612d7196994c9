package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkstore"
)

// A machine that freezes or drops off the network closes no connection, so it has to be asked. Whoever gets no answer may
// itself be the one that is cut off or starved. So it has other brokers ask too, and acts only if most of a panel agree.
// Two halves of a split cluster pick the same panel, and cannot both have most of it.

const (
	panelMax = 5
	// pingsPerSilence is how often a broker is asked within klamm.fast.failover.silence.ms. One unanswered for as long calls the panel.
	pingsPerSilence = 6
	// silenceTick is what silence is counted in. A tick that is missed does not count, so an observer's own pause proves nothing.
	silenceTick = 20 * time.Millisecond
	// probeWaitMax bounds how long a witness can be made to listen.
	probeWaitMax = time.Minute
)

// probe is the document of ProbeBroker. Without a suspect it only asks for an answer.
type probe struct {
	Suspect    *meta.BrokerID `json:"suspect,omitempty"`
	WaitMillis int64          `json:"wait_ms,omitempty"`
}

// finding answers a probe.
type finding struct {
	Silent bool `json:"silent"`
}

// ProbeBroker answers at once, or after it has tried to reach a suspect for as long as it is asked to.
func (c *Controller) ProbeBroker(ctx context.Context, request *wire.DocumentRequest, cluster *meta.Cluster) *wire.DocumentResponse {
	var asked probe
	if err := request.Read(&asked); err != nil || asked.Suspect == nil {
		return request.Answer(finding{}, err)
	}
	suspect, known := cluster.Broker(*asked.Suspect)
	if !known || !c.options.Settings.Broker().FastFailover {
		return request.Answer(nil, meta.Refuse(kerr.BrokerNotAvailable, "This broker does not judge broker %d.", *asked.Suspect))
	}
	client := c.options.Peers.Client(suspect)
	defer client.Close()
	answer, stop := startPing(ctx, client)
	defer stop()
	answered := awaitWithin(ctx, answer.done, min(time.Duration(asked.WaitMillis)*time.Millisecond, probeWaitMax))
	if !answered || errors.Is(answer.err, syscall.EHOSTUNREACH) {
		return request.Answer(finding{Silent: true}, ctx.Err())
	}
	return request.Answer(finding{}, answer.err)
}

// ping is one request for an answer. Its error is set once it is done.
type ping struct {
	done chan struct{}
	err  error
}

// startPing leaves the client to the ping until stop has returned.
func startPing(ctx context.Context, client *wire.Client) (_ *ping, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	p := &ping{done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.err = routine.Contain(func() error { return client.AskDocument(ctx, wire.ProbeBroker, probe{}, &finding{}) })
	}()
	return p, func() { cancel(); <-p.done }
}

// awaitWithin reports whether done came within so much of the time in which this process ran.
func awaitWithin(ctx context.Context, done <-chan struct{}, patience time.Duration) bool {
	ticks := time.NewTicker(silenceTick)
	defer ticks.Stop()
	for range (patience + silenceTick - 1) / silenceTick {
		select {
		case <-done:
			return true
		case <-ctx.Done():
			return false
		case <-ticks.C:
		}
	}
	return false
}

// awaitSilence reports whether the broker has been found silent. It gives up on one that cannot be asked, or is never to be judged.
func (o Options) awaitSilence(ctx context.Context, session *zkstore.Session, broker meta.Broker) (bool, error) {
	silenceMax := o.Settings.Broker().SilenceMax
	if silenceMax == 0 {
		return false, nil
	}
	_, sparedFor, err := standingOf(ctx, session, broker)
	if err != nil || !routine.Pause(ctx, sparedFor) {
		return false, err
	}
	client, interval := o.Peers.Client(broker), silenceMax/pingsPerSilence
	defer client.Close()
	for routine.Pause(ctx, interval) {
		answer, stop := startPing(ctx, client)
		silent := false
		for patience := interval; !silent && !awaitWithin(ctx, answer.done, patience) && ctx.Err() == nil; patience = silenceMax {
			silent = o.panelAgrees(ctx, session, broker.ID, silenceMax-interval, answer.done)
		}
		if stop(); silent || errors.Is(answer.err, kerr.UnsupportedVersion) { // The latter is an earlier release.
			return silent, nil
		}
	}
	return false, nil
}

// panelOf picks the same few brokers whoever asks, from as many racks as there are.
func panelOf(brokers []meta.Broker) []meta.Broker {
	places, inRack := map[meta.BrokerID]int{}, map[string]int{}
	panel := slices.SortedFunc(slices.Values(brokers), func(a, b meta.Broker) int { return cmp.Compare(a.ID, b.ID) })
	for _, broker := range panel {
		places[broker.ID] = inRack[broker.Rack]
		inRack[broker.Rack]++
	}
	slices.SortStableFunc(panel, func(a, b meta.Broker) int { return cmp.Compare(places[a.ID], places[b.ID]) })
	return panel[:min(len(panel), panelMax)]
}

// panelAgrees has the panel listen for the suspect. One that hears it, or this broker's own ping being answered, ends the
// matter. One that cannot take part, such as Kafka, counts against.
func (o Options) panelAgrees(ctx context.Context, session *zkstore.Session, suspect meta.BrokerID, wait time.Duration, answered <-chan struct{}) bool {
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithTimeout(ctx, 2*wait)
	defer cancel()
	brokers, err := session.Brokers(ctx)
	if err != nil {
		return false // Nobody could be removed now anyway.
	}
	panel := panelOf(brokers)
	needed, findings := len(panel)/2+1, make(chan *finding, len(panel))
	witnesses := slices.DeleteFunc(slices.Clone(panel), func(b meta.Broker) bool { return b.ID == suspect || b.ID == o.Self })
	if slices.ContainsFunc(panel, func(b meta.Broker) bool { return b.ID == o.Self }) {
		needed = max(needed-1, 1)
	} else if controller, err := session.Controller(ctx); err != nil || controller != o.Self {
		return false // Every broker watches the controller. That the panel's own do is enough.
	}
	for _, witness := range witnesses {
		asking.Go(func() { findings <- o.askWitness(ctx, witness, suspect, wait) })
	}
	for range witnesses {
		select {
		case <-answered:
			return false
		case found := <-findings:
			if found != nil && !found.Silent {
				return false
			} else if found != nil {
				needed--
			}
		}
		if needed == 0 {
			return true
		}
	}
	return false
}

// askWitness returns nil if the witness says nothing either way.
func (o Options) askWitness(ctx context.Context, witness meta.Broker, suspect meta.BrokerID, wait time.Duration) (found *finding) {
	client := o.Peers.Client(witness)
	defer client.Close()
	if err := client.AskDocument(ctx, wire.ProbeBroker, probe{&suspect, wait.Milliseconds()}, &found); err != nil {
		o.Log.Debug("a broker does not say whether another is silent", "broker", witness.ID, "suspect", suspect, "error", err)
		return nil
	}
	return found
}
