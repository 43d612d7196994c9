package reassign

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"klamm/reassign/internal/driver"

	"klamm/daemon/client"
)

// MoveList is the result of List.
type MoveList struct {
	Moves       []PartitionMove `json:"moves"`         // those under way
	Jobs        []JobProgress   `json:"jobs"`          // all that are kept, oldest first
	LogDirMoves []LogDirCopy    `json:"log_dir_moves"` // those that jobs have under way
}

// PartitionMove is a partition and its move.
type PartitionMove struct {
	client.Partition
	client.Move
	Headway
	Job string `json:"job,omitempty"`
}

// JobProgress is a job and, until it ends, its progress.
type JobProgress struct {
	client.Job
	*Headway
}

// List returns the moves under way, in order, and the jobs. If anything moves, it takes a second
// to measure how fast.
func List(ctx context.Context, cluster *client.Cluster) (MoveList, error) {
	list := MoveList{Moves: []PartitionMove{}, Jobs: []JobProgress{}, LogDirMoves: []LogDirCopy{}}
	jobs, err := cluster.Jobs(ctx)
	if err != nil {
		return list, err
	}
	now := driver.Snapshot{Jobs: jobs}
	if now.Active, err = driver.ActiveJobs(ctx, cluster, jobs); err != nil {
		return list, err
	}
	if now.Moves, err = cluster.Moves(ctx); err != nil {
		return list, err
	}
	transfers := allTransfers(now)
	partitions := slices.SortedFunc(maps.Keys(transfers), client.Partition.Compare)
	if now.Layout, err = cluster.Layout(ctx, driver.TopicsOf(partitions)); err != nil {
		return list, err
	}
	var m meter
	all := slices.Collect(maps.Values(transfers))
	g := m.read(ctx, cluster, now.Layout, all)
	if deadline, bounded := ctx.Deadline(); len(now.Moves)+len(g.logDirCopies(all)) > 0 && (!bounded || time.Until(deadline) > 2*sampleInterval) && len(m.last.silent) == 0 {
		select {
		case <-time.After(sampleInterval):
			g = m.read(ctx, cluster, now.Layout, all)
		case <-ctx.Done():
			return list, ctx.Err()
		}
	}
	for _, partition := range partitions {
		if now.Moving(partition) {
			job, _ := now.JobMoving(partition)
			list.Moves = append(list.Moves, PartitionMove{partition, now.Moves[partition], g.of(transfers[partition]), job})
		}
	}
	for _, job := range jobs.Jobs {
		progress := JobProgress{Job: job}
		if i := slices.IndexFunc(now.Active, func(active client.Job) bool { return active.ID == job.ID }); i >= 0 {
			progress = JobProgress{now.Active[i], new(g.total(transfersOf(now.Active[i])))}
			progress.Stuck = cmp.Or(jobObstacle(progress.Job), progress.Stuck)
			for _, move := range g.logDirCopies(transfersOf(progress.Job)) {
				move.Job = job.ID
				list.LogDirMoves = append(list.LogDirMoves, move)
			}
		}
		list.Jobs = append(list.Jobs, progress)
	}
	return list, nil
}

func allTransfers(now driver.Snapshot) map[client.Partition]transfer {
	transfers := map[client.Partition]transfer{}
	for _, job := range now.Active {
		for _, t := range transfersOf(job) {
			transfers[t.Partition] = t
		}
	}
	for partition, move := range now.Moves {
		transfers[partition] = transfer{Partition: partition, target: move.Target(), adding: move.Adding, logDirs: transfers[partition].logDirs}
	}
	return transfers
}

func transfersOf(job client.Job) []transfer {
	var transfers []transfer
	for _, move := range job.Moves {
		if driver.IsOpen(move) || move.State == client.MoveDone {
			logDirs := slices.DeleteFunc(slices.Clone(move.LogDirs), func(dir client.JobLogDir) bool { return !driver.ChangesDisk(dir) })
			transfers = append(transfers, transfer{move.Partition, move.To, except(move.To, move.From), !driver.IsOpen(move), logDirs})
		}
	}
	return transfers
}
