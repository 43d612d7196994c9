package render

import (
	"strings"
	"sync"
	"testing"
	"time"

	"klamm/daemon/client"
	"klamm/reassign"
)

type screen struct {
	sync.Mutex
	text strings.Builder
}

func (s *screen) Write(text []byte) (int, error) {
	s.Lock()
	defer s.Unlock()
	return s.text.Write(text)
}

func (s *screen) shows(text string) bool {
	s.Lock()
	defer s.Unlock()
	return strings.Contains(s.text.String(), text)
}

func TestProgressHasBarsOnATerminalAndFewLinesElsewhere(t *testing.T) {
	headway := reassign.Headway{BytesCopied: 5e6, BytesTotal: 10e6, BytesPerSecond: 1e6, SecondsLeft: new(int64(5))}
	overview := reassign.Overview{Headway: headway, Finished: 1, Planned: 2, Moves: []reassign.PartitionMove{{Partition: client.Partition{Topic: "a"}, Headway: headway}}}

	var log strings.Builder
	progress := NewProgress(&log, false)
	progress.Show(overview)
	progress.Show(overview)
	progress.Show(reassign.Overview{Headway: reassign.Headway{Stuck: "why"}, Planned: 2})
	progress.Close()
	if want := "1 of 2 moves done: 5.0 MB of 10 MB copied, 1.0 MB/s, 5s left.\n0 of 2 moves done: 0 B of 0 B copied, 0 B/s; stuck: why.\n"; log.String() != want {
		t.Errorf("got %q", log.String())
	}

	var terminal screen
	progress = NewProgress(&terminal, true)
	defer progress.Close()
	progress.Show(overview)
	for deadline := time.Now().Add(time.Minute); !terminal.shows("a-0") || !terminal.shows("==>--"); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("no bar was drawn")
		}
	}
}
