// Chaos runs brokers and a ZooKeeper ensemble as real processes on loopback, hurts them while clients
// work, and checks that no promise was broken. `make chaos` runs it; docs/guarantees.md describes it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

const defaultDuration = 100 * time.Second

type options struct {
	klamm     string
	seed      uint64
	duration  time.Duration
	faults    int
	kinds     []fault
	patience  time.Duration
	keepGoing bool
	noMounts  error // why the disks are plain folders, which cannot be filled
}

func main() {
	var o options
	flag.StringVar(&o.klamm, "klamm", "bin/klamm", "the binary to test")
	flag.Uint64Var(&o.seed, "seed", rand.Uint64N(1e9), "picks the faults (default: random)")
	flag.DurationVar(&o.duration, "duration", 0, fmt.Sprintf("inject faults for at least this long (default %v, without -faults)", defaultDuration))
	flag.IntVar(&o.faults, "faults", 0, "inject at least this many")
	flag.DurationVar(&o.patience, "patience", 90*time.Second, "how long an episode, with the healing after it, may take")
	flag.BoolVar(&o.keepGoing, "keep-going", false, "do not end the run at the first wrong replica")
	kinds := flag.String("kinds", "", "inject only these faults, separated by commas: "+namesOf(faults))
	flag.Parse()
	log.SetFlags(log.Ltime | log.Lmicroseconds)
	if o.duration == 0 && o.faults == 0 {
		o.duration = defaultDuration
	}
	o.noMounts = canMount()
	var err error
	if o.kinds, err = chooseKinds(*kinds, o.noMounts); err != nil {
		log.Fatal(err)
	}
	o.warnOfLeftOut()

	dir, err := os.MkdirTemp("", "klamm-chaos-")
	if err != nil {
		log.Fatal(err)
	}
	if err := run(o, dir); err != nil {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, "failure.txt"), fmt.Appendln(nil, err), 0o644))
		log.Fatalf("FAILED with -seed %d\n%sKept in %s:\n%s", o.seed, abridge(err.Error()), dir, keptFiles)
	}
	if err := os.RemoveAll(dir); err != nil {
		log.Fatal(err)
	}
}

func run(o options, dir string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	journal, err := os.Create(filepath.Join(dir, "faults.log"))
	if err != nil {
		return err
	}
	log.SetOutput(io.MultiWriter(os.Stderr, journal))
	w := newWorld(o, dir, log.New(journal, "    ", log.Flags()|log.Lmsgprefix))
	defer func() {
		if err != nil {
			err = errors.Join(err, w.saveState())
		}
		log.SetOutput(os.Stderr)
		err = errors.Join(err, w.close(err != nil), journal.Close())
	}()
	log.Printf("seed %d, in %s", o.seed, dir)
	if err := w.within(ctx, w.start); err != nil {
		return err
	}
	return w.exercise(ctx)
}

func (w *world) exercise(ctx context.Context) error {
	draining, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	w.draining = draining
	readers, stopReaders := startAll(ctx, w.watchISRs,
		func(ctx context.Context) error { return w.tail(ctx, false) },
		func(ctx context.Context) error { return w.tail(ctx, true) },
		func(ctx context.Context) error { return w.tail(ctx, true) })
	writers, stopWriters := startAll(readers, append(w.writers(), w.writeTransactions, w.commitOffsets, w.operate, w.changeStates, w.churnTopics)...)

	began := time.Now()
	// The internal topics are made on first use, which needs three brokers.
	err := w.within(writers, w.awaitFirstWrites)
	var injected map[string]int
	if err == nil {
		injected, err = w.inflict(writers)
	}
	if err != nil {
		abandon(nil)
	}
	took := time.Since(began)
	defer time.AfterFunc(w.patience, func() { abandon(context.DeadlineExceeded) }).Stop()
	if err = errors.Join(err, stopWriters()); err == nil {
		err = w.audit(ctx)
	}
	if err := errors.Join(w.found.orNil(), err, stopReaders(), w.checkOutput()); err != nil {
		return err
	}
	return w.summarize(injected, took)
}

func (w *world) within(ctx context.Context, wait func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, w.patience)
	defer cancel()
	return wait(ctx)
}

// startAll runs workers until stop is called. The context that it returns ends then, or when one fails.
func startAll(ctx context.Context, workers ...func(context.Context) error) (_ context.Context, stop func() error) {
	ctx, cancel := context.WithCancel(ctx)
	group, ctx := errgroup.WithContext(ctx)
	for _, work := range workers {
		group.Go(func() error { return work(ctx) })
	}
	return ctx, func() error { cancel(); return group.Wait() }
}
