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

// column is results under a title.
type column struct {
	title string
	*results
}

// compare prints the last column's metrics for each column and, if there are two, the first's medians over the second's.
func compare(w io.Writer, columns ...column) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table)
	for _, c := range columns {
		fmt.Fprintf(table, "\t%s", c.title)
	}
	if len(columns) == 2 {
		fmt.Fprint(table, "\tRatio")
	}
	for _, m := range columns[len(columns)-1].metrics {
		fmt.Fprintf(table, "\n%s", m.name)
		for _, c := range columns {
			fmt.Fprintf(table, "\t%s", c.summary(m))
		}
		if len(columns) == 2 {
			fmt.Fprintf(table, "\t%.3f", columns[0].median(m)/columns[1].median(m))
		}
	}
	fmt.Fprintln(table)
	return table.Flush()
}
