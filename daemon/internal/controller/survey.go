package controller

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/balancer"
	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/intent"
	"klamm/daemon/internal/load"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

// reportWaitMax allows for a broker that has many logs to measure.
const reportWaitMax = 5 * time.Second

// brokerReport is what a broker has just said of itself.
type brokerReport struct {
	dirs  []meta.LogDir
	rates load.PartitionRates
}

// survey gathers what the balancer is shown. The latest job is read before the state is, so a job that the state lacks
// has a later id, and keeps the balancer's next from being stored.
func (t *term) survey(ctx context.Context) (balancer.Cluster, error) {
	wanted, err := t.session.Intent(ctx)
	if err != nil {
		return balancer.Cluster{}, err
	}
	var reports map[meta.BrokerID]brokerReport
	if wanted.Balancer.Mode != intent.Off || slices.ContainsFunc(wanted.Brokers.IDs(), func(id meta.BrokerID) bool { return wanted.Brokers[id].State == meta.Retiring }) {
		if reports, err = t.askForReports(ctx); err != nil {
			return balancer.Cluster{}, err
		}
	}
	lastJob, err := t.session.LastJob(ctx)
	if err != nil {
		return balancer.Cluster{}, err
	}
	finish, err := ask(ctx, t, onceCommitted, func(state *decide.State) (func() balancer.Cluster, error) { return state.Survey(), nil })
	if err != nil {
		return balancer.Cluster{}, err
	}
	cluster := finish()
	cluster.LastJob, cluster.Wanted, cluster.Rolling = lastJob, wanted.Balancer, wanted.Roll != nil
	for i := range cluster.Brokers {
		if b := &cluster.Brokers[i]; b.Live {
			b.Dirs, b.Rates = reports[b.ID].dirs, reports[b.ID].rates
		} else if b.Rack == "" {
			b.Rack = wanted.Known[b.ID].Rack
		}
	}
	return cluster, nil
}

// askForReports leaves out what a broker does not say. The balancer then names it as the reason to hold.
func (t *term) askForReports(ctx context.Context) (map[meta.BrokerID]brokerReport, error) {
	brokers, err := t.session.Brokers(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, reportWaitMax)
	defer cancel()
	answers := make([]brokerReport, len(brokers))
	var asking sync.WaitGroup
	for i, broker := range brokers {
		asking.Go(func() {
			if err := t.askForReport(ctx, broker, &answers[i]); err != nil {
				t.Log.Debug("a broker's report to the balancer is not whole", "broker", broker.ID, "error", err)
			}
		})
	}
	asking.Wait()
	reports := map[meta.BrokerID]brokerReport{}
	for i, broker := range brokers {
		reports[broker.ID] = answers[i]
	}
	return reports, nil
}

func (t *term) askForReport(ctx context.Context, broker meta.Broker, report *brokerReport) error {
	client := t.Peers.Client(broker)
	defer client.Close()
	response, err := client.Request(ctx, kmsg.NewPtrDescribeLogDirsRequest())
	if err != nil {
		return err
	}
	if report.dirs, err = wire.LogDirsIn(response.(*kmsg.DescribeLogDirsResponse)); err != nil {
		return err
	}
	var measured load.Report
	err = client.AskDocument(ctx, wire.DescribeLoad, struct{}{}, &measured)
	report.rates = measured.Partitions
	return err
}
