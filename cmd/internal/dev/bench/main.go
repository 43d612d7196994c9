// Bench measures Klamm and Apache Kafka in turn, with the same ZooKeeper, client and settings, and prints both
// figures with their ratio. `make bench` runs it; docs/benchmarks.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"klamm/cmd/internal/dev/testbed"
)

// workload records some rows of the table.
type workload struct {
	name    string
	measure func(context.Context, *trial) error
}

// compared run in this order on each contender's cluster. Those that restart a broker, and so cool a JVM, come last.
var compared = []workload{
	{"throughput", measureThroughput},
	{"kcat", measureKcat},
	{"latency", oneRecord.measure},
	{"commits", oneCommit.measure},
	{"transactions", oneTransaction.measure},
	{"tls", measureTLS},
	{"compression", measureCompression},
	{"listing", measureListing},
	{"moves", measureMoves},
	{"partitions", measurePartitions},
	{"failover", measureFailover},
	{"silence", measureSilence},
	{"startup", measureStartup},
}

// klammAlone each start clusters of their own, and print a table.
var klammAlone = []workload{
	{"counts", measureCounts}, {scaleWorkload, measureScale}, {"largest", measureLargest}, {topWorkload, measureTop}, {"jobs", measureJobs}, {"busy", measureBusy},
}

// zooKeeperHeap is the default of Apache's zkServer.sh, which sets nothing else that bears on speed.
const zooKeeperHeap = "-Xmx1000m"

// toolJVM is what kafka-run-class.sh passes by default.
var toolJVM = []string{"-Xmx256M", "-server", "-XX:+UseG1GC"}

// productionJVM is what kafka-server-start.sh passes by default.
var productionJVM = []string{
	"-Xms1G", "-Xmx1G", "-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
	"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15",
}

type options struct {
	klamm        string
	dir          string
	roundBytes   byteCount
	warmupBytes  byteCount
	rounds       int
	slowRounds   int
	only         string
	withoutKafka bool
	timeout      time.Duration
}

// byteCount is a flag such as 500MB.
type byteCount uint64

func (b *byteCount) String() string { return humanize.Bytes(uint64(*b)) }

func (b *byteCount) Set(text string) error {
	count, err := humanize.ParseBytes(text)
	*b = byteCount(count)
	return err
}

func main() {
	if role := os.Getenv(bareRoleVariable); role != "" {
		if err := playBare(role, os.Args[1:]); err != nil {
			fmt.Fprintln(os.Stderr, "bench:", err)
			os.Exit(1)
		}
		return
	}
	o := options{roundBytes: 1 * humanize.GByte, warmupBytes: 5 * humanize.GByte}
	flag.StringVar(&o.klamm, "klamm", "bin/klamm", "the binary to measure")
	flag.StringVar(&o.dir, "dir", os.TempDir(), "a folder on the disk to measure")
	flag.Var(&o.roundBytes, "size", "records written and read in each round")
	flag.Var(&o.warmupBytes, "warmup", "traffic before the first measured round")
	flag.IntVar(&o.rounds, "rounds", 5, "measured rounds; the median is reported")
	flag.IntVar(&o.slowRounds, "slow-rounds", 3, "measured rounds of the work that takes tens of seconds")
	flag.StringVar(&o.only, "only", "", "a comma-separated list of workloads (default: all)")
	flag.BoolVar(&o.withoutKafka, "without-kafka", false, "measure only Klamm")
	flag.DurationVar(&o.timeout, "timeout", 2*time.Hour, "give up after this long")
	flag.Parse()
	if o.rounds < 1 || o.slowRounds < 1 || o.roundBytes < recordSizeBytes || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "bench: it takes flags only, at least one round, and a size of at least 1kB")
		os.Exit(2)
	}
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(o options) (err error) {
	if err := o.checkOnly(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()

	kafka, err := testbed.FindKafka("3.9")
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(o.dir, "klamm-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	zooKeeper, err := testbed.NewApacheZooKeeper(filepath.Join(dir, "zookeeper"), zooKeeperHeap)
	if err != nil {
		return err
	}
	if err := zooKeeper.Start(ctx); err != nil {
		return err
	}
	defer zooKeeper.Kill()

	newTrial := func(name string, brokers, tools testbed.Distribution) *trial {
		return &trial{options: o, tools: tools, results: &results{}, Cluster: &testbed.Cluster{
			Dir:          filepath.Join(dir, name),
			ZooKeeper:    zooKeeper.Address + "/" + name,
			Distribution: brokers,
			// A deleted topic's files go at once, so that the next round reuses their page cache.
			Settings: testbed.Settings{"log.segment.delete.delay.ms": "0", "auto.create.topics.enable": "false", "auto.leader.rebalance.enable": "false"},
		}}
	}
	klamm, kafkaTools := testbed.Klamm(o.klamm), kafka
	kafka.JVMFlags, kafkaTools.JVMFlags = productionJVM, toolJVM
	trials := []*trial{newTrial("klamm", klamm, klamm)}
	if !o.withoutKafka {
		trials = append(trials, newTrial("kafka", kafka, kafkaTools))
	}

	fmt.Printf("Three brokers, replication factor 3, acks=all, min ISR 2. %s/%s, %d cores, %s.\n",
		runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	fmt.Printf("Medians and ranges; rounds of %s, after %s of warm-up.\n", &o.roundBytes, &o.warmupBytes)
	if err := contest(ctx, slices.DeleteFunc(slices.Clone(compared), func(w workload) bool { return !o.wants(w.name) }), trials...); err != nil {
		return err
	}
	if err := printFloor(trials[0]); err != nil {
		return err
	}
	for _, w := range klammAlone {
		if o.wants(w.name) {
			if err := w.measure(ctx, newTrial(w.name, klamm, klamm)); err != nil {
				return fmt.Errorf("%s: %w", w.name, err)
			}
		}
	}
	return nil
}

func (o options) wants(workload string) bool {
	return o.only == "" || slices.Contains(strings.Split(o.only, ","), workload)
}

// checkOnly refuses a name that would otherwise measure nothing.
func (o options) checkOnly() error {
	var known []string
	for _, w := range slices.Concat(compared, klammAlone) {
		known = append(known, w.name)
	}
	for name := range strings.SplitSeq(o.only, ",") {
		if o.only != "" && !slices.Contains(known, name) {
			return fmt.Errorf("there is no workload %q; choose from %s", name, strings.Join(known, ", "))
		}
	}
	return nil
}

// contest runs the trials one after the other and prints their table.
func contest(ctx context.Context, workloads []workload, trials ...*trial) error {
	if len(workloads) == 0 {
		return nil
	}
	var columns []column
	for _, t := range trials {
		if err := t.run(ctx, workloads); err != nil {
			return fmt.Errorf("%s: %w", t.Distribution, err)
		}
		columns = append(columns, column{fmt.Sprint(t.Distribution), t.results})
	}
	return compare(os.Stdout, columns...)
}
