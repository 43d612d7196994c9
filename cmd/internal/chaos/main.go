// Chaos runs brokers and a ZooKeeper ensemble as real processes on loopback, hurts them while clients
// work, and checks that no promise was broken. `make chaos` runs it; docs/guarantees.md describes it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"klamm/cmd/internal/testbed"
)

const violationsShownMax = 20

type options struct {
	klamm    string
	seed     uint64
	duration time.Duration
	faults   int
}

func main() {
	var o options
	flag.StringVar(&o.klamm, "klamm", "bin/klamm", "the binary to test")
	flag.Uint64Var(&o.seed, "seed", rand.Uint64N(1e9), "picks the faults (default: random)")
	flag.DurationVar(&o.duration, "duration", 2*time.Minute, "inject faults for at least this long")
	flag.IntVar(&o.faults, "faults", 0, "inject at least this many")
	flag.Parse()
	log.SetFlags(log.Ltime | log.Lmicroseconds)

	dir, err := os.MkdirTemp("", "klamm-chaos-")
	if err == nil {
		err = run(o, dir)
	}
	if err == nil {
		err = os.RemoveAll(dir)
	}
	if err != nil {
		log.Fatalf("FAILED with -seed %d; logs and disks are in %s\n%v", o.seed, dir, err)
	}
}

func run(o options, dir string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	w := &world{network: newNetwork(), Cluster: testbed.Cluster{Dir: dir, Distribution: testbed.Klamm(o.klamm), Settings: brokerSettings}}
	defer w.close()
	log.Printf("seed %d, in %s", o.seed, dir)
	if err := within(ctx, w.start); err != nil {
		return err
	}

	l := &load{world: w, history: newHistory()}
	readers, stopReaders := startAll(ctx,
		func(ctx context.Context) error { return l.tail(ctx, false) },
		func(ctx context.Context) error { return l.tail(ctx, true) },
		func(ctx context.Context) error { return l.tail(ctx, true) })
	writers, stopWriters := startAll(readers, l.writeIdempotently, l.writeTransactions, l.commitOffsets,
		func(ctx context.Context) error { return l.operate(ctx, o.seed) })

	injected, err := w.inflict(writers, o)
	err = errors.Join(err, stopWriters())
	if err == nil {
		err = within(ctx, w.awaitHealed)
	}
	if err == nil {
		err = l.audit(ctx)
	}
	if err := errors.Join(err, stopReaders(), w.checkOutput()); err != nil {
		return err
	}
	return judge(l.history, injected)
}

func within(ctx context.Context, wait func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, healTimeout)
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

// inflict runs episodes, and returns how often each fault was injected.
func (w *world) inflict(ctx context.Context, o options) (map[string]int, error) {
	counts, total, seeds := map[string]int{}, 0, rand.New(rand.NewPCG(o.seed, 0))
	for began := time.Now(); ctx.Err() == nil && (time.Since(began) < o.duration || total < o.faults); {
		injected, err := w.runEpisode(ctx, seeds.Uint64())
		if err != nil {
			return nil, err
		}
		for _, f := range injected {
			counts[f.name]++
			total++
		}
	}
	return counts, ctx.Err()
}

func judge(h *history, injected map[string]int) error {
	if violations := h.check(); len(violations) > 0 {
		return fmt.Errorf("%d broken promises:\n%s", len(violations), strings.Join(violations[:min(len(violations), violationsShownMax)], "\n"))
	}
	outcomes, total := map[outcome]int{}, 0
	for _, t := range h.transactions {
		outcomes[t.outcome]++
	}
	if len(h.acknowledged) == 0 || outcomes[committed] == 0 || len(h.commits) == 0 {
		return errors.New("some kind of client achieved nothing, so the run proves nothing")
	}
	for _, f := range faults {
		fmt.Printf("%6d %s\n", injected[f.name], f.name)
		total += injected[f.name]
	}
	fmt.Printf("No promise was broken by %d faults: %d records acknowledged and %d read; %d transactions committed, %d aborted and %d in doubt; %d offsets committed.\n",
		total, len(h.acknowledged), len(h.read), outcomes[committed], outcomes[aborted], outcomes[inDoubt], len(h.commits))
	return nil
}
