package main

import (
	"strings"
	"testing"

	"klamm/cmd/internal/testbed"
)

func TestCompareShowsMediansRangesAndTheirRatio(t *testing.T) {
	row := metric{"Produce", "s"}
	trialOf := func(contender testbed.Distribution, samples ...float64) *trial {
		result := &trial{results: &results{}, Cluster: &testbed.Cluster{Distribution: contender}}
		for _, sample := range samples {
			result.record(row, sample)
		}
		return result
	}
	var got strings.Builder
	if err := compare(&got, trialOf(testbed.Klamm(""), 90, 1, 2), trialOf(testbed.Kafka{Version: "3.9.2"}, 9, 7, 1, 10)); err != nil {
		t.Fatal(err)
	}
	want := "          Klamm           Kafka 3.9.2     Klamm / Kafka\n" +
		"Produce   2 s (1 to 90)   8 s (1 to 10)   0.250\n"
	if got.String() != want {
		t.Errorf("got\n%swant\n%s", &got, want)
	}
}
