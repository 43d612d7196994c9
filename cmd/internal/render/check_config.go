package render

import "klamm/daemon"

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
