package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"klamm/daemon/client"
)

const (
	progressInterval = 5 * time.Second
	bytesPerMB       = 1 << 20 // as Kafka's tools count
)

// Load is what kafka-producer-perf-test sends.
type Load struct {
	Topic            string
	Records          int64
	RecordsPerSecond float64 // negative for no limit
	// Payloads are picked from at random. Without any, each record has RecordBytes random letters, or if that is negative its number.
	Payloads        [][]byte
	RecordBytes     int
	TransactionTime time.Duration // zero for no transactions
	Properties      map[string]string
}

// LoadRun is a Load that is ready to be sent.
type LoadRun struct {
	Load
	producer *Producer

	mu            sync.Mutex
	whole, recent Throughput
	failure       error
}

// Throughput is the records that were acknowledged in some time.
type Throughput struct {
	Records, Bytes int64
	Seconds        float64

	began     time.Time
	latencies map[int64]int64 // how many records took so many whole milliseconds
	waited    time.Duration
}

// NewLoadRun lists every fault in the properties.
func NewLoadRun(load Load) (*LoadRun, error) {
	settings := newProperties(load.Properties)
	if load.TransactionTime == 0 {
		settings.refuse("transactional.id")
	}
	r := &LoadRun{Load: load, producer: newProducer(load.Topic, settings)}
	r.producer.options = append(r.producer.options, kgo.MaxBufferedRecords(1<<20))
	if largest := r.largestBytes(); largest > int(r.producer.requestBytesMax) {
		settings.fault("a record needs up to %d bytes, and max.request.size is %d; raise that", largest, r.producer.requestBytesMax)
	}
	return r, settings.faults.ErrorOrNil()
}

func (r *LoadRun) largestBytes() int {
	largest := r.RecordBytes
	for _, payload := range r.Payloads {
		largest = max(largest, len(payload))
	}
	return largest + batchOverheadMax
}

// Run calls progress every few seconds. It stops at the first record that fails, and counts only what was acknowledged.
func (r *LoadRun) Run(ctx context.Context, cluster *client.Cluster, progress func(Throughput)) (Throughput, error) {
	if err := r.producer.awaitTopic(ctx, cluster); err != nil {
		return Throughput{}, err
	}
	library, err := r.producer.connect(ctx, cluster, max(r.producer.batchBytes, int32(r.largestBytes())))
	if err != nil {
		return Throughput{}, err
	}
	defer library.Close()
	pace := rate.NewLimiter(rate.Inf, 1)
	if r.RecordsPerSecond >= 0 {
		pace = rate.NewLimiter(rate.Limit(r.RecordsPerSecond), 1+int(r.RecordsPerSecond/100)) // Sleeps are longer than asked for.
	}
	r.whole.began, r.recent.began = time.Now(), time.Now()
	for sent := int64(0); sent < r.Records && err == nil; {
		err = r.inTransaction(ctx, library, func() (err error) {
			for began := time.Now(); err == nil && sent < r.Records && (r.TransactionTime == 0 || time.Since(began) < r.TransactionTime); sent++ {
				if err = pace.Wait(ctx); err == nil {
					err = r.send(ctx, library, r.payload(sent), progress)
				}
			}
			err = errors.Join(err, library.Flush(context.WithoutCancel(ctx)))
			r.mu.Lock()
			defer r.mu.Unlock()
			return cmp.Or(r.failure, err)
		})
	}
	r.whole.Seconds = time.Since(r.whole.began).Seconds()
	return r.whole, explainRefusal(err)
}

func (r *LoadRun) inTransaction(ctx context.Context, library *kgo.Client, send func() error) error {
	if r.TransactionTime == 0 {
		return send()
	}
	if err := library.BeginTransaction(); err != nil {
		return err
	}
	err := send()
	return errors.Join(err, library.EndTransaction(context.WithoutCancel(ctx), err == nil))
}

func (r *LoadRun) payload(number int64) []byte {
	switch {
	case len(r.Payloads) > 0:
		return r.Payloads[rand.IntN(len(r.Payloads))]
	case r.RecordBytes < 0:
		return strconv.AppendInt(nil, number, 10)
	}
	letters := make([]byte, r.RecordBytes)
	for chunk := range slices.Chunk(letters, 12) { // One random number is enough for so many.
		for i, bits := 0, rand.Uint64(); i < len(chunk); i, bits = i+1, bits/26 {
			chunk[i] = 'A' + byte(bits%26)
		}
	}
	return letters
}

// send returns the failure of an earlier record, if there was one.
func (r *LoadRun) send(ctx context.Context, library *kgo.Client, payload []byte, progress func(Throughput)) error {
	began := time.Now()
	library.Produce(ctx, &kgo.Record{Topic: r.Topic, Value: payload}, func(_ *kgo.Record, err error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.failure = cmp.Or(r.failure, err); err != nil {
			return
		}
		took := time.Since(began)
		r.whole.add(len(payload), took)
		r.recent.add(len(payload), took)
		if length := time.Since(r.recent.began); length >= progressInterval {
			r.recent.Seconds = length.Seconds()
			progress(r.recent)
			r.recent = Throughput{began: time.Now()}
		}
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failure
}

func (t *Throughput) add(sizeBytes int, took time.Duration) {
	if t.latencies == nil {
		t.latencies = map[int64]int64{}
	}
	t.Records, t.Bytes, t.waited = t.Records+1, t.Bytes+int64(sizeBytes), t.waited+took.Truncate(time.Millisecond)
	t.latencies[took.Milliseconds()]++
}

// percentile is exact, to the millisecond.
func (t Throughput) percentile(share float64) (millis int64) {
	var seen int64
	for _, millis = range slices.Sorted(maps.Keys(t.latencies)) {
		if seen += t.latencies[millis]; float64(seen) > share*float64(t.Records) {
			break
		}
	}
	return millis
}

func (t Throughput) rates() (records, megabytes float64) {
	seconds := max(t.Seconds, 1e-3)
	return float64(t.Records) / seconds, float64(t.Bytes) / bytesPerMB / seconds
}

func (t Throughput) meanMillis() float64 {
	return t.waited.Seconds() * 1000 / float64(max(t.Records, 1))
}

// ProgressLine is Kafka's for a part of the run.
func (t Throughput) ProgressLine() string {
	records, megabytes := t.rates()
	return fmt.Sprintf("%d records sent, %.1f records/sec (%.2f MB/sec), %.1f ms avg latency, %d.0 ms max latency.", t.Records, records, megabytes, t.meanMillis(), t.percentile(1))
}

// TotalLine is Kafka's for the whole run.
func (t Throughput) TotalLine() string {
	records, megabytes := t.rates()
	return fmt.Sprintf("%d records sent, %f records/sec (%.2f MB/sec), %.2f ms avg latency, %d.00 ms max latency, %d ms 50th, %d ms 95th, %d ms 99th, %d ms 99.9th.",
		t.Records, records, megabytes, t.meanMillis(), t.percentile(1), t.percentile(0.5), t.percentile(0.95), t.percentile(0.99), t.percentile(0.999))
}
