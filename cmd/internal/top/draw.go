package top

import (
	"math"
	"slices"
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

// The colours are the terminal's own, so they suit a light background as well as a dark one. None carries a meaning alone.
var (
	plain   = lipgloss.NewStyle()
	bold    = plain.Bold(true)
	faint   = plain.Faint(true)
	heading = bold.Foreground(lipgloss.Cyan)
	good    = plain.Foreground(lipgloss.Green)
	warning = plain.Foreground(lipgloss.Yellow)
	bad     = bold.Foreground(lipgloss.Red)
	inflow  = plain.Foreground(lipgloss.Cyan)
	outflow = plain.Foreground(lipgloss.Magenta)
)

// wideWidth is the width from which the first screen has two columns.
const wideWidth = 140

func styleIf(condition bool, then, otherwise lipgloss.Style) lipgloss.Style {
	if condition {
		return then
	}
	return otherwise
}

// cell is text in one style. The text is untrusted.
type cell struct {
	text  string
	style lipgloss.Style
}

// fit escapes the text, and pads or cuts it to a width.
func (c cell) fit(width int, right bool) cell {
	c.text = ansi.Truncate(render.Escape(c.text), max(width, 0), "…")
	if padding := strings.Repeat(" ", max(width-ansi.StringWidth(c.text), 0)); right {
		c.text = padding + c.text
	} else {
		c.text += padding
	}
	return c
}

func (c cell) width() int { return ansi.StringWidth(render.Escape(c.text)) }

type line []cell

func (l line) width() (total int) {
	for _, c := range l {
		total += c.width()
	}
	return total
}

// fit makes the line exactly so wide.
func (l line) fit(width int) (fitted line) {
	for _, c := range l {
		taken := min(c.width(), width)
		fitted, width = append(fitted, c.fit(taken, false)), width-taken
	}
	return append(fitted, cell{strings.Repeat(" ", width), plain})
}

func (l line) draw(width int) string {
	var drawn strings.Builder
	for _, c := range l.fit(width) {
		drawn.WriteString(c.style.Render(c.text))
	}
	return drawn.String()
}

// spread puts one line at each edge. The left gives way.
func spread(width int, left, right line) line {
	return append(left.fit(max(width-right.width(), 0)), right...)
}

// rule is a panel's heading, with a note at its right end.
func rule(width int, title string, note cell) line {
	left, right := line{{"─ ", faint}, {title + " ", heading}}, line{}
	if note.text != "" {
		note.text = " " + note.text + " "
		right = line{note, {"─", faint}}
	}
	return spread(width, append(left, cell{strings.Repeat("─", max(width-left.width()-right.width(), 0)), faint}), right)
}

// graph draws the last values, newest at the right, against a peak. An unknown one is a dot.
func graph(values []client.Figure, peak client.Figure, width int) string {
	levels := []rune("▁▂▃▄▅▆▇█")
	drawn := slices.Repeat([]rune{' '}, max(width-len(values), 0))
	for _, value := range values[max(len(values)-width, 0):] {
		if value.Known() {
			drawn = append(drawn, levels[min(int(math.Round(float64(value/peak)*float64(len(levels)-1))), len(levels)-1)])
		} else {
			drawn = append(drawn, '·')
		}
	}
	return string(drawn)
}

// bar draws a percentage.
func bar(percent client.Figure, width int) string {
	if !percent.Known() {
		return ""
	}
	filled := min(max(int(math.Round(float64(percent)*float64(width)/100)), 0), width)
	return strings.Repeat("█", filled) + strings.Repeat("░", width-filled)
}
