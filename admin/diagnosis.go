package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
	"klamm/reassign"
)

// diagnosis turns facts into findings.
type diagnosis struct {
	*condition
	HealthOptions
	disks            []client.Disk
	brokerConfigs    map[int32][]kmsg.DescribeConfigsResponseResourceConfig
	unserved         map[client.Partition]error // what the leader answered when asked for an offset
	transactionalIDs map[int64]string           // by producer id
	stuck            []reassign.PartitionMove
	reassigning      bool       // or may be, so throttles are in use
	earlier          *diagnosis // the first look, if this is the second
	findings         []Finding
}

// racyCodes are the findings that a change in progress can give for a moment. The facts are read
// one after another, from brokers that hear of a change one after another, so they need not agree.
var racyCodes = []string{"offline", "under-replicated", "leader-skew", "leftover-throttle", "missing-topic-id", "unowned-replica"}

// secondLookDelay lets the brokers hear of what was changing at the first look.
const secondLookDelay = 250 * time.Millisecond

// diagnoseSteadily looks twice before it reports what may have been a change in progress.
func diagnoseSteadily(ctx context.Context, cluster *client.Cluster, options HealthOptions) (HealthReport, error) {
	first, err := diagnose(ctx, cluster, options)
	if err != nil {
		return HealthReport{}, err
	}
	report := first.report()
	// With a broker or ZooKeeper out, the answer is no in any case, and each look is slow.
	if !report.has(racyCodes...) || report.has("silent-broker", "zookeeper-unreachable", "no-controller") {
		return report, nil
	}
	select {
	case <-time.After(secondLookDelay):
	case <-ctx.Done():
	}
	second, err := diagnose(ctx, cluster, options)
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return report, nil // the first look stands
	} else if err != nil {
		return HealthReport{}, err
	}
	second.earlier = first
	return second.report(), nil
}

// confirmed leaves out the partitions that have the fault only at the second look, and have been changing.
func (d *diagnosis) confirmed(code string, partitions []client.Partition) []client.Partition {
	if d.earlier == nil || !slices.Contains(racyCodes, code) {
		return partitions
	}
	// A partition that has gone from one fault of replication to another was not sound in between.
	replication := []string{"offline", "under-min-isr", "under-replicated"}
	seen := map[client.Partition]bool{}
	for _, finding := range d.earlier.findings {
		if finding.Code == code || slices.Contains(replication, code) && slices.Contains(replication, finding.Code) {
			for _, p := range finding.Partitions {
				seen[p] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(partitions), func(p client.Partition) bool { return !seen[p] && d.mayBeChanging(code, p) })
}

func (d *diagnosis) mayBeChanging(code string, p client.Partition) bool {
	before, after := d.earlier.partition(p), d.partition(p)
	switch {
	case after != nil && !d.answers(after.Leader) && len(after.ISR) > 0:
		return false // It has had a leader and has none, which no change in progress explains.
	case code == "unowned-replica", code == "offline" && d.unserved[p] != nil:
		return true // The broker was asked after the partition was read, and may have known of a later change.
	}
	return before == nil || after == nil || before.Move != nil || after.job != nil ||
		before.Leader != after.Leader || !slices.Equal(before.Replicas, after.Replicas)
}

func (c *condition) partition(p client.Partition) *partitionCondition {
	if i, found := slices.BinarySearchFunc(c.partitions, p, partitionCondition.Compare); found {
		return &c.partitions[i]
	}
	return nil
}

// diagnose adds the facts that only Health needs.
func diagnose(ctx context.Context, cluster *client.Cluster, options HealthOptions) (*diagnosis, error) {
	c, err := examine(ctx, cluster)
	if err != nil {
		return nil, err
	}
	d := &diagnosis{condition: c, HealthOptions: options, reassigning: true}
	d.askLeaders(ctx, cluster)
	d.askAboutBrokers(ctx, cluster)
	d.askAboutTransactions(ctx, cluster)
	if d.noController == nil && len(d.noZooKeeper) == 0 {
		d.askAboutMoves(ctx, cluster)
	}
	return d, ctx.Err()
}

// askLeaders finds the partitions whose leader does not serve them, by asking each for its first offset.
func (d *diagnosis) askLeaders(ctx context.Context, cluster *client.Cluster) {
	led := map[int32][]client.Partition{}
	for _, p := range d.partitions {
		led[p.Leader] = append(led[p.Leader], p.Partition)
	}
	leaders := slices.DeleteFunc(d.answering(), func(id int32) bool { return led[id] == nil })
	responses, errs := askEach(ctx, leaders, func(ctx context.Context, leader int32) (kmsg.Response, error) {
		return cluster.RequestBroker(ctx, leader, offsetsRequest(led[leader], Earliest))
	})
	d.unserved = map[client.Partition]error{}
	for i, leader := range leaders {
		if d.couldNotCheck(fmt.Sprint("the partitions led by broker ", leader), errs[i]); errs[i] != nil {
			continue
		}
		for _, topic := range responses[i].(*kmsg.ListOffsetsResponse).Topics {
			for _, p := range topic.Partitions {
				if err := kerr.ErrorForCode(p.ErrorCode); isDenial(err) {
					d.couldNotCheck("the leaders of topic "+topic.Topic, err)
				} else if err != nil && !errors.Is(err, kerr.OffsetNotAvailable) { // a new leader says that, and serves
					d.unserved[client.Partition{Topic: topic.Topic, Index: p.Partition}] = err
				}
			}
		}
	}
}

func (d *diagnosis) askAboutBrokers(ctx context.Context, cluster *client.Cluster) {
	brokers := d.withZooKeeper()
	responses, errs := askEach(ctx, brokers, func(ctx context.Context, broker int32) (kmsg.Response, error) {
		settings := append([]string{offsetsFactorSetting, minISRSetting}, throttleRates...)
		return cluster.RequestBroker(ctx, broker, configsRequest(kmsg.ConfigResourceTypeBroker, settings, fmt.Sprint(broker)))
	})
	d.brokerConfigs = map[int32][]kmsg.DescribeConfigsResponseResourceConfig{}
	for i, broker := range brokers {
		if errs[i] == nil {
			for _, resource := range responses[i].(*kmsg.DescribeConfigsResponse).Resources {
				d.brokerConfigs[broker], errs[i] = resource.Configs, client.Refusal(resource.ErrorCode, resource.ErrorMessage)
			}
		}
		d.couldNotCheck(fmt.Sprint("the settings of broker ", broker), errs[i])
	}
	var silent map[int32]error
	d.disks, silent = cluster.Disks(ctx, d.answering())
	for _, broker := range d.answering() {
		d.couldNotCheck(fmt.Sprint("the disks of broker ", broker), errors.Unwrap(silent[broker]))
	}
}

func (d *diagnosis) askAboutMoves(ctx context.Context, cluster *client.Cluster) {
	ctx, cancel := context.WithTimeout(ctx, settingsWaitMax)
	defer cancel()
	list, err := reassign.List(ctx, cluster)
	if d.noteMovesFailure(err); err != nil {
		return
	}
	d.reassigning = len(list.Moves) > 0 || slices.ContainsFunc(d.disks, func(disk client.Disk) bool { return disk.HasFuture })
	for _, job := range list.Jobs {
		d.reassigning = d.reassigning || !job.Ended // a paused job keeps its throttles
		if job.State == "pending" || job.State == "running" {
			d.noteJob(&job.Job)
		}
	}
	d.stuck = slices.DeleteFunc(list.Moves, func(move reassign.PartitionMove) bool { return move.Stuck == "" })
}

func (d *diagnosis) noteJob(job *client.Job) {
	for _, move := range job.Moves {
		p := d.partition(move.Partition)
		if p == nil || move.State != client.MoveWaiting && move.State != client.MoveStarted && move.State != client.MoveDone {
			continue
		}
		// A move that is done may have been under way when the partition was read.
		if p.job = job; move.State != client.MoveDone || !slices.Equal(p.Replicas, move.To) {
			p.planned = move.To
		}
	}
}
