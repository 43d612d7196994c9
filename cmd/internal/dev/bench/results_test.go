package main

import (
	"strings"
	"testing"
)

func TestCompareShowsMediansRangesAndTheirRatio(t *testing.T) {
	row := metric{"Produce", "s"}
	columnOf := func(title string, samples ...float64) column {
		c := column{title, &results{}}
		for _, sample := range samples {
			c.record(row, sample)
		}
		return c
	}
	var got strings.Builder
	if err := compare(&got, columnOf("Klamm", 90, 1, 2), columnOf("Kafka 3.9.2", 9, 7, 1, 10)); err != nil {
		t.Fatal(err)
	}
	want := "\n          Klamm           Kafka 3.9.2     Ratio\n" +
		"Produce   2 s (1 to 90)   8 s (1 to 10)   0.250\n"
	if got.String() != want {
		t.Errorf("got\n%swant\n%s", &got, want)
	}
}
