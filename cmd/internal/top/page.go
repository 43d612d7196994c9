package top

import (
	"strings"

	tea "charm.land/bubbletea/v2"

	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

// page is text to read, which scrolls.
type page struct {
	title string
	view  render.View
	first int
}

func textPage(title string, paragraphs ...string) *page {
	return &page{title: title, view: textView(paragraphs...)}
}

func textView(paragraphs ...string) render.View {
	return render.View{Text: func(page *render.Page) {
		for _, paragraph := range paragraphs {
			page.Paragraph("", "%s", paragraph)
		}
	}}
}

func (*page) refresh(*cluster) {}

func (*page) keys() []string { return []string{"↑↓", "scroll"} }

func (p *page) press(_ *cluster, key string, height int) screen {
	const far = 1 << 30
	p.first += map[string]int{"up": -1, "down": 1, "pgup": -height + 1, "pgdown": height - 1, "home": -far, "end": far}[key]
	return nil
}

func (p *page) lines(_ *cluster, width, height int) []line {
	texts := render.Folded(p.view, width-2)
	p.first = max(min(p.first, len(texts)-height+1), 0)
	lines := []line{rule(width, p.title, cell{})}
	for _, text := range texts[p.first:] {
		lines = append(lines, line{{" " + text, plain}})
	}
	return lines
}

// whyPage is klamm why for one partition, as of when it was opened.
type whyPage struct {
	*page
	partition client.Partition
}

func newWhyPage(partition client.Partition) whyPage {
	return whyPage{textPage("Why "+partition.String(), "Asking…"), partition}
}

func (p whyPage) load(c *cluster) tea.Cmd {
	explain := c.explain
	return func() tea.Msg {
		explanation, err := explain(p.partition)
		return func() {
			if p.view = render.Explanation(explanation, c.now); err != nil {
				p.view = textView(err.Error())
			}
		}
	}
}

func helpPage() screen {
	return textPage("Help", strings.Split(`o h b t p c g j e   open the view with that initial; tab and ←→ cycle
↑↓ pgup pgdn        select a row; home and end go to the first and last
enter               open the row: a broker's or topic's partitions, why
                    a partition is as it is, a group's lag, a job's moves
/                   filter by words; enter keeps it, esc clears it
s r                 sort by the next column; reverse the order
esc                 go back
q                   quit

Rates are averages over the last few seconds. COPY is traffic between
replicas, which IN and OUT leave out. * marks the controller.

? is a figure that is not known. The figures of a broker that does not
answer are faint, and its state says how old they are.

A group is BEHIND by the age of the oldest record that it has yet to read.
It is stalled once a record has waited 30 seconds with no commit.

This dashboard only reads.`, "\n")...)
}
