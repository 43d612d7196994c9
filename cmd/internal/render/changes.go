package render

import (
	"slices"
	"strings"

	"klamm/admin"
)

const nothingChanges = "Nothing changes."

// explained is a change whose lines in Kafka do not say what changed. A dry run has no such lines to keep.
func explained(value any, dryRun bool, kafkaLines, details func(*Page)) View {
	whole := func(page *Page) {
		kafkaLines(page)
		details(page)
	}
	if dryRun {
		return View{Value: value, Text: whole}
	}
	return View{Value: value, Text: kafkaLines, Details: details, Table: whole}
}

// settingLines gives each setting as "name: old -> new".
func settingLines(page *Page, changes []admin.SettingChange) {
	for _, change := range changes {
		old, next := settingValue(change.Name, change.Old), settingValue(change.Name, change.New)
		if change.Unchanged {
			page.folded(columnGap, change.Name, next+" (unchanged)")
		} else {
			page.folded(columnGap, change.Name, old+" -> "+next)
		}
	}
}

func anyChanges(changes []admin.SettingChange) bool {
	return slices.ContainsFunc(changes, func(change admin.SettingChange) bool { return !change.Unchanged })
}

func settingValue(name string, config *admin.Config) string {
	switch {
	case config == nil:
		return "(unknown)"
	case config.Sensitive:
		return hidden
	case config.Value == nil:
		return "(not set)"
	}
	value := *config.Value
	if value == "" {
		value = `""`
	}
	switch {
	case !config.Inherited:
		return value
	case config.Name != name:
		return value + " (" + sourceName(config.Source) + " " + config.Name + ")"
	}
	return value + " (" + sourceName(config.Source) + ")"
}

func sourceName(source string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSuffix(source, "_CONFIG")), "_", " ")
}

// folded writes "title: value", in as many lines as a terminal needs.
func (p *Page) folded(indent, title, value string) {
	if p.width == 0 {
		p.Line("%s%s: %s", indent, title, value)
		return
	}
	for _, line := range labelled(indent, p.safe(title), p.safe(value), p.width) {
		p.Line("%s", line)
	}
}
