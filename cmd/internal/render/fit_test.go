package render

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/olekukonko/tablewriter/pkg/twwidth"
	"pgregory.net/rapid"

	"klamm/daemon/logdir"
)

func tableView(header []string, rows ...[]string) View {
	return View{Text: func(page *Page) { page.Table(header, rows) }}
}

func TestWideTablesFitATerminal(t *testing.T) {
	const long = "payments.eu-west-1.card-authorisations.enriched.dead-letters"
	header := []string{"TOPIC", "PARTITION", "LEADER", "JOB", "STATE"}
	for want, view := range map[string]View{`
TOPIC: payments.eu-west-1.card-authorisations.enriched.dead-letters.v1
PARTITION  LEADER  STATE
0          1       ok
1          2       ok

TOPIC: payments.eu-west-1.card-authorisations.enriched.dead-letters.v2
PARTITION  LEADER  STATE
0          1       ok
1          none    offline
`: tableView(header, []string{long + ".v1", "0", "1", "-", "ok"}, []string{long + ".v1", "1", "2", "-", "ok"},
		[]string{long + ".v2", "0", "1", "-", "ok"}, []string{long + ".v2", "1", "none", "-", "offline"}), `
TOPIC                                              PARTITION  LEADER  JOB  STATE
payments.eu-west-1.card-authorisations.enriched.dead-letters
                                                   0          1       7    ok
orders                                             1          2       -    ok
`: tableView(header, []string{long, "0", "1", "7", "ok"}, []string{"orders", "1", "2", "-", "ok"}), `
JOB  PARTITION                                                      SIZE     LAG
0    payments.eu-west-1.card-authorisations.enriched.dead-letters.v100-0
                                                                    0 B      0
1    orders-0                                                       1.0 MiB  0
`: tableView([]string{"JOB", "PARTITION", "SIZE", "LAG"}, []string{"0", long + ".v100-0", "0 B", "0"}, []string{"1", "orders-0", "1.0 MiB", "0"}), `
JOB                                   TOPIC
fraud-detection-stream-processor-one  (below)
  TOPIC: payments.eu-west-1.card-authorisations.enriched.dead-letters
fraud-detection-stream-processor-two  orders
`: tableView([]string{"JOB", "TOPIC"}, []string{"fraud-detection-stream-processor-one", long}, []string{"fraud-detection-stream-processor-two", "orders"}),
	} {
		if got := "\n" + printed(t, view, Table, true); got != want {
			t.Errorf("got:%swant:%s", got, want)
		}
		if got := printed(t, view, Table, false); !strings.Contains(got, "JOB") || strings.Contains(got, "TOPIC:") {
			t.Errorf("a pipe has no width to fit, but got:\n%s", got)
		}
	}
}

func TestDirectoryContentsKeepARowToALine(t *testing.T) {
	report := logdir.Description{Partitions: []logdir.Partition{{Name: "orders-0"}}}
	if got := printed(t, DirectoryContents(report), Table, true); !strings.Contains(got, "orders-0   1970-01-01T00:00:00Z  1970-01-01T00:00:00Z") {
		t.Errorf("got:\n%s", got)
	}
}

// Each cell is made of a character of its own, so counting shows whether any of it was lost.
func TestFittingLosesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		width := rapid.IntRange(roomMin, 120).Draw(t, "width")
		g, want := grid{}, map[string]int{}
		for i := range rapid.IntRange(1, 11).Draw(t, "columns") {
			g.header = append(g.header, strings.Repeat("T", rapid.IntRange(2, 16).Draw(t, "title"))+fmt.Sprint(i))
		}
		for r := range rapid.IntRange(1, 6).Draw(t, "rows") {
			var row []string
			for i := range g.header {
				letter := string(rune(rapid.SampledFrom([]int{0x100, 0x4e00}).Draw(t, "script") + r*len(g.header) + i)) // narrow or wide
				cell := strings.Join(slices.Repeat([]string{letter}, rapid.IntRange(1, 130).Draw(t, "length")), rapid.SampledFrom([]string{"", " ", ","}).Draw(t, "between"))
				if r > 0 && rapid.Bool().Draw(t, "repeats") {
					cell = g.rows[r-1][i]
				} else {
					want[letter] = strings.Count(cell, letter)
				}
				row = append(row, cell)
			}
			g.rows = append(g.rows, row)
		}
		lines := g.fit(width)
		for _, line := range lines {
			if twwidth.Width(line) > width {
				t.Fatalf("too wide: %q", line)
			}
		}
		text := strings.Join(lines, "\n")
		for letter, count := range want {
			if got := strings.Count(text, letter); got == 0 || got%count != 0 {
				t.Fatalf("%s shows %d times, but its cell has it %d times:\n%s", letter, got, count, text)
			}
		}
	})
}
