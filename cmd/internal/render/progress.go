package render

import (
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"klamm/reassign"
)

const (
	moveBarsMax = 8
	// These leave room within screenWidth for the longest figures.
	barNameWidth, barWidth = 23, 12
	// progressLineInterval keeps the log of a long wait short.
	progressLineInterval = 30 * time.Second
)

// Progress shows a wait for moves: as bars on a terminal, and elsewhere as a line now and then.
type Progress struct {
	out      io.Writer
	terminal bool

	container *mpb.Progress
	bars      []*progressBar // the whole plan's, then those of the first few moves

	said      time.Time
	saidStuck bool
}

// progressBar has its texts read by the library's goroutines.
type progressBar struct {
	*mpb.Bar
	name, note atomic.Value
}

// NewProgress returns a Progress that must be closed. It writes nothing until it is shown something.
func NewProgress(out io.Writer, terminal bool) *Progress {
	return &Progress{out: out, terminal: terminal}
}

// Show replaces what is shown.
func (p *Progress) Show(overview reassign.Overview) {
	name := fmt.Sprintf("%d of %d moves", overview.Finished, overview.Planned)
	stuck := overview.Stuck != ""
	due := stuck != p.saidStuck || time.Since(p.said) >= progressLineInterval
	if due {
		p.said, p.saidStuck = time.Now(), stuck
	}
	if !p.terminal {
		if due {
			fmt.Fprintf(p.out, "%s done: %s.\n", name, headwayClause(overview.Headway))
		}
		return
	}
	if p.container == nil {
		p.container = mpb.New(mpb.WithOutput(p.out), mpb.WithAutoRefresh())
	}
	if due && stuck { // above the bars, which have no room for it
		fmt.Fprintf(p.container, "Stuck: %s.\n", Escape(overview.Stuck))
	}
	p.set(0, name, overview.Headway)
	rows := 1
	add := func(name string, headway reassign.Headway) {
		if rows <= moveBarsMax {
			p.set(rows, "  "+shorten(name, barNameWidth-2), headway)
			rows++
		}
	}
	for _, move := range overview.Moves {
		add(move.String(), move.Headway)
	}
	for _, move := range overview.LogDirMoves {
		add(fmt.Sprintf("%s on %d", move.Partition, move.Broker), move.Headway)
	}
	p.keep(rows)
}

// shorten takes out the middle of a long name, since names tend to differ at their ends.
func shorten(name string, width int) string {
	runes := []rune(Escape(name))
	if len(runes) <= width {
		return string(runes)
	}
	head := (width - 1) / 2
	return string(runes[:head]) + "…" + string(runes[len(runes)-(width-1-head):])
}

func barNote(headway reassign.Headway) string {
	cells := headwayCells(headway)
	if headway.Stuck != "" {
		cells[len(cells)-1] = "stuck"
	}
	return " " + strings.Join(cells, "  ")
}

func (p *Progress) set(row int, name string, headway reassign.Headway) {
	const steps = 1000
	if row == len(p.bars) {
		bar := &progressBar{}
		text := func(value *atomic.Value, layout decor.WC) decor.Decorator {
			value.Store("")
			return decor.Any(func(decor.Statistics) string { return value.Load().(string) }, layout)
		}
		// With no total at first a bar never completes, so it can go back when writes add to the work.
		bar.Bar = p.container.AddBar(0, mpb.BarWidth(barWidth),
			mpb.PrependDecorators(text(&bar.name, decor.WCSyncSpaceR)), mpb.AppendDecorators(text(&bar.note, decor.WC{})))
		bar.SetTotal(steps, false)
		p.bars = append(p.bars, bar)
	}
	bar := p.bars[row]
	bar.name.Store(name)
	bar.note.Store(barNote(headway))
	bar.SetCurrent(int64(steps * float64(headway.BytesCopied) / float64(max(headway.BytesTotal, 1))))
}

func (p *Progress) keep(count int) {
	for _, bar := range p.bars[count:] {
		bar.Abort(true)
	}
	p.bars = p.bars[:count]
}

// Close takes the bars off the screen.
func (p *Progress) Close() {
	if p.container != nil {
		p.keep(0)
		p.container.Wait()
	}
}

// BytesBar draws a progress bar on a terminal. Calling finish erases it.
func BytesBar(terminal io.Writer, label string) (update func(doneBytes, totalBytes int64), finish func()) {
	container := mpb.New(mpb.WithOutput(terminal), mpb.WithWidth(barWidth))
	bar := container.AddBar(0,
		mpb.PrependDecorators(decor.Name(shorten(label, barNameWidth))),
		mpb.AppendDecorators(decor.Counters(decor.SizeB1024(0), "% .1f of % .1f"), decor.Name("  "), decor.AverageETA(decor.ET_STYLE_GO)))
	update = func(doneBytes, totalBytes int64) {
		bar.SetTotal(totalBytes, false)
		bar.SetCurrent(doneBytes)
	}
	return update, func() {
		bar.Abort(true)
		container.Wait()
	}
}
