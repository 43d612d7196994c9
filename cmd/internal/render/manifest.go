package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"klamm/admin/manifest"
	"klamm/daemon/client"
)

// Exported is the YAML itself.
func Exported(exported manifest.Exported) View {
	return View{Value: exported, Text: func(page *Page) {
		for line := range strings.Lines(exported.YAML) {
			page.Line("%s", strings.TrimSuffix(line, "\n"))
		}
	}}
}

// Difference shows each object that differs. It is in colour only on a terminal.
func Difference(difference manifest.Difference, coloured bool) View {
	return View{Value: difference, Text: func(page *Page) {
		if changeLines(page, difference.Changes, coloured); len(difference.Changes) == 0 {
			page.Line("The cluster is as the files say.")
		}
	}}
}

// Application shows the changes, and then what was and was not done.
func Application(result manifest.Application, succeeded, coloured bool) View {
	return View{Value: result, Text: func(page *Page) {
		changeLines(page, result.Changes, coloured)
		if len(result.Changes) > 0 && len(result.Done)+len(result.NotDone) > 0 {
			page.Line("")
		}
		for _, step := range result.Done {
			page.Paragraph("", "Done: %s.", step)
		}
		for _, step := range result.NotDone {
			if result.DryRun {
				page.Paragraph("", "Would %s.", step)
			} else {
				page.Paragraph("", "Not done: %s.", step)
			}
		}
		if result.Job != "" {
			page.Paragraph("", "The replicas change in job %s; klamm reassign --list shows how far it is.", result.Job)
		}
		if succeeded && len(result.Done)+len(result.NotDone) == 0 {
			page.Line(nothingChanges)
		}
	}}
}

// The marks of the actions, and their colours in ANSI's numbers.
var actionMarks = map[string]struct {
	mark   string
	colour int
}{"create": {"+", 32}, "update": {"~", 33}, "delete": {"-", 31}}

func changeLines(page *Page, changes []manifest.Change, coloured bool) {
	paint := func(colour int, write func()) {
		if coloured && page.terminal {
			fmt.Fprintf(page.out, "\x1b[%dm", colour)
			defer fmt.Fprint(page.out, "\x1b[0m")
		}
		write()
	}
	const indent = "    "
	for _, change := range changes {
		action := actionMarks[change.Action]
		paint(action.colour, func() { page.Paragraph("", "%s %s %s", action.mark, change.Kind, change.Name) })
		for _, key := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(change.Before)), maps.Keys(change.After))))) {
			page.folded(indent, key, valueTransition(change, key))
		}
		if change.Destructive != "" {
			size := "how many bytes would go is not known"
			if change.BytesAtRisk != nil {
				size = "about " + Size(client.Figure(*change.BytesAtRisk)) + " could go"
			}
			paint(actionMarks["delete"].colour, func() { page.Paragraph(indent, "! This %s: %s.", change.Destructive, size) })
		}
	}
}

func valueTransition(change manifest.Change, key string) string {
	setting := key
	if change.Kind == "setting" {
		setting = change.Name
	}
	var sides []string
	for _, values := range []map[string]string{change.Before, change.After} {
		if value, set := values[key]; set {
			sides = append(sides, cmp.Or(manifest.Readable(setting, value), `""`))
		} else if values != nil {
			sides = append(sides, "(not set)")
		}
	}
	return strings.Join(sides, " -> ")
}
