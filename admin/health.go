package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
	"klamm/reassign"
)

// Severity says how much a finding matters.
type Severity string

// The severities. Any but Notice makes a cluster unhealthy.
const (
	Critical Severity = "critical" // some reads or writes fail now
	Warning  Severity = "warning"
	Notice   Severity = "notice"
)

// severities has every code.
var severities = map[string]Severity{
	"no-controller": Critical, "offline": Critical, "under-min-isr": Critical, "too-few-replicas": Critical, "failed-disk": Critical,
	"silent-broker": Warning, "replica-fault": Warning, "under-replicated": Warning, "stuck-move": Warning, "full-disk": Warning,
	"unreplicated-internal-topic": Warning, "offsets-topic-settings": Warning,
	"rack-violation": Warning, "leader-skew": Warning, "leftover-throttle": Warning,
	"uneven-leaders": Notice, "missing-rack": Notice,
}

// HealthOptions are the options of Health.
type HealthOptions struct {
	Wait   bool     // until the cluster is healthy
	Ignore []string // codes of findings to leave out
	// TargetFlags go into each command of a remedy, so that it acts on this cluster.
	TargetFlags string
}

// HealthReport is the result of Health.
type HealthReport struct {
	Healthy  bool      `json:"healthy"`
	Findings []Finding `json:"findings"` // the worst first
}

// Finding is something wrong, and what mends it.
type Finding struct {
	Code     string   `json:"code"`
	Severity Severity `json:"severity"`
	Message  string   `json:"message"`
	Remedy   string   `json:"remedy"`
	// Partitions is all that it concerns; Message names only the first few.
	Partitions []client.Partition `json:"partitions,omitempty"`
}

// Health looks for what is wrong with a cluster. Being unhealthy is an answer, not an error.
func Health(ctx context.Context, cluster *client.Cluster, options HealthOptions) (HealthReport, error) {
	for _, code := range options.Ignore {
		if severities[code] == "" {
			return HealthReport{}, fmt.Errorf("no finding has the code %q; the codes are %s", code, strings.Join(slices.Sorted(maps.Keys(severities)), ", "))
		}
	}
	return recheck(ctx, options.Wait, func() (HealthReport, bool, error) {
		c, err := examine(ctx, cluster)
		if err != nil {
			return HealthReport{}, false, err
		}
		d := &diagnosis{condition: c, HealthOptions: options}
		if err := d.inquire(ctx, cluster); err != nil {
			return HealthReport{}, false, err
		}
		report := d.report()
		return report, report.Healthy, nil
	})
}

// diagnosis turns facts into findings.
type diagnosis struct {
	*condition
	HealthOptions
	disks         []client.Disk
	faults        map[client.Partition][]client.ReplicaFault
	brokerConfigs map[int32][]kmsg.DescribeConfigsResponseResourceConfig
	stuck         []reassign.PartitionMove
	reassigning   bool // or may be, so throttles are in use
	unchecked     []error
	findings      []Finding
}

// inquire adds the facts that only Health needs.
func (d *diagnosis) inquire(ctx context.Context, cluster *client.Cluster) error {
	brokers := d.answering()
	responses, errs := askEach(ctx, brokers, func(ctx context.Context, broker int32) (kmsg.Response, error) {
		settings := append([]string{offsetsFactorSetting, "min.insync.replicas"}, throttleRates...)
		return cluster.RequestBroker(ctx, broker, configsRequest(kmsg.ConfigResourceTypeBroker, settings, fmt.Sprint(broker)))
	})
	disks, silent := cluster.Disks(ctx, brokers)
	d.disks, d.brokerConfigs = disks, map[int32][]kmsg.DescribeConfigsResponseResourceConfig{}
	untold := d.inquireAboutReplicas(ctx, cluster, brokers)
	for i, broker := range brokers {
		if errs[i] == nil {
			for _, resource := range responses[i].(*kmsg.DescribeConfigsResponse).Resources {
				d.brokerConfigs[broker], errs[i] = resource.Configs, client.Refusal(resource.ErrorCode, resource.ErrorMessage)
			}
		}
		if err := cmp.Or(errs[i], errors.Unwrap(silent[broker]), untold[i]); err != nil {
			d.unchecked = append(d.unchecked, fmt.Errorf("the settings and disks of broker %d could not be checked: %w", broker, err))
		}
	}
	d.reassigning = true
	if d.noController == nil {
		d.inquireAboutMoves(ctx, cluster)
	}
	return ctx.Err()
}

func (d *diagnosis) inquireAboutMoves(ctx context.Context, cluster *client.Cluster) {
	list, err := reassign.List(ctx, cluster)
	if err != nil {
		d.noController = fmt.Errorf("the controller does not answer (%w)", err)
		return
	}
	d.reassigning = len(list.Moves) > 0
	for _, job := range list.Jobs {
		d.reassigning = d.reassigning || !job.Ended // a paused job keeps its throttles
	}
	d.stuck = slices.DeleteFunc(list.Moves, func(move reassign.PartitionMove) bool { return move.Stuck == "" })
}

func (d *diagnosis) report() HealthReport {
	d.findings = []Finding{}
	for _, check := range []func(){d.checkBrokers, d.checkReplication, d.checkInternalTopics, d.checkLeaders, d.checkRacks, d.checkMoves, d.checkThrottles, d.checkDisks} {
		check()
	}
	order := []Severity{Critical, Warning, Notice}
	slices.SortStableFunc(d.findings, func(a, b Finding) int { return slices.Index(order, a.Severity) - slices.Index(order, b.Severity) })
	return HealthReport{Healthy: len(d.findings) == 0 || d.findings[0].Severity == Notice, Findings: d.findings}
}

func (d *diagnosis) find(code, message, remedy string, partitions ...client.Partition) {
	if !slices.Contains(d.Ignore, code) {
		d.findings = append(d.findings, Finding{Code: code, Severity: severities[code], Message: message, Remedy: remedy, Partitions: partitions})
	}
}

// findAmong makes one finding of all the partitions that have a fault, if any has.
func (d *diagnosis) findAmong(partitions []client.Partition, code, fault, remedy string) {
	const namedMax = 5
	if len(partitions) == 0 {
		return
	}
	var names []string
	for _, p := range partitions[:min(len(partitions), namedMax)] {
		names = append(names, p.String())
	}
	message := fault + ": " + strings.Join(names, ", ")
	if len(partitions) > namedMax {
		message += fmt.Sprintf(" and %d more", len(partitions)-namedMax)
	}
	d.find(code, message, remedy, partitions...)
}

func (d *diagnosis) command(format string, args ...any) string {
	return strings.TrimSpace("klamm " + fmt.Sprintf(format, args...) + " " + d.TargetFlags)
}

// replan is the commands that make a plan and carry it out.
func (d *diagnosis) replan(format string, args ...any) string {
	flags := strings.TrimSpace("--generate " + fmt.Sprintf(format, args...))
	return d.command("reassign %s --out plan.json", flags) + " && " + d.command("reassign --execute --reassignment-json-file plan.json --wait")
}
