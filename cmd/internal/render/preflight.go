package render

import "klamm/daemon"

// Preflight shows each finding with its remedy beneath it, as Health does.
func Preflight(report daemon.PreflightReport) View {
	return View{Value: report, Text: func(page *Page) {
		for _, finding := range report.Findings {
			kind := "CHANGE"
			if finding.Blocker {
				kind = "BLOCKER"
			}
			page.folded("", kind+" "+finding.Code, finding.Message)
			page.Line("  Remedy: %s", finding.Remedy) // not folded, since it may be copied into a shell
		}
		for _, note := range report.Notes {
			page.folded("", "Note", note)
		}
		if report.Ready {
			page.Line("Ready: Klamm can take this broker's place.")
		}
	}}
}
