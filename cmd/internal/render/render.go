// Package render prints the results of commands as Kafka's lines, as tables or as JSON.
package render

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/pkg/twwidth"
	"github.com/olekukonko/tablewriter/tw"
)

// Format is a value of --output. It implements pflag.Value.
type Format string

// The formats.
const (
	Text  Format = "text"
	Table Format = "table"
	JSON  Format = "json"
)

func (f *Format) String() string { return string(*f) }

// Type names the value in help.
func (f *Format) Type() string { return "format" }

// Set accepts the name of a format.
func (f *Format) Set(name string) error {
	if *f = Format(name); *f != Text && *f != Table && *f != JSON {
		return errors.New("use text, table or json")
	}
	return nil
}

// View is a result and the ways to show it.
type View struct {
	Value any         // the JSON document
	Text  func(*Page) // Kafka's lines
	Table func(*Page) // nil where Kafka's lines read well enough
	// Details say what a change changed, where Kafka's lines do not. They go with Text, but to stderr.
	Details func(*Page)
}

// Print writes a view. On a terminal, control characters that came from the cluster are escaped, and tables fit its width.
func Print(out io.Writer, view View, format Format, terminal bool) error {
	page := &Page{out: bufio.NewWriter(out), terminal: terminal}
	if terminal {
		page.width = widthOf(out)
	}
	switch {
	case format == JSON:
		page.document(view.Value)
	case format == Table && view.Table != nil:
		view.Table(page)
	default:
		view.Text(page)
	}
	return errors.Join(page.err, page.out.Flush())
}

// Folded is a view's text for a space of that width, escaped, with no line left longer.
func Folded(view View, width int) (lines []string) {
	var text strings.Builder
	page := &Page{out: bufio.NewWriter(&text), terminal: true, width: max(width, roomMin)}
	view.Text(page)
	_ = page.out.Flush() // A builder takes everything.
	for line := range strings.Lines(text.String()) {
		pieces := fold(strings.TrimSuffix(line, "\n"), page.width)
		if len(pieces) == 0 {
			pieces = []string{""}
		}
		lines = append(lines, pieces...)
	}
	return lines
}

// Page collects a view's output.
type Page struct {
	out      *bufio.Writer // keeps its first error for Flush
	terminal bool
	width    int // of the terminal; 0 for no limit
	err      error
}

// Line writes one line. Tabs in the format stay; string arguments are untrusted.
func (p *Page) Line(format string, args ...any) {
	for i, arg := range args {
		switch text := arg.(type) {
		case string:
			args[i] = p.safe(text)
		case fmt.Stringer:
			args[i] = p.safe(text.String())
		}
	}
	fmt.Fprintf(p.out, format+"\n", args...)
}

// Paragraph is Line for prose. On a terminal it is folded between words, and what continues it is indented further.
func (p *Page) Paragraph(indent, format string, args ...any) {
	const hanging = "    "
	text := Escape(fmt.Sprintf(format, args...)) // in a pipe too, or a name could forge a line
	if p.width == 0 || twwidth.Width(indent+text) <= p.width {
		p.Line("%s%s", indent, text)
		return
	}
	first := fold(text, p.width-len(indent))[0]
	p.Line("%s%s", indent, strings.TrimRight(first, " "))
	for _, piece := range fold(text[len(first):], p.width-len(indent+hanging)) {
		p.Line("%s%s", indent+hanging, strings.TrimRight(piece, " "))
	}
}

func (p *Page) document(value any) {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	p.err = errors.Join(p.err, encoder.Encode(value))
	p.Line("%s", strings.TrimSuffix(line.String(), "\n"))
}

// Table writes aligned columns under a header. One that is too wide for the terminal is laid out
// by fit, which cuts nothing off. Put the columns that name a row first.
func (p *Page) Table(header []string, rows [][]string) {
	for _, row := range rows {
		for i, cell := range row {
			row[i] = p.safe(cell)
		}
	}
	if g := (grid{header, rows}); p.width > 0 && span(g.widths())+len(columnGap) > p.width { // the library pads the last column too
		for _, line := range g.fit(p.width) {
			p.Line("%s", line)
		}
		return
	}
	table := tablewriter.NewTable(p.out,
		tablewriter.WithRendition(tw.Rendition{
			Borders:  tw.BorderNone,
			Symbols:  tw.NewSymbols(tw.StyleNone),
			Settings: tw.Settings{Lines: tw.LinesNone, Separators: tw.SeparatorsNone},
		}),
		tablewriter.WithPadding(tw.Padding{Right: columnGap, Overwrite: true}),
		tablewriter.WithHeaderAutoFormat(tw.Off),
		tablewriter.WithHeaderAlignment(tw.AlignLeft),
		tablewriter.WithRowAutoWrap(tw.WrapNone))
	table.Header(header)
	p.err = errors.Join(p.err, table.Bulk(rows), table.Render())
}

func (p *Page) safe(text string) string {
	if p.terminal {
		return Escape(text)
	}
	return text
}

// Escape spells out control characters, in a form that is also valid inside a JSON string.
func Escape(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

func number[T int | int32 | int64](n T) string { return strconv.FormatInt(int64(n), 10) }

func join[T any](items []T, separator string, text func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return strings.Join(texts, separator)
}

// IDs lists brokers as Kafka does: 0,1,2.
func IDs(ids []int32) string { return join(ids, ",", number) }

// Leader spells a partition's leader.
func Leader(id int32) string {
	if id < 0 {
		return "none"
	}
	return number(id)
}

func plural(count int) string {
	if count == 1 {
		return ""
	}
	return "s"
}
