package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"time"

	"klamm/cmd/internal/dev/testbed"
)

// fault is one way to hurt a broker or its surroundings.
type fault struct {
	name   string
	inject func(*strike) (heal func() error, err error)
	// expect waits for what must happen while the fault lasts. That is certain only when it strikes a whole cluster alone.
	expect func(*strike) error
	// destroys says that the victim loses data. With min ISR 2 the cluster promises to survive one such victim at a time.
	destroys bool
	// holdAtLeast is for faults that are nothing unless they outlast a timeout, or a start.
	holdAtLeast time.Duration
	// ofEnsemble faults come one at a time, or the ensemble would spend the run without a quorum.
	ofEnsemble bool
	// writesZnodes faults never follow one of the ensemble, whose two other servers do not always find each other before it is healed.
	writesZnodes bool
	// ofCluster faults take every broker down. They open an episode, and only atRest faults may follow.
	ofCluster bool
	// atRest faults can also strike while the whole cluster is down.
	atRest bool
}

const fullDisk = "full-disk"

var faults = []fault{
	{name: "kill", inject: func(e *strike) (func() error, error) { return e.victim.start, e.victim.kill() }},
	{name: "stop", inject: func(e *strike) (func() error, error) { return e.victim.start, e.victim.stop(e.ctx) }},
	{name: "pause", inject: func(e *strike) (func() error, error) { return e.victim.Resume, e.victim.Pause() }},
	{name: "one-way-cut", inject: func(e *strike) (func() error, error) { return e.cut(e.someLinks()[e.random.IntN(2)]...), nil }},
	{name: "silence", inject: (*strike).silence, expect: (*strike).awaitFoundSilent, holdAtLeast: time.Second},
	{name: "two-way-cut", inject: func(e *strike) (func() error, error) { return e.cut(slices.Concat(e.someLinks()...)...), nil }},
	{name: "refused-connections", inject: (*strike).refuse},
	{name: "session-expiry", inject: (*strike).expire, holdAtLeast: sessionTimeout + time.Second/2},
	{name: "zookeeper-leader-loss", inject: (*strike).loseZooKeeperLeader, ofEnsemble: true},
	{name: "power-loss", inject: (*strike).losePower, destroys: true},
	{name: "wiped-disk", inject: (*strike).wipeDisks, destroys: true, atRest: true},
	{name: "missing-disk", inject: (*strike).hideDisks, destroys: true, atRest: true, holdAtLeast: time.Second},
	{name: fullDisk, inject: (*strike).fillDisks, expect: (*strike).awaitLeadershipsGivenUp, atRest: true, holdAtLeast: time.Second},
	{name: "lost-meta-properties", inject: (*strike).loseMetaProperties, atRest: true},
	{name: "lost-topic-id", inject: (*strike).dropTopicID, atRest: true, writesZnodes: true},
	{name: "cluster-stop", inject: (*strike).stopCluster, expect: (*strike).awaitLeadersWithoutVictim, ofCluster: true},
	// It destroys the record of which replicas held all that was committed.
	{name: "zookeeper-wipe", inject: (*strike).wipeAndRestore, ofCluster: true, destroys: true},
	{name: "cluster-kill", inject: (*strike).killCluster, ofCluster: true},
}

// strike is one fault being injected.
type strike struct {
	*world
	ctx    context.Context
	random *rand.Rand
	victim *node
}

// stopCluster stops one broker after another and the victim last, which leaves it alone in its ISRs.
func (e *strike) stopCluster() (func() error, error) {
	for _, i := range e.random.Perm(brokerCount) {
		if e.nodes[i] != e.victim {
			if err := e.nodes[i].stop(e.ctx); err != nil {
				return nil, err
			}
		}
	}
	return e.victim.start, e.victim.stop(e.ctx)
}

// killCluster first holds back the answers to clients. They will retry records that are stored already, with brokers
// that know of those only from their disks.
func (e *strike) killCluster() (func() error, error) {
	var answers []direction
	for _, n := range e.nodes {
		answers = append(answers, direction{n.name, clients})
	}
	defer e.network.cut(answers...)()
	rest(e.ctx, 3*writeInterval)
	var err error
	for _, n := range e.nodes {
		err = errors.Join(err, n.kill())
	}
	return e.victim.start, err
}

// awaitLeadersWithoutVictim passes over min ISR 1, where only the last replica in sync is known to hold everything.
func (e *strike) awaitLeadersWithoutVictim() error {
	return e.awaitPartitions("leaderless: after a clean stop of the cluster, with the last broker still away", func(id partitionID, leader int32) bool {
		return id.topic == minISR1Topic || leader >= 0 && leader != e.victim.ID
	})
}

// awaitPartitions waits until the view that a broker other than the victim has of every partition is accepted.
func (e *strike) awaitPartitions(complaint string, accept func(id partitionID, leader int32) bool) error {
	err := testbed.Until(e.ctx, func() error {
		seen, err := e.nodes[(e.victim.ID+1)%brokerCount].view(e.ctx)
		if err != nil {
			return err
		}
		for _, id := range partitionsOf(topicNames...) {
			if p, known := seen.partitions[id]; !known || !accept(id, p.Leader) {
				return fmt.Errorf("%v has leader %d and ISR %v", id, p.Leader, p.ISR)
			}
		}
		return nil
	})
	return prefixed(complaint, err)
}

// refuse makes a live broker look dead to whoever dials it.
func (e *strike) refuse() (func() error, error) {
	front := e.victim.front
	front.close()
	return front.open, nil
}

func (e *strike) cut(directions ...direction) func() error {
	heal := e.network.cut(directions...)
	return func() error { heal(); return nil }
}

// silence cuts one way between the victim and all other brokers. ZooKeeper still hears it, so its session does not end.
func (e *strike) silence() (func() error, error) {
	var others []host
	for _, broker := range e.nodes {
		if broker != e.victim {
			others = append(others, broker.name)
		}
	}
	return e.cut(linksOf(e.victim.name, others)[e.random.IntN(2)]...), nil
}

// awaitFoundSilent restarts the victim first, since one that has lately been taken for dead is spared.
func (e *strike) awaitFoundSilent() error {
	verdict := regexp.MustCompile(fmt.Sprintf(`it is silent, and other brokers find it so too.* broker=%d\n`, e.victim.ID))
	verdicts := func() (count int, err error) {
		for _, n := range e.nodes {
			output, readErr := os.ReadFile(n.OutputPath)
			count, err = count+len(verdict.FindAll(output, -1)), errors.Join(err, readErr)
		}
		return count, err
	}
	if err := e.victim.kill(); err != nil {
		return err
	}
	before, err := verdicts()
	if err = errors.Join(err, e.victim.start()); err != nil {
		return err
	}
	return prefixed("unnoticed", testbed.Until(e.ctx, func() error {
		if now, err := verdicts(); err != nil || now > before {
			return err
		}
		return fmt.Errorf("nobody has found broker %d silent", e.victim.ID)
	}))
}

// someLinks picks whom to cut the victim off from, and returns the outward and the inward directions.
func (e *strike) someLinks() [][]direction {
	var others []host
	for _, broker := range e.nodes {
		if broker != e.victim && e.random.IntN(4) > 0 {
			others = append(others, broker.name)
		}
	}
	if len(others) == 0 || e.random.IntN(3) == 0 {
		others = append(others, clients)
	}
	if e.random.IntN(3) == 0 {
		others = append(others, e.ensembleHosts()...)
	}
	return linksOf(e.victim.name, others)
}

func (e *strike) ensembleHosts() (hosts []host) {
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
func (e *strike) expire() (func() error, error) {
	return e.cut(slices.Concat(linksOf(e.victim.name, e.ensembleHosts())...)...), nil
}

func (e *strike) loseZooKeeperLeader() (func() error, error) {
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
