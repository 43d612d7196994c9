package render

import (
	"fmt"

	"klamm/daemon/client"
)

// Backup says what a file holds.
func Backup(written client.Backup, path string) View {
	return View{Value: written, Text: func(page *Page) {
		holds := "no copy of the metadata"
		if written.TakenAt != nil {
			holds = fmt.Sprintf("the metadata of %d topic%s as of %s", written.Topics, plural(written.Topics), localTime(*written.TakenAt))
		}
		if written.LogDirs > 0 {
			holds = fmt.Sprintf("the ends of %d log%s, and %s", written.Logs, plural(written.Logs), holds)
		}
		page.Paragraph("", "Wrote %s: %s.", path, holds)
	}}
}

// Restoration shows each fact with its certainty, and what to do next.
func Restoration(r client.Restoration, sound bool) View {
	return View{Value: r, Text: func(page *Page) {
		for _, fact := range r.Facts {
			page.folded("", fmt.Sprintf("%-8s  %s", fact.Certainty, fact.Subject), fact.Detail)
		}
		switch count := len(r.Partitions); {
		case r.Executed:
			page.Line("\nRestored %d partition%s. Start the brokers, then run klamm health.", count, plural(count))
		case sound:
			page.Line("\nNothing was written. Add --execute to restore %d partition%s.", count, plural(count))
		}
	}}
}
