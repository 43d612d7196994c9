package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"klamm/daemon/client"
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
	"zookeeper-unreachable": Critical, "no-controller": Critical, "offline": Critical, "under-min-isr": Critical,
	"too-few-replicas": Critical, "failed-disk": Critical,
	"not-permitted": Warning, "unchecked": Warning,
	"silent-broker": Warning, "replica-fault": Warning, "under-replicated": Warning, "stuck-move": Warning, "full-disk": Warning,
	"long-transaction": Warning, "stuck-cleanup": Warning, "missing-topic-id": Warning,
	"unreplicated-internal-topic": Warning, "internal-topic-policy": Warning, "offsets-topic-settings": Warning,
	"rack-violation": Warning, "leader-skew": Warning, "leftover-throttle": Warning,
	"maintenance": Notice, "uneven-leaders": Notice, "missing-rack": Notice, "set-aside": Notice, "unowned-replica": Notice,
}

// HealthOptions are the options of Health.
type HealthOptions struct {
	Wait   bool     // until the cluster is healthy, unless a permission is lacking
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
		report, err := diagnoseSteadily(ctx, cluster, options)
		return report, report.Healthy || report.has("not-permitted"), err
	})
}

func (r HealthReport) has(codes ...string) bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return slices.Contains(codes, f.Code) })
}

func (d *diagnosis) report() HealthReport {
	d.findings = []Finding{}
	for _, check := range []func(){
		d.checkBrokers, d.checkMaintenance, d.checkReplication, d.checkInternalTopics, d.checkTopicIDs, d.checkLeaders, d.checkRacks,
		d.checkMoves, d.checkThrottles, d.checkDisks, d.checkLogs, d.checkUnownedReplicas,
	} {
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

// findUnlessPassing makes a finding that must have been there at the first look too, if this is the second.
func (d *diagnosis) findUnlessPassing(code, message, remedy string) {
	if d.earlier == nil || slices.ContainsFunc(d.earlier.findings, func(f Finding) bool { return f.Message == message }) {
		d.find(code, message, remedy)
	}
}

// findAmong makes one finding of all the partitions that have a fault, if any has.
func (d *diagnosis) findAmong(partitions []client.Partition, code, fault, remedy string) {
	const namedMax = 5
	partitions = d.confirmed(code, partitions)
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

func (o HealthOptions) command(format string, args ...any) string {
	return strings.TrimSpace("klamm " + fmt.Sprintf(format, args...) + " " + o.TargetFlags)
}

// replan is the commands that make a plan and carry it out.
func (d *diagnosis) replan(format string, args ...any) string {
	flags := strings.TrimSpace("--generate " + fmt.Sprintf(format, args...))
	return d.command("reassign %s --out plan.json", flags) + " && " + d.command("reassign --execute --reassignment-json-file plan.json --wait")
}

// retire is the command that empties brokers.
func (d *diagnosis) retire(brokers ...int32) string {
	return d.command("brokers retire %s --wait", strings.ReplaceAll(commaList(brokers), ",", " "))
}

// awaitJob is the remedy for what a running job is already mending, or empty if any of the partitions is not part of that.
func (d *diagnosis) awaitJob(partitions []partitionCondition, mended func(partitionCondition) bool) string {
	if len(partitions) == 0 || slices.ContainsFunc(partitions, func(p partitionCondition) bool { return p.planned == nil || !mended(p) }) {
		return ""
	}
	job := partitions[0].job.ID
	return fmt.Sprintf("job %s is mending this; wait for it: %s", job, d.command("reassign --verify %s --wait", job))
}
