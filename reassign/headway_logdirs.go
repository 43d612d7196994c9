package reassign

import (
	"context"
	"fmt"

	"klamm/reassign/internal/driver"

	"klamm/daemon/client"
	"klamm/inspect"
)

// LogDirCopy is a LogDirMove that is under way.
type LogDirCopy struct {
	LogDirMove
	Headway
	Job string `json:"job,omitempty"`
}

// sampleCopies asks the brokers that move replicas between their disks, and adds to silent those that do not answer.
func sampleCopies(ctx context.Context, cluster *client.Cluster, layout *client.Layout, transfers []transfer, silent map[int32]error) map[LogDirMove]inspect.Replica {
	var (
		brokers    []int32
		partitions []client.Partition
	)
	for _, t := range transfers {
		for _, dir := range t.logDirs {
			brokers, partitions = append(brokers, dir.Broker), append(partitions, t.Partition)
		}
	}
	copies := map[LogDirMove]inspect.Replica{}
	for _, id := range driver.Distinct(brokers) {
		if !layout.Live(id) || silent[id] != nil {
			continue
		}
		report, err := inspect.LogDirs(ctx, cluster, inspect.LogDirsOptions{Brokers: []int32{id}, Topics: driver.TopicsOf(partitions)})
		if err != nil {
			silent[id] = err
			continue
		}
		for _, dir := range report.Brokers[0].LogDirs {
			for _, held := range dir.Replicas {
				copies[LogDirMove{held.Partition, id, dir.Path}] = held
			}
		}
	}
	return copies
}

func (g gauge) addLogDir(f *flow, t transfer, dir client.JobLogDir) {
	source, destination := replica{t.Partition, dir.Broker}, LogDirMove{t.Partition, dir.Broker, dir.To}
	size := g.now.sizeBytes[source]
	copied := min(g.now.copies[destination].SizeBytes, size)
	if t.finished {
		copied = size
	}
	f.copiedBytes, f.totalBytes = f.copiedBytes+copied, f.totalBytes+size
	if _, sampled := g.before.sizeBytes[source]; sampled && g.now.at.After(g.before.at) {
		f.copying += float64(max(copied-g.before.copies[destination].SizeBytes, 0)) / g.now.at.Sub(g.before.at).Seconds()
		f.writing += g.growth(source)
	}
}

func (g gauge) logDirObstacle(t transfer) string {
	for _, dir := range t.logDirs {
		if !g.layout.Live(dir.Broker) {
			return fmt.Sprintf("broker %d is down, and has to move it to %s", dir.Broker, dir.To)
		}
		if err := g.now.silent[dir.Broker]; err != nil {
			return fmt.Sprintf("no sizes from %v", err)
		}
	}
	return ""
}

// logDirCopies picks the moves between disks that brokers show as under way.
func (g gauge) logDirCopies(transfers []transfer) []LogDirCopy {
	copies := []LogDirCopy{}
	for _, t := range transfers {
		for _, dir := range t.logDirs {
			if move := (LogDirMove{t.Partition, dir.Broker, dir.To}); g.now.copies[move].Future && !t.finished {
				copies = append(copies, LogDirCopy{LogDirMove: move, Headway: g.of(transfer{Partition: t.Partition, logDirs: []client.JobLogDir{dir}})})
			}
		}
	}
	return copies
}
