package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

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
		{func(_ *diagnosis, p *partitionCondition) { p.ISR = []int32{0} }, "under-min-isr", "klamm health --wait --context c"},
		{func(_ *diagnosis, p *partitionCondition) { p.minISR = 4 }, "too-few-replicas", "--topic a --replication-factor 4"},
		{func(d *diagnosis, _ *partitionCondition) { d.silent[2] = errors.New("refused") }, "silent-broker under-replicated", "--drain 2"},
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
		}, "failed-disk full-disk", "--drain 2"},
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
		"no controller":     {func(d *diagnosis, _ *partitionCondition) { d.noController = errors.New("none") }, "not yet"},
		"too few replicas":  {func(_ *diagnosis, p *partitionCondition) { p.minISR = 3 }, "never"},
		"trouble elsewhere": {func(_ *diagnosis, p *partitionCondition) { p.Replicas, p.ISR = []int32{1, 2}, nil }, "safe"},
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
