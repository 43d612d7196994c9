package observe

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

// meter times requests and counts the records that they carry.
type meter struct {
	wire.Handler
	durations *prometheus.HistogramVec
	observers sync.Map // requestKind to prometheus.Observer

	errors                         *prometheus.CounterVec
	produced, consumed, replicated prometheus.Counter
}

// requestKind tells a follower's fetches from a consumer's, since they wait for different things.
type requestKind struct {
	key      kmsg.Key
	follower bool
}

func (k requestKind) String() string {
	if k.follower {
		return "FetchFollower"
	}
	return wire.NameOf(k.key)
}

// Meter returns handler with its requests measured.
func (s *Server) Meter(handler wire.Handler) wire.Handler {
	if s == nil {
		return handler
	}
	bytes := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "klamm_record_bytes_total", Help: "Bytes of record batches received from producers, or sent to consumers or followers.",
	}, []string{"peer"})
	m := &meter{
		Handler: handler,
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "klamm_request_duration_seconds", Help: "Time from reading a request to having its answer, long polls included.",
			Buckets: prometheus.ExponentialBuckets(0.0001, 3, 12),
		}, []string{"request"}),
		errors: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "klamm_request_errors_total", Help: "Error codes in responses, one for each partition or other entry that has one.",
		}, []string{"request", "error"}),
		produced: bytes.WithLabelValues("producer"), consumed: bytes.WithLabelValues("consumer"), replicated: bytes.WithLabelValues("follower"),
	}
	s.registry.MustRegister(bytes, m.durations, m.errors)
	return m
}

func (m *meter) Handle(ctx context.Context, caller *wire.Caller, request kmsg.Request) (wire.Reply, error) {
	began, kind, sent := time.Now(), requestKind{key: kmsg.Key(request.Key())}, m.consumed
	switch request := request.(type) {
	case *kmsg.ProduceRequest:
		m.produced.Add(float64(producedBytes(request)))
	case *kmsg.FetchRequest:
		if follower, _ := wire.FetchingFollower(request); follower != meta.NoBroker {
			kind.follower, sent = true, m.replicated
		}
	}
	reply, err := m.Handler.Handle(ctx, caller, request)
	response, fetched, await := reply.Response, reply.Fetch, reply.Await
	finish := func() {
		m.observer(kind).Observe(time.Since(began).Seconds())
		if fetched != nil {
			sent.Add(float64(fetched.RecordBytes()))
		}
		eachErrorCode(response, fetched, func(code int16) {
			m.errors.WithLabelValues(kind.String(), kerr.TypedErrorForCode(code).Message).Inc()
		})
	}
	if await == nil {
		finish()
	} else {
		reply.Await = func(ctx context.Context) { await(ctx); finish() }
	}
	return reply, err
}

func (m *meter) observer(kind requestKind) prometheus.Observer {
	observer, known := m.observers.Load(kind)
	if !known {
		observer, _ = m.observers.LoadOrStore(kind, m.durations.WithLabelValues(kind.String()))
	}
	return observer.(prometheus.Observer)
}

func producedBytes(request *kmsg.ProduceRequest) (total int) {
	for _, topic := range request.Topics {
		for _, partition := range topic.Partitions {
			total += len(partition.Records)
		}
	}
	return total
}
