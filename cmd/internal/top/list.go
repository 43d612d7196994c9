package top

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"klamm/daemon/client"
)

// column is one of a list's.
type column[T any] struct {
	title string
	width int // the least that it needs
	grow  int // its share of the width that is left over
	// widest, unless zero, is the most that it has a use for.
	widest int
	// spare columns go, from the highest number, while the list is too wide.
	spare int
	right bool
	cell  func(c *cluster, item *T, width int) cell
	order func(a, b *T) int // nil if the list cannot be sorted by it
}

// textColumn sorts from A to Z.
func textColumn[T any](title string, width, grow int, text func(*T) string) column[T] {
	return column[T]{
		title: title, width: width, grow: grow,
		cell:  func(_ *cluster, item *T, _ int) cell { return cell{text(item), plain} },
		order: func(a, b *T) int { return cmp.Compare(text(a), text(b)) },
	}
}

// figureColumn sorts from the highest, with the unknown last. A zero is faint, so that the eye finds the rest.
func figureColumn[T any](title string, width int, spell func(client.Figure) string, figure func(*T) client.Figure) column[T] {
	return column[T]{
		title: title, width: width, right: true,
		cell: func(_ *cluster, item *T, _ int) cell {
			text := spell(figure(item))
			return cell{text, styleIf(text == spell(0), faint, plain)}
		},
		order: func(a, b *T) int { return cmp.Compare(figure(b), figure(a)) },
	}
}

func (c column[T]) spared(rank int) column[T] { c.spare = rank; return c }
func (c column[T]) upTo(width int) column[T]  { c.widest = width; return c }

// list is a table with a selection, a filter and an order. It draws only the rows in view, however many it has.
type list[T any] struct {
	columns []column[T]
	items   func(*cluster) []T // nil while they are unknown
	key     func(*T) string    // the same for one item in every refresh
	words   func(*T) string    // what the filter looks in
	isOld   func(*T) bool      // may be nil
	open    func(*cluster, *T) screen
	above   func(c *cluster, width int) []line // may be nil
	part    string                             // of the overview that it shows
	none    string                             // said in place of no rows

	sortBy   int
	reversed bool
	text     string // of the filter
	all      []T
	rows     []*T
	selected string // a key; nothing is selected until the user moves
	cursor   int
	first    int // the first row in view
}

func (l *list[T]) filter() string { return l.text }

func (l *list[T]) setFilter(text string) {
	l.text, l.selected, l.first = text, "", 0
	l.arrange()
}

// refresh does nothing if another part of the overview is what has changed.
func (l *list[T]) refresh(c *cluster) {
	if items := l.items(c); len(items) == 0 || len(items) != len(l.all) || &items[0] != &l.all[0] {
		l.all = items
		l.arrange()
	}
}

// arrange keeps the selection on its item, wherever that now is. If the item has gone, it takes the one in its place.
func (l *list[T]) arrange() {
	items, wanted := l.all, strings.Fields(strings.ToLower(l.text))
	l.rows = l.rows[:0]
	for i := range items {
		if !slices.ContainsFunc(wanted, func(word string) bool { return !strings.Contains(strings.ToLower(l.words(&items[i])), word) }) {
			l.rows = append(l.rows, &items[i])
		}
	}
	clear(l.rows[len(l.rows):cap(l.rows)])
	if order := l.columns[l.sortBy].order; l.reversed {
		slices.SortStableFunc(l.rows, func(a, b *T) int { return order(b, a) })
	} else {
		slices.SortStableFunc(l.rows, order)
	}
	if l.selected == "" {
		return
	}
	if at := slices.IndexFunc(l.rows, func(item *T) bool { return l.key(item) == l.selected }); at >= 0 {
		l.cursor = at
	} else {
		l.moveTo(l.cursor)
	}
}

func (l *list[T]) moveTo(row int) {
	if l.selected, l.cursor = "", min(max(row, 0), len(l.rows)-1); l.cursor >= 0 {
		l.selected = l.key(l.rows[l.cursor])
	}
}

func (l *list[T]) keys() []string {
	return []string{"↑↓", "select", "enter", "open", "/", "filter", "s", "sort", "r", "reverse"}
}

func (l *list[T]) press(c *cluster, key string, height int) screen {
	step, moves := map[string]int{"up": -1, "down": 1, "pgup": -height + 2, "pgdown": height - 2, "home": -len(l.rows), "end": len(l.rows)}[key]
	switch {
	case l.selected == "" && key != "end" && moves:
		l.moveTo(0)
	case moves:
		l.moveTo(max(l.cursor, 0) + step)
	case key == "enter":
		if l.selected == "" {
			l.moveTo(0)
		}
		if l.selected != "" && l.open != nil {
			return l.open(c, l.rows[l.cursor])
		}
	case key == "s":
		for l.sortBy, l.reversed = (l.sortBy+1)%len(l.columns), false; l.columns[l.sortBy].order == nil; {
			l.sortBy = (l.sortBy + 1) % len(l.columns)
		}
		l.arrange()
	case key == "r":
		l.reversed = !l.reversed
		l.arrange()
	}
	return nil
}

func (l *list[T]) lines(c *cluster, width, height int) (lines []line) {
	if l.above != nil {
		lines = l.above(c, width)
	}
	note := cell{fmt.Sprint(len(l.rows)), faint}
	if l.selected != "" {
		note.text = fmt.Sprintf("%d of %d", l.cursor+1, len(l.rows))
	}
	if stale := c.staleNote(l.part); stale.text != "" {
		note = stale
	}
	order := "by " + strings.ToLower(l.columns[l.sortBy].title)
	if l.reversed {
		order += ", reversed"
	}
	lines = append(lines, rule(width, order, note))
	return append(lines, l.table(c, width, height-len(lines), true)...)
}

// table draws the rows that fit, with the selection among them.
func (l *list[T]) table(c *cluster, width, height int, titles bool) (lines []line) {
	if len(l.rows) == 0 {
		return []line{{{" " + l.emptiness(c), faint}}}
	}
	widths := l.widths(width)
	if titles {
		lines, height = append(lines, l.row(widths, func(col column[T], _ int) cell { return cell{col.title, faint} })), height-1
	}
	if l.selected != "" {
		l.first = min(max(l.first, l.cursor-height+1), l.cursor)
	}
	l.first = max(min(l.first, len(l.rows)-height), 0)
	for i := l.first; i < min(l.first+height, len(l.rows)); i++ {
		item, selected := l.rows[i], l.selected != "" && i == l.cursor
		row := l.row(widths, func(col column[T], width int) cell {
			drawn := col.cell(c, item, width)
			if col.right && l.isOld != nil && l.isOld(item) {
				drawn.style = faint
			}
			return drawn
		})
		if selected {
			row[0].text = "▸"
			row = row.fit(width)
			for i := range row {
				row[i].style = plain.Reverse(true)
			}
		}
		lines = append(lines, row)
	}
	return lines
}

func (l *list[T]) emptiness(c *cluster) string {
	stale, isStale := c.Stale[l.part]
	switch {
	case l.all == nil && isStale:
		return "Unknown: " + stale.Cause
	case l.all == nil && len(c.Limits) > 0 && (l.part == "events" || l.part == "brokers"):
		return "Unknown: these brokers do not tell."
	case l.all == nil:
		return "Reading…"
	case l.text != "":
		return "Nothing matches the filter."
	default:
		return l.none
	}
}

func (l *list[T]) row(widths []int, draw func(column[T], int) cell) (row line) {
	for i, col := range l.columns {
		if widths[i] > 0 {
			gap := "  "
			if len(row) == 0 {
				gap = " "
			}
			row = append(row, cell{gap, plain}, draw(col, widths[i]).fit(widths[i], col.right))
		}
	}
	return row
}

// widths gives each column its own, or zero if there is no room for it.
func (l *list[T]) widths(width int) []int {
	widths, left := make([]int, len(l.columns)), width
	for i, col := range l.columns {
		widths[i], left = col.width, left-col.width-2
	}
	for left < 0 {
		sparest := -1
		for i, col := range l.columns {
			if widths[i] > 0 && col.spare > 0 && i != l.sortBy && (sparest < 0 || col.spare > l.columns[sparest].spare) {
				sparest = i
			}
		}
		if sparest < 0 {
			break
		}
		widths[sparest], left = 0, left+widths[sparest]+2
	}
	for grown := true; grown; {
		grown = false
		for i, col := range l.columns {
			if more := min(col.grow, left, cmp.Or(col.widest, width)-widths[i]); widths[i] > 0 && more > 0 {
				widths[i], left, grown = widths[i]+more, left-more, true
			}
		}
	}
	return widths
}
