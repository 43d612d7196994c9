package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kgo"
)

// kcatPasses is how often a round reads its topic, since one pass takes few of the clock ticks in which CPU time is given.
const kcatPasses = 3

// measureKcat reads a topic with kcat, and then has a bare process send the same files.
func measureKcat(ctx context.Context, t *trial) error {
	const topic = "kcat"
	count := int(t.roundBytes / recordSizeBytes)
	gigabytes := kcatPasses * float64(t.roundBytes) / 1e9
	return t.withTopic(ctx, topic, spread, func(producer *kgo.Client) error {
		if err := produce(ctx, producer, randomValues, len(spread), count); err != nil {
			return err
		}
		var segments []string
		for partition, replicas := range spread {
			found, err := filepath.Glob(filepath.Join(t.Brokers[replicas[0]].LogDir, fmt.Sprint(topic, "-", partition), "*.log"))
			if segments = append(segments, found...); err != nil {
				return err
			}
		}
		for round := range 1 + t.rounds {
			consumed, err := t.measure(repeated(kcatPasses, func() error { return t.kcat(ctx, topic, len(spread)+count) }))
			if err != nil {
				return err
			}
			floor, err := sendFilesBare(ctx, segments, kcatPasses)
			if err != nil {
				return fmt.Errorf("measuring the floor: %w", err)
			}
			if round > 0 {
				t.record(metric{"Consume with kcat: broker CPU per GB", "s"}, consumed.brokerCPU.Seconds()/gigabytes)
				t.record(metric{"A bare sendfile loop on the same files: CPU per GB", "s"}, floor.Seconds()/gigabytes)
				t.record(metric{"Consume with kcat, against that loop", "times"}, consumed.brokerCPU.Seconds()/floor.Seconds())
			}
		}
		return nil
	})
}

func (t *trial) kcat(ctx context.Context, topic string, count int) error {
	dots, err := exec.CommandContext(ctx, "kcat", "-C", "-q", "-b", t.Bootstrap(), "-t", topic, "-o", "beginning", "-c", fmt.Sprint(count), "-f", ".").Output()
	if err != nil {
		return fmt.Errorf("kcat: %w", err)
	}
	if len(dots) != count {
		return fmt.Errorf("kcat read %d of %d records", len(dots), count)
	}
	return nil
}
