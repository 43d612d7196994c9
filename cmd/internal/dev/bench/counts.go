package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/exp/trace"
	"golang.org/x/sync/errgroup"

	"klamm/cmd/internal/dev/testbed"
)

// traceTime is how long the brokers are traced for. Counting starts once all are tracing, and takes half of it.
const traceTime = 4 * time.Second

var errCannotCount = errors.New("cannot count system calls, which takes root and a mounted tracefs")

// measureCounts prints what each kind of small request costs the brokers, and what it costs bare processes.
func measureCounts(ctx context.Context, t *trial) error {
	defer t.Close()
	for range 3 {
		address, err := testbed.ReserveAddress()
		if err != nil {
			return err
		}
		if _, err := t.Add(testbed.Settings{"klamm.http.address": address, "klamm.http.pprof.enable": "true"}); err != nil {
			return err
		}
	}
	if err := t.Start(ctx, t.Brokers...); err != nil {
		return err
	}
	for _, request := range []smallRequest{oneRecord, oneCommit, oneTransaction} {
		if err := request.with(ctx, t, func(once func() error) error {
			if err := request.recordWithSystemCalls(t, t.brokerPIDs(), once); err != nil {
				return err
			}
			wakeUps, err := t.wakeUpsPerRequest(ctx, once)
			t.record(metric{request.name + ": goroutine wake-ups", "each"}, wakeUps)
			return err
		}); err != nil {
			return err
		}
	}
	floor := smallRequest{name: "The floor, one message stored by three bare processes", count: oneRecord.count}
	if err := withBareReplicas(t.Dir, func(pids []int, once func() error) error { return floor.recordWithSystemCalls(t, pids, once) }); err != nil {
		return err
	}
	return compare(os.Stdout, column{"Klamm", t.results})
}

// recordWithSystemCalls counts in a round of its own, since counting slows every call.
func (r smallRequest) recordWithSystemCalls(t *trial, pids []int, once func() error) error {
	if err := r.record(t, pids, once, 1); err != nil {
		return err
	}
	calls, err := countSystemCalls(pids, repeated(r.count, once))
	if errors.Is(err, errCannotCount) {
		t.progress("%v", err)
		return nil
	}
	t.record(metric{r.name + ": system calls", "each"}, float64(calls)/float64(r.count))
	return err
}

// wakeUpsPerRequest traces the brokers. All the requests lie inside every trace, and little else wakes an idle broker.
func (t *trial) wakeUpsPerRequest(ctx context.Context, once func() error) (float64, error) {
	var tracing errgroup.Group
	var wakeUps atomic.Int64
	started := make(chan struct{}, len(t.Brokers))
	for _, broker := range t.Brokers {
		tracing.Go(func() error {
			count, err := traceWakeUps(ctx, broker, started)
			wakeUps.Add(count)
			return err
		})
	}
	for range t.Brokers {
		<-started
	}
	var requests float64
	var err error
	for began := time.Now(); err == nil && time.Since(began) < traceTime/2; requests++ {
		err = once()
	}
	err = errors.Join(err, tracing.Wait())
	return float64(wakeUps.Load()) / requests, err
}

// traceWakeUps signals once on started, also if it fails.
func traceWakeUps(ctx context.Context, broker *testbed.Broker, started chan<- struct{}) (count int64, err error) {
	url := fmt.Sprintf("http://%s/debug/pprof/trace?seconds=%.0f", broker.Settings["klamm.http.address"], traceTime.Seconds())
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	var response *http.Response
	if err == nil {
		response, err = http.DefaultClient.Do(request)
	}
	started <- struct{}{}
	if err != nil {
		return 0, err
	}
	recorded, err := io.ReadAll(response.Body) // whole, so that decoding does not compete with the brokers
	if err = errors.Join(err, response.Body.Close()); err != nil {
		return 0, err
	}
	events, err := trace.NewReader(bytes.NewReader(recorded))
	for err == nil {
		var event trace.Event
		if event, err = events.ReadEvent(); err == nil && wakesGoroutine(event) {
			count++
		}
	}
	if errors.Is(err, io.EOF) {
		return count, nil
	}
	return 0, fmt.Errorf("the trace of broker %d: %w", broker.ID, err)
}

// wakesGoroutine is true when one is started or stops waiting.
func wakesGoroutine(event trace.Event) bool {
	if event.Kind() != trace.EventStateTransition || event.StateTransition().Resource.Kind != trace.ResourceGoroutine {
		return false
	}
	from, to := event.StateTransition().Goroutine()
	return to == trace.GoRunnable && (from == trace.GoWaiting || from == trace.GoNotExist)
}
