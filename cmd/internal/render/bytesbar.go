package render

import (
	"io"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

// BytesBar draws a progress bar on a terminal. Calling finish erases it.
func BytesBar(terminal io.Writer, label string) (update func(doneBytes, totalBytes int64), finish func()) {
	container := mpb.New(mpb.WithOutput(terminal), mpb.WithWidth(40))
	bar := container.AddBar(0,
		mpb.PrependDecorators(decor.Name(label)),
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
