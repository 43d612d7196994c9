package render

import (
	"fmt"
	"slices"
	"strings"

	"klamm/admin"
	"klamm/daemon"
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
		for _, never := range []bool{true, false} {
			for _, p := range slices.DeleteFunc(slices.Clone(safety.AtRisk), func(p admin.AtRisk) bool { return p.Never != never }) {
				verdict, fate := "Not yet", "be offline"
				if never {
					verdict = "Never"
				}
				if len(p.Remaining) > 0 {
					fate = fmt.Sprintf("have only %s in sync, below min.insync.replicas=%d", IDs(p.Remaining), p.MinISR)
				}
				page.Line("%s: %s would %s", verdict, p.String(), fate)
			}
		}
	}}
}

// ConfigFindings shows what is wrong with a file of settings.
func ConfigFindings(file string, findings []daemon.ConfigFinding) View {
	document := struct {
		Findings []daemon.ConfigFinding `json:"findings"`
	}{findings}
	return View{Value: document, Text: func(page *Page) {
		for _, finding := range findings {
			page.Line("%s: %s: %s", file, finding.Code, finding.Message)
		}
		if len(findings) == 0 {
			page.Line("%s: no faults found", file)
		}
	}}
}

// Contexts shows named clusters: a row has the mark of the current one, a name, a cluster id,
// an address and a properties file.
func Contexts(document any, rows [][]string) View {
	return View{Value: document, Text: func(page *Page) {
		for _, row := range rows {
			page.Line("%s\t%s\t%s\t%s\t%s", row[0], row[1], row[2], row[3], row[4])
		}
	}, Table: func(page *Page) {
		if len(rows) == 0 {
			page.Line("There are no contexts; add one with klamm context add.")
			return
		}
		page.Table([]string{"CURRENT", "NAME", "CLUSTER ID", "ADDRESS", "COMMAND CONFIG"}, rows)
	}}
}
