package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	jobTopicPartitions = 100
	jobMovesPerBroker  = "50"
)

// measureJobs moves empty partitions from one broker to another in one throttled, bounded job, on fresh clusters of two sizes.
func measureJobs(ctx context.Context, t *trial) error {
	var columns []column
	for _, moves := range []int{20_000, 2000} {
		fresh := t.beside(fmt.Sprint("jobs-", moves))
		fresh.results = &results{}
		t.progress("measuring a job of %d moves", moves)
		if err := measureJob(ctx, fresh, moves); err != nil {
			return fmt.Errorf("with %d moves: %w", moves, err)
		}
		columns = append(columns, column{fmt.Sprint(moves, " moves"), fresh.results})
	}
	return compare(os.Stdout, columns...)
}

func measureJob(ctx context.Context, t *trial, moves int) error {
	defer t.Close()
	if err := t.Grow(ctx, 3); err != nil {
		return err
	}
	for topic := range moves / jobTopicPartitions {
		if err := t.createTopic(ctx, fmt.Sprint("job-", topic), slices.Repeat([][]int32{{1}}, jobTopicPartitions)); err != nil {
			return err
		}
	}
	plan := filepath.Join(t.Dir, "plan.json")
	if err := t.runTool("reassign", "--bootstrap-server", t.Bootstrap(), "--generate", "--broker-list", "2", "--out", plan); err != nil {
		return err
	}
	for share := 1.0; share > 0.1; { // until the new logs are synced
		var err error
		if share, err = t.idleFor(2 * time.Second); err != nil {
			return err
		}
	}
	took, err := t.measure(func() error {
		return t.runTool("reassign", "--bootstrap-server", t.Bootstrap(), "--execute", "--reassignment-json-file", plan,
			"--throttle", "100MB/s", "--max-moves-per-broker", jobMovesPerBroker, "--wait")
	})
	t.record(metric{"A move: broker CPU", "ms"}, 1000*took.brokerCPU.Seconds()/float64(moves))
	t.record(metric{"Moves a second", "moves"}, float64(moves)/took.elapsed.Seconds())
	return err
}
