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
	if want := "1 of 2 moves done: 4.8 MiB of 9.5 MiB copied, 977 KiB/s, 5s left.\n0 of 2 moves done: 0 B of 0 B copied, 0 B/s; stuck: why.\n"; log.String() != want {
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

func TestBarsKeepTheirFiguresBesideALongName(t *testing.T) {
	headway := reassign.Headway{BytesCopied: 1023 << 20, BytesTotal: 1023 << 20, BytesPerSecond: 1023 << 10, SecondsLeft: new(int64(100*3600 - 1))}
	stuck := reassign.Headway{Stuck: "destination broker 7 is down"}
	var terminal screen
	progress := NewProgress(&terminal, true) // the library takes it for 80 columns wide, and cuts off what does not fit
	defer progress.Close()
	progress.Show(reassign.Overview{Headway: stuck, Planned: 1, LogDirMoves: []reassign.LogDirCopy{{
		LogDirMove: reassign.LogDirMove{Partition: client.Partition{Topic: strings.Repeat("long", 30), Index: 17}, Broker: 2}, Headway: headway,
	}}})
	for _, want := range []string{"g-17 on 2", "100% of 1023 MiB  1023 KiB/s  99h59m59s", "Stuck: destination broker 7 is down."} {
		for deadline := time.Now().Add(10 * time.Second); !terminal.shows(want); time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("%q was not drawn", want)
			}
		}
	}
}
