package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"klamm/daemon/client"
)

// Consumption is what kafka-consumer-perf-test has read by some moment.
type Consumption struct {
	Throughput
	At        time.Time
	Rebalance time.Duration // until the group first gave out the partitions
}

// Measure reads until it has MessagesMax records, and calls progress after each interval. Like Kafka's tool it counts
// whole fetches. If records stop coming for IdleMax, it returns what it has along with the error.
func (c *Consumer) Measure(ctx context.Context, cluster *client.Cluster, interval time.Duration, progress func(now, before Consumption)) (read Consumption, _ error) {
	lifetime, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	began := time.Now()
	var rebalance atomic.Int64
	library, err := c.open(ctx, cluster, kgo.WithContext(lifetime), kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) {
		rebalance.CompareAndSwap(0, int64(time.Since(began)))
	}))
	if err != nil {
		return read, err
	}
	read.began, read.At = began, began
	for before, lastRecord := read, began; read.Records < c.MessagesMax && err == nil; {
		fetches := c.poll(ctx, library, lastRecord)
		read.At, read.Rebalance = time.Now(), time.Duration(rebalance.Load())
		for record := range fetches.RecordsAll() {
			if lastRecord = read.At; !record.Attrs.IsControl() {
				read.Records, read.Bytes = read.Records+1, read.Bytes+int64(len(record.Key)+len(record.Value))
			}
		}
		if c.group.commits {
			library.MarkCommitRecords(fetches.Records()...)
		}
		library.AllowRebalance()
		if err = cmp.Or(c.fetchFault(fetches), ctx.Err()); read.At.Sub(before.At) >= interval {
			progress(read, before)
			before = read
		}
	}
	read.Seconds = read.At.Sub(began).Seconds()
	farewell, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveWaitMax)
	defer cancel()
	defer leave(farewell, library, abort)
	if errors.Is(err, errIdle) {
		if err = c.explainSilence(farewell, cluster, library); err == nil {
			err = ErrTooFewRecords
		}
	}
	if c.group.commits {
		err = errors.Join(err, library.CommitMarkedOffsets(farewell))
	}
	return read, err
}

// ErrTooFewRecords means that the cluster is well, and has no more to give.
var ErrTooFewRecords = errors.New("the records stopped coming")

// Began is when the reading started.
func (c Consumption) Began() time.Time { return c.began }

// Columns is those of Kafka's from data.consumed.in.MB on. The totals are from the start, and the rates since before.
func (c Consumption) Columns(before Consumption) string {
	span := Throughput{Records: c.Records - before.Records, Bytes: c.Bytes - before.Bytes}
	length, rebalance := c.At.Sub(cmp.Or(before.At, c.began)), c.Rebalance-before.Rebalance
	span.Seconds = length.Seconds()
	records, megabytes := span.rates()
	fetching := max(length-rebalance, 0)
	span.Seconds = fetching.Seconds()
	fetchRecords, fetchMegabytes := span.rates()
	return fmt.Sprintf("%.4f, %.4f, %d, %.4f, %d, %d, %.4f, %.4f", float64(c.Bytes)/bytesPerMB, megabytes, c.Records, records,
		rebalance.Milliseconds(), fetching.Milliseconds(), fetchMegabytes, fetchRecords)
}

var (
	dateField   = regexp.MustCompile(`'[^']*'|y+|M+|d+|H+|m+|s+|S+|[A-Za-z]`)
	dateLayouts = map[string]string{"yyyy": "2006", "yy": "06", "MM": "01", "dd": "02", "HH": "15", "mm": "04", "ss": "05", "SSS": ".000", "Z": "-0700"}
)

// JavaDate formats by the numeric fields of Java's SimpleDateFormat.
func JavaDate(pattern string, at time.Time) (text string, err error) {
	return dateField.ReplaceAllStringFunc(pattern, func(field string) string {
		layout, known := dateLayouts[field]
		switch {
		case field[0] == '\'':
			return field[1 : len(field)-1]
		case !known:
			err = fmt.Errorf("%s is none of yyyy, yy, MM, dd, HH, mm, ss, SSS and Z", field)
		}
		return strings.TrimPrefix(at.Format(layout), ".")
	}), err
}
