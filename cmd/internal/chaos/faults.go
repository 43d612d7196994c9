package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"time"

	"klamm/cmd/internal/testbed"
)

// fault is one way to hurt a broker or its surroundings.
type fault struct {
	name   string
	inject func(*episode) (heal func() error, err error)
	// destroys says that the victim loses data. With min ISR 2 the cluster promises to survive one such victim at a time.
	destroys bool
	// holdAtLeast is for faults that are nothing unless they outlast a timeout.
	holdAtLeast time.Duration
	// ofEnsemble faults come one at a time, or the ensemble would spend the run without a quorum.
	ofEnsemble bool
}

var faults = []fault{
	{name: "kill", inject: func(e *episode) (func() error, error) { return e.kill(), nil }},
	{name: "stop", inject: (*episode).stop},
	{name: "pause", inject: func(e *episode) (func() error, error) { return e.victim.Resume, e.victim.Pause() }},
	{name: "one-way cut", inject: func(e *episode) (func() error, error) { return e.cut(e.someLinks()[e.random.IntN(2)]...), nil }},
	{name: "two-way cut", inject: func(e *episode) (func() error, error) { return e.cut(slices.Concat(e.someLinks()...)...), nil }},
	{name: "refused connections", inject: (*episode).refuse},
	{name: "session expiry", inject: (*episode).expire, holdAtLeast: sessionTimeout + time.Second},
	{name: "power loss", destroys: true, inject: func(e *episode) (func() error, error) { return e.kill(), dropUnsynced(e.victim.LogDir, e.random) }},
	{name: "wiped disk", destroys: true, inject: func(e *episode) (func() error, error) { return e.kill(), os.RemoveAll(e.victim.LogDir) }},
	{name: "ZooKeeper leader loss", ofEnsemble: true, inject: (*episode).loseZooKeeperLeader},
}

const (
	faultsPerEpisodeMax = 3
	// healTimeout is how long a cluster with no fault may take to be whole again.
	healTimeout = 90 * time.Second
)

// episode is a few overlapping faults, each with a victim of its own.
type episode struct {
	*world
	ctx    context.Context
	random *rand.Rand
	victim *testbed.Broker
}

// runEpisode returns the faults that it injected and healed. Its choices depend only on the seed.
func (w *world) runEpisode(ctx context.Context, seed uint64) (injected []fault, err error) {
	ctx, cancel := context.WithTimeout(ctx, healTimeout)
	defer cancel()
	random := rand.New(rand.NewPCG(seed, 0))
	var heals []func() error
	hold := time.Duration(random.Int64N(int64(sessionTimeout * 5 / 4)))
	for _, id := range random.Perm(brokerCount)[:1+random.IntN(faultsPerEpisodeMax)] {
		f, faultSeed := faults[random.IntN(len(faults))], random.Uint64()
		if slices.ContainsFunc(injected, func(other fault) bool { return f.destroys && other.destroys || f.ofEnsemble && other.ofEnsemble }) {
			continue
		}
		log.Printf("%s (broker %d)", f.name, id)
		heal, err := f.inject(&episode{w, ctx, rand.New(rand.NewPCG(faultSeed, 0)), w.Brokers[id]})
		if err != nil {
			return injected, fmt.Errorf("%s of broker %d: %w", f.name, id, err)
		}
		injected, heals, hold = append(injected, f), append(heals, heal), max(hold, f.holdAtLeast)
		time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond)
	}
	time.Sleep(hold)
	for _, i := range random.Perm(len(heals)) {
		log.Printf("healing %s", injected[i].name)
		err = errors.Join(err, heals[i]())
		time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
	}
	// Otherwise the next episode strikes a cluster that is still recovering.
	if err == nil && (slices.ContainsFunc(injected, func(f fault) bool { return f.destroys }) || random.IntN(3) == 0) {
		err = w.awaitHealed(ctx)
	}
	return injected, err
}

func (e *episode) kill() (restart func() error) {
	e.victim.Kill()
	return e.whileDown()
}

func (e *episode) whileDown() (restart func() error) {
	front := e.fronts[e.victim.ID]
	front.close()
	return func() error { return errors.Join(front.open(), e.victim.Launch()) }
}

func (e *episode) stop() (func() error, error) {
	err := e.victim.Stop(e.ctx)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && !exit.Exited() {
		err = nil // it had only just been launched, and had no handler for the signal yet
	}
	return e.whileDown(), err
}

// refuse makes a live broker look dead to whoever dials it.
func (e *episode) refuse() (func() error, error) {
	front := e.fronts[e.victim.ID]
	front.close()
	return front.open, nil
}

func (e *episode) cut(directions ...direction) func() error {
	heal := e.network.cut(directions...)
	return func() error { heal(); return nil }
}

// someLinks picks whom to cut the victim off from, and returns the outward and the inward directions.
func (e *episode) someLinks() [][]direction {
	var others []host
	for _, broker := range e.Brokers {
		if broker != e.victim && e.random.IntN(4) > 0 {
			others = append(others, nameOf(broker))
		}
	}
	if len(others) == 0 || e.random.IntN(3) == 0 {
		others = append(others, clients)
	}
	if e.random.IntN(3) == 0 {
		others = append(others, e.ensembleHosts()...)
	}
	return linksOf(nameOf(e.victim), others)
}

func (e *episode) ensembleHosts() (hosts []host) {
	for _, server := range e.ensemble {
		hosts = append(hosts, server.name)
	}
	return hosts
}

func linksOf(one host, others []host) [][]direction {
	var outward, inward []direction
	for _, other := range others {
		outward, inward = append(outward, direction{one, other}), append(inward, direction{other, one})
	}
	return [][]direction{outward, inward}
}

// expire leaves a broker serving while ZooKeeper hears nothing of it.
func (e *episode) expire() (func() error, error) {
	return e.cut(slices.Concat(linksOf(nameOf(e.victim), e.ensembleHosts())...)...), nil
}

func (e *episode) loseZooKeeperLeader() (func() error, error) {
	leader, err := e.awaitEnsemble(e.ctx)
	if err != nil {
		return nil, err
	}
	if e.random.IntN(2) == 0 {
		return e.cut(slices.Concat(linksOf(leader.name, e.ensembleHosts())...)...), nil
	}
	leader.Kill()
	return leader.start, nil
}
