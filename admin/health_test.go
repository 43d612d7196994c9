package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
	"klamm/reassign"
)

// soundCluster has a-0 on brokers 0, 1 and 2, all in sync, with a min ISR of 2. Broker 3 is idle.
func soundCluster() (*diagnosis, *partitionCondition) {
	p := partitionCondition{Partition: client.Partition{Topic: "a"}, minISR: 2}
	p.Replicas, p.ISR = []int32{0, 1, 2}, []int32{0, 1, 2}
	layout := &client.Layout{Brokers: []client.Broker{{ID: 0, Rack: "x"}, {ID: 1, Rack: "y"}, {ID: 2, Rack: "z"}, {ID: 3, Rack: "x"}}, Topics: []client.Topic{{Name: "a"}}}
	d := &diagnosis{condition: &condition{Layout: layout, silent: map[int32]error{}, partitions: []partitionCondition{p}}}
	return d, &d.partitions[0]
}

func plan(d *diagnosis, state client.MoveState, to ...int32) {
	d.noteJob(&client.Job{ID: "7", Moves: []client.JobMove{{Partition: client.Partition{Topic: "a"}, To: to, State: state}}})
}

// fillDisks gives each broker a disk, with room unless the broker is named.
func fillDisks(d *diagnosis, p *partitionCondition, full ...int32) {
	d.configs = configsByTopic{"a": {{Name: "cleanup.policy", Value: new("delete")}}}
	for _, broker := range d.BrokerIDs() {
		disk := client.Disk{Broker: broker, TotalBytes: 1000, UsableBytes: 700}
		if slices.Contains(full, broker) {
			disk.UsableBytes = 50
		}
		if slices.Contains(p.Replicas, broker) {
			disk.SizeBytes = map[client.Partition]int64{p.Partition: 200}
		}
		d.disks = append(d.disks, disk)
	}
}

func TestASecondLookDropsOnlyWhatAChangeExplains(t *testing.T) {
	lag := func(p *partitionCondition) { p.ISR = []int32{0, 1} }
	moved := func(p *partitionCondition) { p.Replicas = []int32{0, 1, 2, 3} } // read before the move ended, and the moves after
	for name, test := range map[string]struct {
		first, second func(*partitionCondition)
		healthy       bool
	}{
		"gone at the second look":            {moved, func(*partitionCondition) {}, true},
		"a move ends during the second":      {func(*partitionCondition) {}, moved, true},
		"there both times":                   {moved, moved, false},
		"new, with nothing changing":         {func(*partitionCondition) {}, lag, false},
		"one replica is back from an outage": {func(p *partitionCondition) { p.Leader, p.minISR = -1, 1 }, func(p *partitionCondition) { p.ISR, p.minISR = []int32{0}, 1 }, false},
		"the leader is lost":                 {func(*partitionCondition) {}, func(p *partitionCondition) { p.Leader = -1 }, false},
	} {
		first, before := soundCluster()
		second, after := soundCluster()
		test.first(before)
		test.second(after)
		first.report()
		if second.earlier = first; second.report().Healthy != test.healthy {
			t.Errorf("%s: got %+v", name, second.findings)
		}
	}
}

func TestALeaderThatDoesNotServeIsReportedOnlyIfItIsSeenTwice(t *testing.T) {
	for _, twice := range []bool{false, true} {
		first, _ := soundCluster()
		second, p := soundCluster()
		if second.unserved = map[client.Partition]error{p.Partition: kerr.NotLeaderForPartition}; twice {
			first.unserved = second.unserved
		}
		first.report()
		if second.earlier = first; second.report().Healthy == twice {
			t.Errorf("seen twice: %t, got %+v", twice, second.findings)
		}
	}
}

func TestEachFaultIsFoundWithItsRemedy(t *testing.T) {
	type settings = []kmsg.DescribeConfigsResponseResourceConfig
	rate := map[int32]settings{1: {{Name: throttleRates[0], Source: kmsg.ConfigSourceDynamicBrokerConfig}}}
	for _, test := range []struct {
		spoil        func(*diagnosis, *partitionCondition)
		codes, words string
	}{
		{func(*diagnosis, *partitionCondition) {}, "", ""},
		{func(d *diagnosis, _ *partitionCondition) { d.noController = errors.New("none") }, "no-controller", "ZooKeeper"},
		{func(_ *diagnosis, p *partitionCondition) { p.Leader, p.Replicas = -1, []int32{8, 9} }, "offline", "down (8,9)"},
		{func(_ *diagnosis, p *partitionCondition) { p.Leader, p.ISR = -1, []int32{8} }, "offline", "no replica that was in sync is left"},
		{func(d *diagnosis, p *partitionCondition) { p.Leader, d.noController = -1, errors.New("none") }, "no-controller offline", "mend that first"},
		{func(d *diagnosis, p *partitionCondition) {
			d.unserved = map[client.Partition]error{p.Partition: kerr.NotLeaderForPartition}
		}, "offline", "NOT_LEADER"},
		{func(d *diagnosis, _ *partitionCondition) { d.noteMovesFailure(kerr.ClusterAuthorizationFailed) }, "not-permitted", "DescribeConfigs"},
		{func(d *diagnosis, p *partitionCondition) { p.Leader = 1; plan(d, client.MoveDone, 0, 1, 2) }, "", ""},
		{func(d *diagnosis, p *partitionCondition) {
			p.Replicas[2], p.ISR[2] = 3, 3
			plan(d, client.MoveWaiting, 0, 1, 2)
		}, "", ""},
		{func(d *diagnosis, p *partitionCondition) { p.minISR = 4; plan(d, client.MoveWaiting, 0, 1, 2, 3) }, "too-few-replicas", "--verify 7 --wait"},
		{func(d *diagnosis, p *partitionCondition) {
			p.Replicas, p.ISR = []int32{0, 1, 9}, []int32{0, 1}
			plan(d, client.MoveWaiting, 0, 1, 2)
		}, "under-replicated", "--verify 7 --wait"},
		{func(d *diagnosis, _ *partitionCondition) {
			d.Topics = append(d.Topics, client.Topic{Name: "__share_group_state", Internal: true})
			d.configs = configsByTopic{"__share_group_state": {{Name: "cleanup.policy", Value: new("delete")}}}
		}, "", ""},
		{func(d *diagnosis, p *partitionCondition) { fillDisks(d, p, 0) }, "full-disk", "--topic a --drain 0 "},
		{func(d *diagnosis, p *partitionCondition) { fillDisks(d, p, 0, 3) }, "full-disk full-disk", "retention.bytes=100"},
		{func(d *diagnosis, p *partitionCondition) { fillDisks(d, p, 0); plan(d, client.MoveWaiting, 3, 1, 2) }, "full-disk", "--verify 7 --wait"},
		{func(_ *diagnosis, p *partitionCondition) { p.ISR = []int32{0} }, "under-min-isr", "klamm health --wait --context c"},
		{func(_ *diagnosis, p *partitionCondition) { p.minISR = 4 }, "too-few-replicas", "--topic a --replication-factor 4"},
		{func(d *diagnosis, _ *partitionCondition) { d.silent[2] = errors.New("refused") }, "silent-broker under-replicated", "brokers retire 2 --wait"},
		{func(_ *diagnosis, p *partitionCondition) { p.Leader = 1 }, "leader-skew", "klamm elect"},
		{func(_ *diagnosis, p *partitionCondition) { p.Replicas[2], p.ISR[2] = 3, 3 }, "rack-violation", "--generate --out"},
		{func(d *diagnosis, _ *partitionCondition) { d.Brokers[3].Rack = "" }, "missing-rack", "broker.rack"},
		{func(d *diagnosis, p *partitionCondition) { d.partitions = append(d.partitions, *p, *p) }, "uneven-leaders", "--generate"},
		{func(_ *diagnosis, p *partitionCondition) {
			p.Replicas = []int32{0, 1, 2, 3}
			p.Move = &client.Move{Replicas: p.Replicas, Adding: []int32{3}, Removing: []int32{0}}
		}, "", ""},
		{func(d *diagnosis, p *partitionCondition) {
			d.stuck = []reassign.PartitionMove{{Partition: p.Partition, Job: "7"}}
		}, "stuck-move", "--cancel 7"},
		{func(d *diagnosis, _ *partitionCondition) { d.brokerConfigs = rate }, "leftover-throttle", "brokers --entity-name 1 --delete-config leader."},
		{func(d *diagnosis, _ *partitionCondition) { d.brokerConfigs, d.reassigning = rate, true }, "", ""},
		{func(d *diagnosis, _ *partitionCondition) {
			d.disks = []client.Disk{{TotalBytes: 100, UsableBytes: 10}, {Broker: 2, Failed: true}, {TotalBytes: 100, UsableBytes: 11}, {TotalBytes: -1, UsableBytes: -1}}
		}, "failed-disk full-disk", "brokers retire 2 --wait"},
		{func(_ *diagnosis, p *partitionCondition) { p.internal, p.minISR, p.Replicas = true, 1, []int32{0} }, "unreplicated-internal-topic", "--replication-factor 3"},
		{func(d *diagnosis, _ *partitionCondition) {
			d.brokerConfigs = map[int32]settings{0: {{Name: offsetsFactorSetting, Value: new("5")}}}
		}, "offsets-topic-settings", offsetsFactorSetting + "=4"},
	} {
		d, p := soundCluster()
		d.TargetFlags = "--context c"
		test.spoil(d, p)
		report := d.report()
		var codes []string
		for _, finding := range report.Findings {
			codes = append(codes, finding.Code)
		}
		healthy := test.codes == "" || severities[test.codes] == Notice
		if strings.Join(codes, " ") != test.codes || report.Healthy != healthy || !strings.Contains(fmt.Sprint(report), test.words) {
			t.Errorf("want %q with %q, got %+v", test.codes, test.words, report)
		}
	}
}

func TestSafetyOfStoppingBrokerZero(t *testing.T) {
	for name, test := range map[string]struct {
		spoil func(*diagnosis, *partitionCondition)
		want  string
	}{
		"all in sync":       {func(*diagnosis, *partitionCondition) {}, "safe"},
		"another lags":      {func(_ *diagnosis, p *partitionCondition) { p.ISR = []int32{0, 1} }, "not yet"},
		"itself lags":       {func(_ *diagnosis, p *partitionCondition) { p.ISR = []int32{1, 2} }, "safe"},
		"another just died": {func(d *diagnosis, _ *partitionCondition) { d.silent[1] = errors.New("refused") }, "not yet"},
		"another refuses its role": {func(d *diagnosis, p *partitionCondition) {
			d.faults = map[client.Partition][]client.ReplicaFault{p.Partition: {{Broker: 1, Kind: "stale-epoch"}}}
		}, "not yet"},
		"another has lost ZooKeeper": {func(d *diagnosis, _ *partitionCondition) { d.noZooKeeper = map[int32]string{2: "silent"} }, "not yet"},
		"no controller":              {func(d *diagnosis, _ *partitionCondition) { d.noController = errors.New("none") }, "not yet"},
		"too few replicas":           {func(_ *diagnosis, p *partitionCondition) { p.minISR = 3 }, "never"},
		"trouble elsewhere":          {func(_ *diagnosis, p *partitionCondition) { p.Replicas, p.ISR = []int32{1, 2}, nil }, "safe"},
		"moving off it": {func(_ *diagnosis, p *partitionCondition) {
			p.Replicas, p.ISR, p.minISR = []int32{1, 0}, []int32{0}, 1
			p.Move = &client.Move{Replicas: p.Replicas, Adding: []int32{1}, Removing: []int32{0}}
		}, "not yet"},
	} {
		d, p := soundCluster()
		test.spoil(d, p)
		safety, err := d.without(0)
		got := "not yet"
		if safety.Safe {
			got = "safe"
		} else if len(safety.AtRisk) > 0 && safety.AtRisk[0].Never {
			got = "never"
		}
		if err != nil || got != test.want {
			t.Errorf("%s: got %+v, %v", name, safety, err)
		}
	}
}

func TestWaitingOutlastsAnOutageAndKeepsTheLastAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		calls := 0
		last, err := recheck(ctx, true, func() (int, bool, error) {
			if calls++; calls == 3 {
				return 7, false, nil
			}
			return 0, false, client.ErrUnreachable
		})
		if last != 7 || !errors.Is(err, client.ErrPending) {
			t.Errorf("got %d, %v", last, err)
		}
	})
}
