package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"time"
)

// inflict runs episodes, and returns how often each fault was injected.
func (w *world) inflict(ctx context.Context) (map[string]int, error) {
	counts, total, plan := map[string]int{}, 0, newSchedule(w.kinds, w.seed)
	for began, number := time.Now(), 1; ctx.Err() == nil && (time.Since(began) < w.duration || total < w.faults); number++ {
		episode, seed := plan.next()
		log.Printf("episode %d, after %d faults and value %d", number, total, w.lastValue.Load())
		if err := w.runEpisode(ctx, episode, rand.New(rand.NewPCG(seed, 0))); err != nil {
			return nil, fmt.Errorf("in episode %d (%s):\n%w", number, namesOf(episode), err)
		}
		for _, f := range episode {
			counts[f.name]++
			total++
		}
	}
	return counts, ctx.Err()
}

// runEpisode injects a few overlapping faults, each with a victim of its own, and heals them.
func (w *world) runEpisode(ctx context.Context, episode []fault, random *rand.Rand) error {
	ctx, cancel := context.WithTimeout(ctx, w.patience)
	defer cancel()
	pause := func() { rest(ctx, time.Duration(random.IntN(250))*time.Millisecond) }
	stopsCluster, expects := episode[0].ofCluster, len(episode) == 1 && episode[0].expect != nil
	if expects {
		if err := w.awaitHealed(ctx); err != nil {
			return err
		}
	}

	victims, hold := random.Perm(brokerCount), time.Duration(random.Int64N(int64(sessionTimeout*9/8)))
	if stopsCluster { // the next fault strikes the broker that stopped last, on which most depends
		victims = slices.Insert(victims, 0, victims[0])
	}
	var strikes []*strike
	var heals []func() error
	for i, f := range episode {
		strikes = append(strikes, &strike{w, ctx, rand.New(rand.NewPCG(random.Uint64(), 0)), w.nodes[victims[i]]})
		log.Printf("%s (broker %d)", f.name, victims[i])
		heal, err := f.inject(strikes[i])
		if err != nil {
			return err
		}
		heals, hold = append(heals, heal), max(hold, f.holdAtLeast)
		pause()
	}
	if stopsCluster {
		for _, id := range victims[2:] {
			log.Printf("starting broker %d", id)
			if err := w.nodes[id].start(); err != nil {
				return err
			}
		}
	}
	holding := time.Now()
	if expects {
		if err := episode[0].expect(strikes[0]); err != nil {
			return err
		}
	}
	rest(ctx, hold-time.Since(holding))

	for _, i := range random.Perm(len(heals)) {
		log.Printf("healing %s", episode[i].name)
		if err := heals[i](); err != nil {
			return err
		}
		pause()
	}
	// Otherwise the next episode strikes a cluster that is still recovering.
	if slices.ContainsFunc(episode, func(f fault) bool { return f.destroys }) || random.IntN(4) == 0 {
		return w.awaitHealedAndCheck(ctx)
	}
	var err error
	for _, n := range w.nodes {
		err = errors.Join(err, n.checkRunning())
	}
	return err
}
