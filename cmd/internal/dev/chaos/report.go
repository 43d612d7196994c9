package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"klamm/cmd/internal/dev/testbed"
)

const shownPerKindMax = 5

func (v violations) Error() string { return strings.Join(v, "\n") }

func (v violations) orNil() error {
	if len(v) == 0 {
		return nil
	}
	return v
}

func prefixed(prefix string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", prefix, err)
}

// abridge drops repeated lines, and all but the first few of each kind, so that a flood of one kind hides no other.
func abridge(failure string) string {
	var text strings.Builder
	var kinds []string
	seen, counts := map[string]bool{}, map[string]int{}
	for line := range strings.SplitSeq(failure, "\n") {
		if seen[line] {
			continue
		}
		kind, _, _ := strings.Cut(line, ": ")
		if seen[line], counts[kind] = true, counts[kind]+1; counts[kind] <= shownPerKindMax {
			fmt.Fprintln(&text, line)
		} else if counts[kind] == shownPerKindMax+1 {
			kinds = append(kinds, kind)
		}
	}
	for _, kind := range kinds {
		fmt.Fprintf(&text, "%s: and %d more\n", kind, counts[kind]-shownPerKindMax)
	}
	return text.String()
}

const keptFiles = `  failure.txt    every broken promise
  faults.log     the faults, the operator's requests, and which values were written when
  broker-N.out   the brokers' logs
  data-N/        their disks
  znodes.txt     ZooKeeper's contents
  health.txt     what klamm health said`

// saveState writes down what will be gone with the processes.
func (w *world) saveState() error {
	if w.znodes == nil {
		return nil
	}
	var znodes bytes.Buffer
	if err := w.dumpZnodes(&znodes, "/"); err != nil {
		fmt.Fprintln(&znodes, err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	health, err := testbed.StartLogged(w.Distribution.Command("health", "--bootstrap-server", w.Bootstrap()), filepath.Join(w.Dir, "health.txt"))
	if err == nil {
		_ = health.Wait(ctx) // It fails for a cluster that is not healthy, and the file says why.
	}
	return errors.Join(err, os.WriteFile(filepath.Join(w.Dir, "znodes.txt"), znodes.Bytes(), 0o644))
}

// summarize ends a run in which no promise was broken.
func (w *world) summarize(injected map[string]int, took time.Duration) error {
	h, outcomes, total := w.history, map[outcome]int{}, 0
	for _, t := range h.transactions {
		outcomes[t.outcome]++
	}
	if len(h.acknowledged) == 0 || outcomes[committed] == 0 || len(h.commits) == 0 || w.tombstonesRemoved == 0 {
		return errors.New("idle: some kind of client, or compaction, achieved nothing, so the run proves nothing")
	}
	for _, f := range w.kinds {
		fmt.Printf("%6d %s\n", injected[f.name], f.name)
		total += injected[f.name]
	}
	fmt.Printf("No promise was broken by %d faults in %v, with -seed %d.\n", total, took.Round(time.Second), w.seed)
	fmt.Printf("%d records acknowledged and %d read; %d transactions committed and %d aborted; %d offsets committed.\n",
		len(h.acknowledged), len(h.read), outcomes[committed], outcomes[aborted], len(h.commits))
	fmt.Printf("%d keys written to compacted topics and %d tombstones removed; %d moves begun; %d topics deleted.\n",
		len(h.writes), w.tombstonesRemoved, w.moves.Load(), w.deletions.Load())
	fmt.Printf("%d maintenances and %d retirements begun; the balancer has run at least %d jobs.\n", w.maintenances.Load(), w.retirements.Load(), w.balancerJobs)
	fmt.Printf("%d records were lost with the last replica in sync, as min ISR 1 allows.\n", len(h.excused))
	w.warnOfLeftOut()
	return nil
}

func (o options) warnOfLeftOut() {
	if o.noMounts != nil {
		fmt.Printf("LEFT OUT: the fault %s, which needs root or user namespaces (%v).\n", fullDisk, o.noMounts)
	}
}
