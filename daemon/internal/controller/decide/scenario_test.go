package decide_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the indented lines of testdata/*.txt")

// scenarioBreak separates the scenarios of a file. Each starts from an empty cluster.
const scenarioBreak = "\n---\n"

// play runs the scenario's commands, and returns it with their results indented below them.
func play(w *world, scenario string) string {
	var played []string
	for line := range strings.SplitSeq(scenario, "\n") {
		if strings.HasPrefix(line, " ") {
			continue
		}
		played = append(played, line)
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		w.say("> %s", line)
		start := len(w.transcript)
		w.run(line)
		for _, result := range w.transcript[start:] {
			played = append(played, "    "+result)
		}
	}
	return strings.Join(played, "\n")
}

// TestScenarios plays each scenario as written, then once more for each of its
// writes with the controller dying right after it. The end must be the same.
func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		scenarios := strings.Split(string(text), scenarioBreak)
		for i, scenario := range scenarios {
			t.Run(fmt.Sprintf("%s/%d", filepath.Base(path), i+1), func(t *testing.T) {
				calm := newWorld(t)
				if scenarios[i] = play(calm, scenario); scenarios[i] != scenario && !*update {
					t.Fatalf("got:\n%s\nwant:\n%s", scenarios[i], scenario)
				}
				for write := 1; write <= calm.writes; write++ {
					w := newWorld(t)
					w.crashAfter = write
					play(w, scenario)
					w.require(w.outcome() == calm.outcome(), "a crash after write %d ends in:\n%s\nnot in:\n%s", write, w.outcome(), calm.outcome())
				}
			})
		}
		if *update {
			if err := os.WriteFile(path, []byte(strings.Join(scenarios, scenarioBreak)), 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
}
