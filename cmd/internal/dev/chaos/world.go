package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"klamm/cmd/internal/dev/testbed"
)

const (
	brokerCount       = 4 // one more than a partition has replicas, so that there is somewhere to move to
	replicationFactor = 3
	sessionTimeout    = 2 * time.Second
)

// The timeouts are short so that faults outlast them, and segments small so that they roll.
var brokerSettings = testbed.Settings{
	"zookeeper.session.timeout.ms": fmt.Sprint(sessionTimeout.Milliseconds()), "zookeeper.connection.timeout.ms": "30000",
	"replica.lag.time.max.ms": "1500", "replica.fetch.wait.max.ms": "200", "replica.fetch.backoff.ms": "200", "replica.socket.timeout.ms": "3000",
	"controller.socket.timeout.ms": "3000", "controlled.shutdown.retry.backoff.ms": "500",
	"min.insync.replicas": "2", "auto.create.topics.enable": "false", "log.segment.bytes": "100000", "log.segment.delete.delay.ms": "1000",
	"log.flush.offset.checkpoint.interval.ms": "1000", "replica.high.watermark.checkpoint.interval.ms": "1000",
	"offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "2", "offsets.commit.timeout.ms": "2000",
	"group.initial.rebalance.delay.ms": "0", "group.min.session.timeout.ms": "1000",
	"transaction.abort.timed.out.transaction.cleanup.interval.ms": "1000",
	"log.cleaner.backoff.ms": "100", "log.retention.check.interval.ms": "500",
	"klamm.fast.failover.silence.ms": "600",
	"klamm.balancer.interval.ms":     "500", "klamm.balancer.sustain.ms": "500", "klamm.balancer.dead.broker.ms": "1000",
}

// world is the processes, their disks, the network between them, and what has happened to them.
type world struct {
	testbed.Cluster
	options
	network  *network
	ensemble []*zooKeeper
	nodes    []*node // the brokers, by id
	doors    []*proxy
	mounted  []disk
	znodes   *zk.Conn
	admin    *kadm.Client
	detail   *log.Logger // writes only to the fault history

	// draining bounds what writers finish after they are told to stop.
	draining context.Context

	history                   *history
	lastValue                 atomic.Int64
	moves, deletions          atomic.Int64 // that the operator began
	maintenances, retirements atomic.Int64 // likewise
	balancerJobs              int          // among those that are kept
	topicIDs                  map[string][16]byte
	isrs                      isrHistory
	losses                    []loss // since the cluster was last whole

	found             violations // those that have not ended the run
	tombstonesRemoved int
}

func newWorld(o options, dir string, detail *log.Logger) *world {
	return &world{
		Cluster: testbed.Cluster{Dir: dir, Distribution: testbed.Klamm(o.klamm), Settings: brokerSettings},
		options: o, network: newNetwork(), detail: detail, history: newHistory(),
		isrs: isrHistory{states: map[partitionID][]isrState{}, registrations: map[int32][]int64{}},
	}
}

func (w *world) door(link direction, target string) (*proxy, error) {
	door, err := w.network.proxy(link, target)
	if err != nil {
		return nil, err
	}
	w.doors = append(w.doors, door)
	return door, door.open()
}

func (w *world) start(ctx context.Context) error {
	if err := w.newEnsemble(); err != nil {
		return err
	}
	for _, server := range w.ensemble {
		if err := server.start(); err != nil {
			return err
		}
	}
	if _, err := w.awaitEnsemble(ctx); err != nil {
		return err
	}
	for range brokerCount {
		if err := w.addBroker(); err != nil {
			return err
		}
	}
	client, err := w.client()
	if err != nil {
		return err
	}
	w.admin = kadm.NewClient(client)
	if err := errors.Join(w.connectToEnsemble(), w.awaitHealed(ctx)); err != nil {
		return err
	}
	return w.createTopics(ctx)
}

func (w *world) createTopics(ctx context.Context) error {
	var first int32
	for _, name := range topicNames {
		var assignment [][]int32
		for range topics[name].partitions {
			assignment = append(assignment, []int32{first % brokerCount, (first + 1) % brokerCount, (first + 2) % brokerCount})
			first++
		}
		if err := w.CreateTopic(ctx, name, assignment, topics[name].settings); err != nil {
			return err
		}
	}
	seen, err := w.nodes[0].view(ctx)
	w.topicIDs = seen.topicIDs
	return err
}

func (w *world) addBroker() error {
	broker, err := w.Add()
	if err != nil {
		return err
	}
	n := &node{Broker: broker, name: host(fmt.Sprint("broker-", broker.ID))}
	if n.front, err = w.door(direction{to: n.name}, broker.Address); err != nil {
		return err
	}
	var servers, logDirs []string
	for _, server := range w.ensemble {
		door, err := w.door(direction{n.name, server.name}, server.clientAddress)
		if err != nil {
			return err
		}
		servers = append(servers, door.address)
	}
	for i := range disksPerBroker {
		d := disk(filepath.Join(broker.LogDir, fmt.Sprint("disk-", i)))
		if err := os.MkdirAll(string(d), 0o755); err != nil {
			return err
		}
		if w.noMounts == nil {
			if err := mountTmpfs(string(d), diskBytes); err != nil {
				return err
			}
			w.mounted = append(w.mounted, d)
		}
		n.disks, logDirs = append(n.disks, d), append(logDirs, d.logDir())
	}
	broker.Settings = broker.Settings.With(testbed.Settings{
		"advertised.listeners": "PLAINTEXT://" + n.front.address, "zookeeper.connect": strings.Join(servers, ","), "log.dirs": strings.Join(logDirs, ","),
	})
	w.nodes = append(w.nodes, n)
	return n.start()
}

func (w *world) close(keepDisks bool) (err error) {
	w.Close()
	if w.admin != nil {
		w.admin.Close()
	}
	if w.znodes != nil {
		w.znodes.Close()
	}
	for _, server := range w.ensemble {
		server.Kill()
	}
	for _, door := range w.doors {
		door.close()
	}
	for _, d := range w.mounted {
		err = errors.Join(err, d.release(keepDisks))
	}
	return err
}

// client is impatient, so that it soon gives up on a link that is cut.
func (w *world) client(options ...kgo.Opt) (*kgo.Client, error) {
	var seeds []string
	for _, n := range w.nodes {
		seeds = append(seeds, n.front.address)
	}
	return kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(seeds...), kgo.MetadataMinAge(50 * time.Millisecond), kgo.MetadataMaxAge(time.Second),
		kgo.RequestTimeoutOverhead(time.Second), kgo.ProduceRequestTimeout(2 * time.Second), kgo.FetchMaxWait(200 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }), kgo.UnknownTopicRetries(-1),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.AlwaysRetryEOF(), // a proxy accepts for a broker that is not listening yet
	}, options...)...)
}

// awaitHealed waits until every broker sees all the others, and a leader and a whole ISR for every partition.
func (w *world) awaitHealed(ctx context.Context) error {
	return prefixed("unhealed", testbed.Until(ctx, func() error {
		for _, n := range w.nodes {
			if err := n.checkRunning(); err != nil {
				return err
			}
		}
		for _, n := range w.nodes {
			seen, err := n.view(ctx)
			if err != nil {
				return err
			}
			if seen.brokers < brokerCount {
				return fmt.Errorf("broker %d knows only %d brokers", n.ID, seen.brokers)
			}
			for name := range w.topicIDs {
				if _, known := seen.topicIDs[name]; !known {
					return fmt.Errorf("broker %d does not know topic %s", n.ID, name)
				}
			}
			for id, p := range seen.partitions {
				if !isScratch(id.topic) && (p.Leader < 0 || len(p.ISR) != len(p.Replicas) || len(p.Replicas) != replicationFactor) {
					return errors.Join(
						fmt.Errorf("broker %d sees %v with leader %d, replicas %v and ISR %v", n.ID, id, p.Leader, p.Replicas, p.ISR),
						w.electWhereLogIsGone(ctx))
				}
			}
		}
		return nil
	}))
}

var alarm = regexp.MustCompile(`.*(panic:|fatal error:|DATA RACE|internal error).*`)

// checkOutput finds what no fault excuses.
func (w *world) checkOutput() (err error) {
	for _, broker := range w.Brokers {
		output, readErr := os.ReadFile(broker.OutputPath)
		if line := alarm.Find(output); line != nil {
			readErr = fmt.Errorf("crashed: broker %d wrote: %s", broker.ID, line)
		}
		err = errors.Join(err, readErr)
	}
	return err
}
