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

func compare(w io.Writer, klamm, kafka *trial) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\t%s\t%s\tKlamm / Kafka\n", klamm.Distribution, kafka.Distribution)
	for _, m := range klamm.metrics {
		fmt.Fprintf(table, "%s\t%s\t%s\t%.2f\n", m.name, klamm.summary(m), kafka.summary(m), klamm.median(m)/kafka.median(m))
	}
	return table.Flush()
}
