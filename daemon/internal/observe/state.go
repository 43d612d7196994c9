package observe

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"klamm/daemon/internal/controller"
	"klamm/daemon/internal/group"
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/load"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/quota"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// askTimeout bounds what a scrape asks of ZooKeeper, and of other brokers. The rest is reported regardless.
const askTimeout = 3 * time.Second

// Broker is the parts of a broker that are reported on.
type Broker struct {
	Replicas   *replica.Manager
	Controller *controller.Controller
	Tally      *controller.ElectionCounts
	Groups     *group.Coordinator
	Peers      *wire.Peers
	Quotas     *quota.Manager
	Session    func() *zkstore.Session
	Registered func() bool
	Version    string
	Load       *load.Meter
	Server     *wire.Server
}

type family struct {
	*prometheus.Desc
	kind prometheus.ValueType
}

func gauge(name, help string, labels ...string) family {
	return family{prometheus.NewDesc("klamm_"+name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) family {
	return family{prometheus.NewDesc("klamm_"+name, help, labels, nil), prometheus.CounterValue}
}

// report takes the samples of one scrape.
type report chan<- prometheus.Metric

func (r report) add(f family, value int64, labels ...string) {
	r.addFraction(f, float64(value), labels...)
}

func (r report) addFraction(f family, value float64, labels ...string) {
	sample, err := prometheus.NewConstMetric(f.Desc, f.kind, value, labels...)
	if err != nil { // a name that is not UTF-8
		sample = prometheus.NewInvalidMetric(f.Desc, err)
	}
	r <- sample
}

func truth(is bool) int64 {
	if is {
		return 1
	}
	return 0
}

// stateCollector reads a broker's state at each scrape, so that serving costs nothing.
type stateCollector struct{ broker *atomic.Pointer[Broker] }

func (stateCollector) Describe(chan<- *prometheus.Desc) {}

func (c stateCollector) Collect(samples chan<- prometheus.Metric) {
	b, r := c.broker.Load(), report(samples)
	if b == nil {
		return
	}
	b.reportReplicas(r)
	b.reportDisks(r)
	b.reportQuotas(r)
	b.reportLoad(r)
	b.reportConnections(r)
	r.add(gauge("build_info", "Always 1.", "version"), 1, b.Version)
	for _, ask := range []func(context.Context, report) error{b.reportController, b.reportLag} {
		ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
		if err := ask(ctx, r); err != nil {
			samples <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
		}
		cancel()
	}
}

func (b *Broker) reportReplicas(r report) {
	stats := b.Replicas.Stats()
	r.add(gauge("partitions", "Replicas on this broker."), int64(stats.Hosted))
	r.add(gauge("leaders", "Partitions that this broker leads."), int64(stats.Led))
	r.add(gauge("under_replicated_partitions", "Partitions led here that have a replica out of sync."), int64(stats.UnderReplicated))
	r.add(gauge("under_min_isr_partitions", "Partitions led here that refuse acks=all."), int64(stats.UnderMinISR))
	changes := counter("isr_changes_total", "ISR changes that this broker made as leader.", "change")
	r.add(changes, stats.Shrinks, "shrink")
	r.add(changes, stats.Grows, "grow")
	r.add(gauge("zookeeper_connected", "1 while a ZooKeeper server has this broker's session."), truth(b.Session().Outage() == nil))
}

func (b *Broker) reportDisks(r report) {
	for _, dir := range b.Replicas.Store.Dirs() {
		r.add(gauge("log_dir_online", "0 once a log directory has failed.", "dir"), truth(dir.Err == nil), dir.Path)
		if dir.Err != nil {
			continue
		}
		var usedBytes, failedLogs int64
		for _, log := range dir.Logs {
			usedBytes += log.SizeBytes()
			failedLogs += truth(log.Failure() != nil)
		}
		r.add(gauge("log_dir_full", "1 while a log directory refuses appends for lack of room.", "dir"), truth(dir.Full), dir.Path)
		r.add(gauge("log_dir_failed_logs", "Logs that are offline in a log directory that is online.", "dir"), failedLogs, dir.Path)
		r.add(gauge("log_dir_used_bytes", "Size of the logs in a log directory.", "dir"), usedBytes, dir.Path)
		r.add(gauge("log_dir_free_bytes", "Usable space on a log directory's volume.", "dir"), dir.UsableBytes, dir.Path)
		r.add(gauge("log_dir_capacity_bytes", "Size of a log directory's volume.", "dir"), dir.TotalBytes, dir.Path)
	}
}

// reportQuotas goes by the quotas as they were set and not by client, so that clients cannot add series.
func (b *Broker) reportQuotas(r report) {
	for source, tally := range b.Quotas.Tallies() {
		entity := string(zkstore.QuotaEntity(source.Entity))
		r.add(counter("throttles_total", "Requests and connections that a quota held back.", "entity", "quota"), tally.Count, entity, source.Kind.String())
		r.addFraction(counter("throttle_seconds_total", "For how long it held them back.", "entity", "quota"), tally.Seconds, entity, source.Kind.String())
	}
}

// reportController leaves what holds for the whole cluster to the active controller, so that sums over brokers are right.
func (b *Broker) reportController(ctx context.Context, r report) error {
	for reason, count := range b.Tally.Elections() {
		r.add(counter("leader_elections_total", "Leaders that this broker elected as controller.", "reason"), count, string(reason))
	}
	holder, known := b.Controller.Active()
	active, offline := known && holder.ID == b.Replicas.Self, int64(len(b.Replicas.RefusedLeaderships()))
	if active {
		for _, topic := range b.Replicas.View.Cluster().Topics() {
			for _, partition := range topic.Partitions {
				offline += truth(partition.Leader == meta.NoBroker)
			}
		}
	}
	r.add(gauge("active_controller", "1 on the controller."), truth(active))
	r.add(gauge("offline_partitions", "Partitions that this broker leads and cannot serve; on the controller also those with no leader."), offline)
	if !active || b.Session().Outage() != nil {
		return nil
	}
	return reportJobs(ctx, b.Session(), r)
}

func reportJobs(ctx context.Context, session *zkstore.Session, r report) error {
	names, err := session.Children(ctx, zkstore.JobsPath)
	if err != nil && !errors.Is(err, zkclient.ErrNoNode) {
		return err
	}
	jobs, err := session.Jobs(ctx, zkstore.JobIDs(names))
	for _, j := range jobs {
		if j.Status.Ended {
			continue
		}
		counts := map[string]int64{"waiting": 0, "copying": 0, "ended": 0}
		for _, mark := range j.Status.Moves {
			switch mark {
			case job.Waiting:
				counts["waiting"]++
			case job.Started:
				counts["copying"]++
			default:
				counts["ended"]++
			}
		}
		for state, count := range counts {
			r.add(gauge("job_moves", "Moves of an unfinished reassignment job; only on the controller.", "id", "state"), count, j.ID.String(), state)
		}
	}
	return err
}
