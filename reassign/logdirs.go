package reassign

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"klamm/reassign/internal/driver"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
	"klamm/inspect"
)

// LogDirMove puts one broker's replica in a certain directory.
type LogDirMove struct {
	client.Partition
	Broker int32  `json:"broker"`
	LogDir string `json:"log_dir"`
}

// LogDirProgress is how far a LogDirMove has come.
type LogDirProgress struct {
	LogDirMove
	State         State  `json:"state"`
	CurrentLogDir string `json:"current_log_dir"` // empty if the broker has no such replica
	FutureLogDir  string `json:"future_log_dir"`  // empty unless the replica is being copied
}

func (p Plan) logDirMoves() []LogDirMove {
	moves := []LogDirMove{}
	for _, move := range p.moves() {
		for _, dir := range move.LogDirs {
			moves = append(moves, LogDirMove{Partition: move.Partition, Broker: dir.Broker, LogDir: dir.To})
		}
	}
	return moves
}

func brokersOf(moves []LogDirMove) []int32 {
	var brokers []int32
	for _, move := range moves {
		brokers = append(brokers, move.Broker)
	}
	return driver.Distinct(brokers)
}

func onBroker(moves []LogDirMove, broker int32) []LogDirMove {
	return slices.DeleteFunc(slices.Clone(moves), func(move LogDirMove) bool { return move.Broker != broker })
}

// checkLogDirs refuses moves that their brokers could not make.
func checkLogDirs(ctx context.Context, cluster *client.Cluster, layout *client.Layout, moves []LogDirMove) error {
	var faults *multierror.Error
	for _, broker := range brokersOf(moves) {
		disks, err := workingDisks(ctx, cluster, layout, broker)
		for _, move := range onBroker(moves, broker) {
			if err != nil {
				faults = multierror.Append(faults, fmt.Errorf("%s: log dir %s: %w", move.Partition, move.LogDir, err))
			} else {
				faults = multierror.Append(faults, checkLogDir(move, disks))
			}
		}
	}
	return faults.ErrorOrNil()
}

func checkLogDir(move LogDirMove, disks []client.Disk) error {
	var paths []string
	for _, disk := range disks {
		_, stays := disk.SizeBytes[move.Partition]
		switch paths = append(paths, disk.Path); {
		case disk.Path != move.LogDir:
		case disk.Cordoned && !stays:
			return fmt.Errorf("%s: log dir %s of broker %d takes no new replicas; choose another, or take it out of cordoned.log.dirs", move.Partition, move.LogDir, move.Broker)
		default:
			return nil
		}
	}
	return fmt.Errorf("%s: broker %d has no working log dir %s; it has %v", move.Partition, move.Broker, move.LogDir, paths)
}

// workingDisks fails for a broker that cannot move replicas between them.
func workingDisks(ctx context.Context, cluster *client.Cluster, layout *client.Layout, broker int32) ([]client.Disk, error) {
	if !layout.Live(broker) {
		return nil, notLive(broker, layout)
	}
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "klamm", "1"
	response, err := cluster.RequestBroker(ctx, broker, request)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(response.(*kmsg.ApiVersionsResponse).ApiKeys, func(key kmsg.ApiVersionsResponseApiKey) bool {
		return key.ApiKey == kmsg.AlterReplicaLogDirs.Int16()
	}) {
		return nil, fmt.Errorf(`broker %d cannot move replicas between log directories; write "any" in log_dirs, or leave it out`, broker)
	}
	disks, silent := cluster.Disks(ctx, []int32{broker})
	return slices.DeleteFunc(disks, func(disk client.Disk) bool { return disk.Failed }), silent[broker]
}

// moveLogDirs starts the moves, asking again while a broker has yet to learn of its new replica.
func moveLogDirs(ctx context.Context, cluster *client.Cluster, moves []LogDirMove) error {
	for _, broker := range brokersOf(moves) {
		request := logDirsRequest(onBroker(moves, broker))
		err := client.Poll(ctx, func() (bool, error) {
			response, err := cluster.RequestBroker(ctx, broker, request)
			if err != nil {
				return false, err
			}
			started := true
			var faults *multierror.Error
			for _, topic := range response.(*kmsg.AlterReplicaLogDirsResponse).Topics {
				for _, p := range topic.Partitions {
					if err := client.Refusal(p.ErrorCode, nil); errors.Is(err, kerr.ReplicaNotAvailable) {
						started = false
					} else if err != nil {
						faults = multierror.Append(faults, fmt.Errorf("%s-%d: log dir on broker %d: %w", topic.Topic, p.Partition, broker, err))
					}
				}
			}
			return started, faults.ErrorOrNil()
		})
		if errors.Is(err, client.ErrPending) {
			return fmt.Errorf("waiting for broker %d to start moving between log dirs: %w", broker, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func logDirsRequest(moves []LogDirMove) *kmsg.AlterReplicaLogDirsRequest {
	request := kmsg.NewPtrAlterReplicaLogDirsRequest()
	for _, move := range moves {
		i := slices.IndexFunc(request.Dirs, func(dir kmsg.AlterReplicaLogDirsRequestDir) bool { return dir.Dir == move.LogDir })
		if i < 0 {
			i, request.Dirs = len(request.Dirs), append(request.Dirs, kmsg.NewAlterReplicaLogDirsRequestDir())
		}
		dir := &request.Dirs[i]
		if len(dir.Topics) == 0 || dir.Topics[len(dir.Topics)-1].Topic != move.Topic {
			dir.Topics = append(dir.Topics, kmsg.NewAlterReplicaLogDirsRequestDirTopic())
		}
		topic := &dir.Topics[len(dir.Topics)-1]
		dir.Dir, topic.Topic, topic.Partitions = move.LogDir, move.Topic, append(topic.Partitions, move.Index)
	}
	return request
}

// logDirProgress asks the live brokers where the plan's replicas are.
func logDirProgress(ctx context.Context, cluster *client.Cluster, layout *client.Layout, plan Plan) ([]LogDirProgress, error) {
	moves := plan.logDirMoves()
	var report inspect.LogDirsReport
	if live := slices.DeleteFunc(brokersOf(moves), func(id int32) bool { return !layout.Live(id) }); len(live) > 0 {
		var err error
		if report, err = inspect.LogDirs(ctx, cluster, inspect.LogDirsOptions{Brokers: live, Topics: plan.moves().Topics()}); err != nil {
			return nil, err
		}
	}
	return locate(moves, report), nil
}

// locatedMoves is the plan's moves, each with where its replicas are now: on which brokers, and in which of their directories.
func locatedMoves(ctx context.Context, cluster *client.Cluster, now driver.Snapshot, plan Plan) (driver.Plan, error) {
	moves := now.Locate(plan.moves())
	dirs, err := logDirProgress(ctx, cluster, now.Layout, plan)
	if err != nil {
		return nil, err
	}
	for _, move := range moves { // dirs is in the same order
		for i := range move.LogDirs {
			move.LogDirs[i].From, dirs = dirs[0].CurrentLogDir, dirs[1:]
		}
	}
	return moves, nil
}

// awaitLogDirsBegun returns once the brokers show the moves between disks that a job has started.
func awaitLogDirsBegun(ctx context.Context, cluster *client.Cluster, layout *client.Layout, id string) error {
	job := client.Job{ID: id}
	err := client.Poll(ctx, func() (bool, error) {
		if err := driver.ReadJob(ctx, cluster, &job); err != nil {
			return false, err
		}
		started := driver.Plan(job.Moves).Where(func(move client.JobMove) bool { return move.State == client.MoveStarted })
		dirs, err := logDirProgress(ctx, cluster, layout, PlanOf(started))
		return !slices.ContainsFunc(dirs, func(dir LogDirProgress) bool { return dir.State != Complete && dir.FutureLogDir != dir.LogDir }), err
	})
	if err != nil {
		return fmt.Errorf("job %s is stored; waiting for its brokers to start moving between log dirs: %w", id, err)
	}
	return failureOf(job)
}

func failureOf(job client.Job) error {
	if job.Failure == "" {
		return nil
	}
	return fmt.Errorf("%d of the moves of job %s failed, beginning with %s", job.Counts[client.MoveFailed], job.ID, job.Failure)
}

func locate(moves []LogDirMove, report inspect.LogDirsReport) []LogDirProgress {
	type copyOf struct {
		partition client.Partition
		broker    int32
		future    bool
	}
	dirs := map[copyOf]string{}
	for _, broker := range report.Brokers {
		for _, dir := range broker.LogDirs {
			for _, replica := range dir.Replicas {
				dirs[copyOf{replica.Partition, broker.Broker, replica.Future}] = dir.Path
			}
		}
	}
	progress := []LogDirProgress{}
	for _, move := range moves {
		p := LogDirProgress{
			LogDirMove:    move,
			CurrentLogDir: dirs[copyOf{move.Partition, move.Broker, false}],
			FutureLogDir:  dirs[copyOf{move.Partition, move.Broker, true}],
		}
		switch {
		case p.CurrentLogDir == "":
			p.State = Missing
		case p.FutureLogDir != "":
			p.State = InProgress
		case p.CurrentLogDir == move.LogDir:
			p.State = Complete
		default:
			p.State = Differs
		}
		progress = append(progress, p)
	}
	return progress
}
