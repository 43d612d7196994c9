package config

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite docs/settings.md from the table")

const pagePath = "../../../docs/settings.md"

func TestSettingsPageIsCurrent(t *testing.T) {
	page := renderPage()
	if *update {
		if err := os.WriteFile(pagePath, []byte(page), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	saved, err := os.ReadFile(pagePath)
	if err != nil {
		t.Fatal(err)
	}
	if string(saved) != page {
		t.Error("docs/settings.md is stale; run: go test ./daemon/internal/config -update")
	}
}

// Go's raw strings cannot hold backquotes, so the prose has ' for them, and ’ for the apostrophe.
var backquotes = strings.NewReplacer("'", "`", "’", "'")

const pageIntroduction = `<!-- Generated from the settings table: go test ./daemon/internal/config -update -->

# Settings

A broker reads Kafka’s 'server.properties', with the names and defaults of Kafka 3.9. The file may be UTF-8, UTF-16 or
Latin-1, with any line endings. If it has faults, the broker lists them all and does not start.

Overrides kept in ZooKeeper take effect without a restart. The first of these that is set holds:

1. the topic’s override;
2. the broker’s override;
3. the override for all brokers;
4. the file, or '--override name=value';
5. the default.

**Set in** says where a broker’s setting can be made: *file*, *live* (as an override, with the AlterConfigs and
IncrementalAlterConfigs requests) or both. A bad override that was written straight into ZooKeeper is logged and
ignored. A setting marked **no effect** is checked and shown by DescribeConfigs, and nothing acts on it.
`

const pageRefusals = `
## Security

The settings for TLS, SASL, ACLs and a secured ZooKeeper are on [their own page](security.md).
## Settings that stop the start

Ignoring these would weaken security or durability, so the broker refuses to run with them. That holds with a
listener’s prefix too, and for a value that refers to one of 'config.providers'.

| Setting | When it is | If it were ignored |
|---|---|---|
`

const pageNoticeable = `
## Settings that are ignored, and change behaviour

The broker starts with these and logs a warning. 'klamm check-config' lists them as 'ignored-setting'.

| Setting | When it is | In Klamm |
|---|---|---|
`

const pageForeign = `
## Kafka’s other settings

These are accepted, have no effect, and are listed once at start-up. A name that Kafka does not know either is listed
too, with the nearest real one. Passwords, keys and the values of unknown names are never shown.

`

func renderPage() string {
	var page strings.Builder
	page.WriteString(backquotes.Replace(pageIntroduction))
	for _, section := range table(new(Broker)) {
		forTopics := slices.ContainsFunc(section.rows, func(row setting) bool { return row.topic != "" })
		header := []string{"Setting", "Values", "Default", "Set in", "Meaning"}
		if forTopics {
			header = slices.Replace(header, 0, 1, "For a topic", "For a broker")
		}
		fmt.Fprintf(&page, "\n## %s\n\n| %s |\n%s|\n", section.title, strings.Join(header, " | "), strings.Repeat("|---", len(header)))
		for _, row := range section.rows {
			if forTopics {
				fmt.Fprintf(&page, "| %s ", code(row.topic))
			}
			fmt.Fprintf(&page, "| %s |\n", strings.Join(cells(row), " | "))
		}
	}
	page.WriteString(backquotes.Replace(pageRefusals))
	for _, guard := range safeguards {
		fmt.Fprintf(&page, "| %s | %s | %s |\n", code(guard.name), guard.when, guard.loss)
	}
	page.WriteString(backquotes.Replace(pageNoticeable))
	for _, row := range noticeable {
		fmt.Fprintf(&page, "| %s | %s | %s |\n", code(row.name), row.when, row.loss)
	}
	page.WriteString(backquotes.Replace(pageForeign))
	groups := foreignNames()
	for _, prefix := range foreignFamilies {
		groups = append(groups, prefix+"*")
	}
	slices.Sort(groups)
	for i, name := range groups {
		switch {
		case i == 0:
			page.WriteString("- ")
		case strings.Split(groups[i-1], ".")[0] != strings.Split(name, ".")[0]:
			page.WriteString("\n- ")
		default:
			page.WriteString(", ")
		}
		page.WriteString(code(name))
	}
	return page.String() + "\n"
}

func cells(row setting) []string {
	values, preset, place, meaning := strings.ToLower(row.kind.String()), code(row.preset), "", row.doc
	if row.allowed.text != "" {
		values += ", " + row.allowed.text
	}
	if row.preset == intMax || row.preset == longMax {
		preset = "no limit"
	}
	if row.name != "" {
		place = [...]string{inFile: "file", inFileOrLive: "file, live", inFileOrPerBroker: "file, live for one broker", liveOnly: "live"}[row.change]
	}
	if row.since != 0 {
		meaning += fmt.Sprintf(" For a topic, from Kafka %v.", row.since)
	}
	if row.inert {
		meaning = "**No effect.** " + meaning
	}
	return []string{code(row.name), values, preset, place, meaning}
}

func code(name string) string {
	if name == "" {
		return ""
	}
	return "`" + name + "`"
}
