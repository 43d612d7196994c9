package render

import (
	"fmt"
	"slices"
	"strings"

	"klamm/admin"
)

// Health shows each finding with its remedy beneath it, where it can be copied whole.
func Health(report admin.HealthReport) View {
	return View{Value: report, Text: func(page *Page) {
		for _, finding := range report.Findings {
			page.Line("%s %s: %s", strings.ToUpper(string(finding.Severity)), finding.Code, finding.Message)
			page.Line("  Remedy: %s", finding.Remedy)
		}
		if report.Healthy {
			page.Line("The cluster is healthy.")
		}
	}}
}

// Safety names the partitions that need a broker, first those that always will.
func Safety(safety admin.Safety) View {
	return View{Value: safety, Text: func(page *Page) {
		if safety.Safe {
			page.Line("Broker %d is safe to stop.", safety.Broker)
		}
		if safety.ControllerFault != "" {
			page.Line("Not yet: %s, so its leaderships would not be handed over", safety.ControllerFault)
		}
		atRiskLines(page, safety.AtRisk)
	}}
}

func atRiskLines(page *Page, atRisk []admin.AtRisk) {
	for _, never := range []bool{true, false} {
		for _, p := range slices.DeleteFunc(slices.Clone(atRisk), func(p admin.AtRisk) bool { return p.Never != never }) {
			verdict, fate := "Not yet", "be offline"
			if never {
				verdict = "Never"
			}
			if len(p.Remaining) > 0 {
				fate = fmt.Sprintf("be in sync only on %s; min.insync.replicas is %d", Named("broker", p.Remaining), p.MinISR)
			}
			page.Line("%s: %s would %s", verdict, p.String(), fate)
		}
	}
}
