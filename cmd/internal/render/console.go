package render

import "klamm/cmd/internal/console"

// Production shows what the console producer did, of which Kafka's says nothing.
func Production(production console.Production) View {
	summary := func(page *Page) {
		verb := "Wrote"
		if production.DryRun {
			verb = "Would write"
		}
		page.Line("%s %d record%s to topic %s.", verb, production.Records, plural(production.Records), production.Topic)
	}
	return View{Value: production, Table: summary, Text: func(page *Page) {
		if production.DryRun {
			summary(page)
		}
	}}
}
