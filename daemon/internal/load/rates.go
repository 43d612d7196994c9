// Package load measures a broker's traffic, as smoothed rates for each partition, principal and client id.
//
// Counting is a few atomic additions through a handle that its owner keeps. Once a second the counts become rates.
// Whatever has been idle for a minute is forgotten, so it costs neither time nor memory, and there is a limit to how
// many clients and principals are told apart.
//
// Each table has one lock, which is taken alone.
package load

import (
	"math"
	"sync/atomic"
	"time"
)

// Measure is one of the things that are counted. The values are sent in reports, so never renumber them.
type Measure int

// The measures. Copy traffic is that between replicas, and is in none of the others.
const (
	BytesIn Measure = iota
	RecordsIn
	BytesOut
	RecordsOut
	Requests
	CopyBytesIn
	CopyBytesOut
	measures
)

// smoothing is the time constant of the moving averages. A new rate shows at 95% after three times as long.
const smoothing = 5 * time.Second

// Rates has each Measure for a second.
type Rates [measures]float64

// Add adds other, times factor.
func (r *Rates) Add(other Rates, factor float64) {
	for m := range r {
		r[m] += other[m] * factor
	}
}

// weight orders clients by what they cost a broker, for which a request is about as dear as a few kilobytes.
func (r *Rates) weight() float64 {
	const requestBytes = 4 << 10
	return r[BytesIn] + r[BytesOut] + r[CopyBytesOut] + r[Requests]*requestBytes
}

// Counters count for one partition, client or principal. Nil ones count nothing.
type Counters struct {
	counts  [measures]atomic.Int64
	evicted atomic.Bool // handles must look for its successor

	// The table's lock guards these.
	rates   Rates
	idleFor time.Duration
}

// Add counts an amount.
func (c *Counters) Add(measure Measure, amount int) {
	if c != nil && amount > 0 {
		c.counts[measure].Add(int64(amount))
	}
}

// smooth folds in what was counted in the elapsed time, of which the earlier rates keep the given share.
func (c *Counters) smooth(elapsed time.Duration, kept float64) {
	c.idleFor += elapsed
	for m := range c.rates {
		count := c.counts[m].Swap(0)
		if c.rates[m] = c.rates[m]*kept + float64(count)/elapsed.Seconds()*(1-kept); count > 0 {
			c.idleFor = 0
		}
	}
}

func keptAfter(elapsed time.Duration) float64 {
	return math.Exp(-elapsed.Seconds() / smoothing.Seconds())
}
