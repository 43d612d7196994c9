package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
)

// metric is a row of the table.
type metric struct{ name, unit string }

// results holds every sample, with the metrics in the order in which they first appeared.
type results struct {
	metrics []metric
	samples map[metric][]float64
}

func (r *results) record(m metric, sample float64) {
	if r.samples == nil {
		r.samples = map[metric][]float64{}
	}
	if len(r.samples[m]) == 0 {
		r.metrics = append(r.metrics, m)
	}
	r.samples[m] = append(r.samples[m], sample)
}

func (r *results) median(m metric) float64 {
	sorted := slices.Sorted(slices.Values(r.samples[m]))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (r *results) summary(m metric) string {
	return fmt.Sprintf("%.4g %s (%.4g to %.4g)", r.median(m), m.unit, slices.Min(r.samples[m]), slices.Max(r.samples[m]))
}

// compare prints a column for each trial and, if there are two, the first's medians over the second's.
func compare(w io.Writer, trials ...*trial) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	for _, t := range trials {
		fmt.Fprintf(table, "\t%s", t.Distribution)
	}
	if len(trials) == 2 {
		fmt.Fprint(table, "\tKlamm / Kafka")
	}
	for _, m := range trials[0].metrics {
		fmt.Fprintf(table, "\n%s", m.name)
		for _, t := range trials {
			fmt.Fprintf(table, "\t%s", t.summary(m))
		}
		if len(trials) == 2 {
			fmt.Fprintf(table, "\t%.3f", trials[0].median(m)/trials[1].median(m))
		}
	}
	fmt.Fprintln(table)
	return table.Flush()
}
