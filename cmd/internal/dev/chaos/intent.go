package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/cmd/internal/dev/testbed"
	"klamm/daemon/client"
)

// command connects afresh, as a command does.
func (w *world) command(ctx context.Context, act func(context.Context, *client.Cluster) error) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	options := client.Options{ConnectTimeout: time.Second}
	for _, n := range w.nodes {
		options.BootstrapServers = append(options.BootstrapServers, n.front.address)
	}
	cluster, err := client.Connect(ctx, options)
	if err != nil {
		return err
	}
	defer cluster.Close()
	return act(ctx, cluster)
}

func (w *world) setState(ctx context.Context, state client.BrokerState, brokers ...int32) error {
	err := w.command(ctx, func(ctx context.Context, cluster *client.Cluster) error {
		return cluster.SetBrokerStates(ctx, client.StateOrder{Brokers: brokers, State: state})
	})
	w.detail.Printf("operator: brokers %v to be %s: %v", brokers, state, err)
	return err
}

func (w *world) setBalancer(ctx context.Context, mode string) error {
	return testbed.Until(ctx, func() error {
		return w.command(ctx, func(ctx context.Context, cluster *client.Cluster) error {
			return cluster.SetBalancerMode(ctx, mode, "")
		})
	})
}

// changeStates takes one broker after another into maintenance or retirement and back, with the balancer in full mode.
func (w *world) changeStates(ctx context.Context) error {
	random := rand.New(rand.NewPCG(w.seed, 2))
	if err := w.setBalancer(ctx, "full"); ctx.Err() == nil && err != nil {
		return err
	}
	for rest(ctx, 4*time.Second) {
		broker, state, granted := random.Int32N(brokerCount), client.Maintenance, &w.maintenances
		if random.IntN(3) == 0 {
			state, granted = client.Retiring, &w.retirements
		}
		if err := w.setState(ctx, state, broker); errors.Is(err, kerr.UnknownServerError) {
			return prefixed("refused: a change of state", err)
		} else if err == nil {
			granted.Add(1)
		}
		rest(ctx, 2*time.Second)
		// It ends only with the run, and endIntent then sees to it.
		_ = testbed.Until(ctx, func() error { return w.setState(ctx, client.Active, broker) })
	}
	return nil
}

// endIntent leaves the audit a cluster in which nothing moves by itself.
func (w *world) endIntent(ctx context.Context) error {
	if err := w.setBalancer(ctx, "off"); err != nil {
		return err
	}
	var all []int32
	for _, n := range w.nodes {
		all = append(all, n.ID)
	}
	if err := testbed.Until(ctx, func() error { return w.setState(ctx, client.Active, all...) }); err != nil {
		return err
	}
	return prefixed("stuck", testbed.Until(ctx, func() error {
		return w.command(ctx, func(ctx context.Context, cluster *client.Cluster) error {
			list, err := cluster.Jobs(ctx)
			w.balancerJobs = 0
			for _, job := range list.Jobs {
				if !job.Ended {
					return fmt.Errorf("job %s has not ended: %v", job.ID, job.Counts)
				} else if job.ByBalancer() {
					w.balancerJobs++
				}
			}
			return err
		})
	}))
}
