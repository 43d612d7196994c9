package daemon

import (
	"context"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/preflight"
)

// PreflightReport says whether Klamm can take the place of a running Kafka broker unnoticed.
type PreflightReport struct {
	// Ready is true exactly if there are no findings.
	Ready bool `json:"ready"`
	// Findings has the blockers first.
	Findings []PreflightFinding `json:"findings"`
	// Notes are worth knowing, and no reason to wait.
	Notes []string `json:"notes"`
}

// PreflightFinding is one reason not to stop Kafka yet.
type PreflightFinding struct {
	Code string `json:"code"`
	// Blocker means that Klamm would not start or not serve, or that this could not be ruled out.
	// Otherwise it would run, and behave differently from Kafka.
	Blocker bool   `json:"blocker"`
	Message string `json:"message"`
	Remedy  string `json:"remedy"`
}

// Preflight checks a broker's properties against this process's environment, the log directories, ZooKeeper and the
// running brokers. It changes nothing. What it cannot check is a finding, so it fails only if ctx ends.
func Preflight(ctx context.Context, properties map[string]string) (PreflightReport, error) {
	broker, faults := loadSettings(properties)
	report, err := preflight.Run(ctx, broker, faults)
	if err != nil {
		return PreflightReport{}, err
	}
	findings := meta.Map(report.Findings, func(finding preflight.Finding) PreflightFinding { return PreflightFinding(finding) })
	return PreflightReport{Ready: len(findings) == 0, Findings: append([]PreflightFinding{}, findings...), Notes: report.Notes}, nil
}
