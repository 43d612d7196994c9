package quota

import (
	"slices"
	"time"

	"klamm/daemon/internal/config"
)

// window measures a rate over the last few samples, as Kafka does. Unlike a token bucket it forgets a
// debt once that is older than the samples, which clients that were tuned against Kafka count on.
//
// Its times count from Manager.origin, which takes a third of the room of a time.Time.
type window struct {
	samples []sample // the oldest first
}

type sample struct {
	first, last time.Duration // when something was added
	amount      float64
}

func (w *window) add(shape config.QuotaWindow, now time.Duration, amount float64) {
	w.expire(shape, now)
	if len(w.samples) == 0 || now-w.samples[len(w.samples)-1].first >= shape.SampleTime {
		w.samples = append(w.samples, sample{first: now})
	}
	current := &w.samples[len(w.samples)-1]
	current.last, current.amount = max(current.last, now), current.amount+amount
}

func (w *window) expire(shape config.QuotaWindow, now time.Duration) {
	w.samples = slices.DeleteFunc(w.samples, func(s sample) bool { return now-s.last >= shape.Length() })
}

// credit is how much more the rate allows now. It is negative if the rate has been exceeded.
func (w *window) credit(shape config.QuotaWindow, now time.Duration, rate float64) float64 {
	w.expire(shape, now)
	var span time.Duration
	if len(w.samples) > 0 {
		span = max(now-w.samples[0].first, 0)
	}
	// The samples that a newcomer lacks count as empty, or its first request would be an enormous rate.
	if whole := shape.Length() - shape.SampleTime; span < whole {
		span = whole + span%shape.SampleTime
	}
	credit := rate * max(span, time.Millisecond).Seconds()
	for _, s := range w.samples {
		credit -= s.amount
	}
	return credit
}
