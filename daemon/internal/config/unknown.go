package config

import (
	"fmt"
	"slices"
	"strings"
)

// Unknown is a name that is no setting of Kafka's.
type Unknown struct {
	Name    string
	Nearest string // the setting that was probably meant; empty if none is close
}

func (u Unknown) String() string {
	if u.Nearest == "" {
		return fmt.Sprintf("%.100q", u.Name)
	}
	return fmt.Sprintf("%.100q (did you mean %s?)", u.Name, u.Nearest)
}

// nearest returns the candidate fewest edits away, unless more than a third of it would have to change.
func nearest(name string, candidates []string) string {
	best, fewest := "", 0
	for _, candidate := range slices.Sorted(slices.Values(candidates)) {
		if len(name) > 2*len(candidate) {
			continue
		}
		edits := editDistance(strings.ToLower(name), candidate)
		if edits <= len(candidate)/3 && (best == "" || edits < fewest) {
			best, fewest = candidate, edits
		}
	}
	return best
}

func editDistance(from, to string) int {
	row := make([]int, len(to)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(from) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(to) {
			if from[i] != to[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(to)]
}
