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
	"strconv"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"klamm/cmd/internal/testbed"
)

// workloads run in this order on each contender's cluster. A new row of the table is a metric that one of them records.
var workloads = []func(context.Context, *trial) error{
	measureThroughput,
}

// productionJVM is what kafka-server-start.sh passes by default.
var productionJVM = []string{
	"-Xms1G", "-Xmx1G", "-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
	"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15",
}

type options struct {
	klamm       string
	dir         string
	roundBytes  byteCount
	warmupBytes byteCount
	rounds      int
	timeout     time.Duration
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
	o := options{roundBytes: 1 * humanize.GByte, warmupBytes: 3 * humanize.GByte}
	flag.StringVar(&o.klamm, "klamm", "bin/klamm", "the binary to measure")
	flag.StringVar(&o.dir, "dir", os.TempDir(), "a folder on the disk to measure")
	flag.Var(&o.roundBytes, "size", "records written and read in each round")
	flag.Var(&o.warmupBytes, "warmup", "traffic before the first measured round")
	flag.IntVar(&o.rounds, "rounds", 5, "measured rounds; the median is reported")
	flag.DurationVar(&o.timeout, "timeout", 30*time.Minute, "give up after this long")
	flag.Parse()
	if o.rounds < 1 || o.roundBytes < recordSizeBytes || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "bench: it takes flags only, at least one round, and a size of at least 1kB")
		os.Exit(2)
	}
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(o options) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()

	kafka, err := testbed.FindKafka("3.9")
	if err != nil {
		return err
	}
	kafka.JVMFlags = productionJVM
	dir, err := os.MkdirTemp(o.dir, "klamm-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	zooKeeper, err := testbed.NewApacheZooKeeper(filepath.Join(dir, "zookeeper"))
	if err != nil {
		return err
	}
	if err := zooKeeper.Start(ctx); err != nil {
		return err
	}
	defer zooKeeper.Kill()

	var trials [2]*trial
	for i, contender := range []testbed.Distribution{testbed.Klamm(o.klamm), kafka} {
		name := "cluster-" + strconv.Itoa(i)
		trials[i] = &trial{options: o, Cluster: &testbed.Cluster{
			Dir:          filepath.Join(dir, name),
			ZooKeeper:    zooKeeper.Address + "/" + name,
			Distribution: contender,
			// A deleted topic's files go at once, so that the next round reuses their page cache.
			Settings: testbed.Settings{"log.segment.delete.delay.ms": "0", "auto.create.topics.enable": "false"},
		}}
		if err := trials[i].run(ctx); err != nil {
			return fmt.Errorf("%s: %w", contender, err)
		}
	}
	fmt.Printf("Three brokers, replication factor 3, acks=all, min ISR 2. %s/%s, %d cores, %s.\n",
		runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	fmt.Printf("Medians of %d rounds of %s, after %s of warm-up.\n\n", o.rounds, &o.roundBytes, &o.warmupBytes)
	return compare(os.Stdout, trials[0], trials[1])
}
