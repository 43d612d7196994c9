package render

import (
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/olekukonko/tablewriter/pkg/twwidth"
	"golang.org/x/term"
)

const (
	columnGap    = "  "
	defaultWidth = 80
	// breaks are the characters after which text is best folded.
	breaks = " ,"
	// roomMin is the fewest columns that text is folded into. Less would be hard to read.
	roomMin = 24
	// keyColumns is how many columns, from the left, may become headings.
	keyColumns = 2
	// shortCellMax is the widest cell that counts as a figure or a word, and so stays in its row if it can.
	shortCellMax = 14
)

// widthOf assumes the usual width for a terminal that does not tell its own.
func widthOf(terminal io.Writer) int {
	if file, ok := terminal.(*os.File); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
			return max(width, roomMin)
		}
	}
	return defaultWidth
}

// grid is a table's text.
type grid struct {
	header []string
	rows   [][]string
}

// fit lays a table out in lines of at most width columns. It shortens no cell, since names that
// differ only at the end are common. It takes these steps, each only while the table is too wide:
// columns without any value go; a long name that many rows share becomes their heading; the cells
// that are too long get lines of their own. If even the titles do not fit, each row is a paragraph.
func (g grid) fit(width int) (lines []string) {
	for i := len(g.header) - 1; i > 0 && span(g.widths()) > width; i-- {
		if !slices.ContainsFunc(g.rows, func(row []string) bool { return hasValue(row[i]) }) {
			g = g.without(i)
		}
	}
	headings := make([][]string, len(g.rows))
	for keys := keyColumns; keys > 0 && span(g.widths()) > width; keys-- {
		i := g.headingColumn(keys)
		if i < 0 {
			break
		}
		for r, row := range g.rows {
			headings[r] = append(headings[r], labelled("", g.header[i], row[i], width)...)
		}
		g = g.without(i)
	}
	widths, fits := g.narrowed(width, g.widthsUpTo(shortCellMax))
	if !fits {
		widths, fits = g.narrowed(width, g.widthsUpTo(0))
	}
	for r, row := range g.rows {
		starts := r == 0 || !fits || !slices.Equal(headings[r], headings[r-1])
		if starts && r > 0 {
			lines = append(lines, "")
		}
		if starts {
			lines = append(lines, headings[r]...)
		}
		switch {
		case !fits:
			for i, cell := range row {
				lines = append(lines, labelled("", g.header[i], cell, width)...)
			}
		case starts:
			lines = append(append(lines, g.rowLines(g.header, widths, width)...), g.rowLines(row, widths, width)...)
		default:
			lines = append(lines, g.rowLines(row, widths, width)...)
		}
	}
	return lines
}

func hasValue(cell string) bool { return cell != "" && cell != missing }

func (g grid) widths() []int { return g.widthsUpTo(math.MaxInt) }

// widthsUpTo is what the titles need, and the cells that are no wider than limit.
func (g grid) widthsUpTo(limit int) []int {
	widths := make([]int, len(g.header))
	for i, title := range g.header {
		widths[i] = twwidth.Width(title)
		for _, row := range g.rows {
			if cell := twwidth.Width(row[i]); cell <= limit {
				widths[i] = max(widths[i], cell)
			}
		}
	}
	return widths
}

// span is the width of the columns side by side.
func span(widths []int) int {
	total := len(columnGap) * (len(widths) - 1)
	for _, width := range widths {
		total += width
	}
	return total
}

func (g grid) without(column int) grid {
	drop := func(cells []string) []string { return slices.Delete(slices.Clone(cells), column, column+1) }
	rest := grid{header: drop(g.header)}
	for _, row := range g.rows {
		rest.rows = append(rest.rows, drop(row))
	}
	return rest
}

// headingColumn is the widest of the first columns whose values last two rows on average, or -1.
// Short values are not worth the lines of a heading, unless one heading does for all rows.
func (g grid) headingColumn(among int) int {
	best, widths := -1, g.widths()
	for i := range min(among, len(widths)-1) {
		runs := 1
		for r := 1; r < len(g.rows); r++ {
			if g.rows[r][i] != g.rows[r-1][i] {
				runs++
			}
		}
		if 2*runs <= len(g.rows) && (runs == 1 || widths[i] > shortCellMax) && (best < 0 || widths[i] > widths[best]) {
			best = i
		}
	}
	return best
}

// narrowed takes width from those columns where the fewest cells then overflow.
func (g grid) narrowed(width int, floors []int) (widths []int, fits bool) {
	widths = g.widths()
	for span(widths) > width {
		best, bestWidth, bestCost := -1, 0, 0.0
		for i, floor := range floors {
			next := max(floor, widths[i]-(span(widths)-width))
			if next == widths[i] {
				continue
			}
			overflowing := 0
			for _, row := range g.rows {
				if cell := twwidth.Width(row[i]); next < cell && cell <= widths[i] {
					overflowing++
				}
			}
			if cost := float64(overflowing) / float64(widths[i]-next); best < 0 || cost < bestCost || cost == bestCost && widths[i] > widths[best] {
				best, bestWidth, bestCost = i, next, cost
			}
		}
		if best < 0 {
			return nil, false
		}
		widths[best] = bestWidth
	}
	return widths, true
}

// rowLines starts every cell in its column. One that overflows runs on to the right, and the row
// goes on in the next line. Where too little room is left for that, or a name would be split, it goes
// below the row, with its title.
func (g grid) rowLines(row []string, widths []int, width int) []string {
	lines, start := []string{""}, 0
	var below []string
	for i, cell := range row {
		pieces := fold(cell, max(width-start, roomMin))
		splitsName := len(pieces) > 1 && slices.ContainsFunc(pieces[:len(pieces)-1], func(piece string) bool { return !strings.ContainsAny(piece, breaks) })
		if room := width - start; i > 0 && twwidth.Width(cell) > room && (room < roomMin || splitsName) {
			pieces, below = []string{"(below)"}, append(below, labelled(columnGap, g.header[i], cell, width)...)
			if twwidth.Width(pieces[0]) > widths[i] {
				pieces = nil
			}
		}
		for n, piece := range pieces {
			if last := lines[len(lines)-1]; n > 0 || last != "" && twwidth.Width(last)+len(columnGap) > start {
				lines = append(lines, "")
			}
			last := &lines[len(lines)-1]
			*last += strings.Repeat(" ", start-twwidth.Width(*last)) + piece
		}
		start += widths[i] + len(columnGap)
	}
	return append(lines, below...)
}

// labelled writes "TITLE: value", and indents the lines that continue it.
func labelled(indent, title, value string, width int) []string {
	text := title + ": " + value
	if twwidth.Width(indent+text) <= width {
		return []string{indent + text}
	}
	lines := fold(text, width-len(indent)-len(columnGap))
	for i := range lines {
		if i > 0 {
			lines[i] = columnGap + lines[i]
		}
		lines[i] = indent + lines[i]
	}
	return lines
}

// fold breaks text into pieces of at most width columns: after a space or a comma, or else where it must.
func fold(text string, width int) (pieces []string) {
	for text != "" {
		end, used, lastBreak := len(text), 0, 0
		for i, r := range text {
			if used += twwidth.Width(string(r)); used > width && i > 0 {
				if end = i; lastBreak > 0 {
					end = lastBreak
				}
				break
			}
			if strings.ContainsRune(breaks, r) {
				lastBreak = i + 1
			}
		}
		pieces, text = append(pieces, text[:end]), text[end:]
	}
	return pieces
}
