// Package observe is a broker's HTTP listener: Prometheus metrics, probes and profiles.
//
// It only reads the broker's state, when it is asked, so metrics cost nothing between scrapes. It shares no lock with the broker.
package observe

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	"klamm/daemon/internal/config"
)

const (
	httpTimeout = 10 * time.Second
	scrapesMax  = 4
)

// Server answers from before the logs are recovered, so that a slow start is not taken for a dead broker.
// A nil Server, which is that of a broker with no HTTP listener, does nothing.
type Server struct {
	Address string

	registry *prometheus.Registry
	http     *http.Server
	serving  sync.WaitGroup
	broker   atomic.Pointer[Broker] // nil while starting and stopping
}

// Start listens where klamm.http.address says, or returns nil if that is unset.
func Start(ctx context.Context, settings *config.Broker, log *slog.Logger) (*Server, error) {
	if settings.HTTPAddress == "" {
		return nil, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", settings.HTTPAddress)
	if err != nil {
		return nil, fmt.Errorf("cannot listen for HTTP; free the port or change klamm.http.address: %w", err)
	}
	s := &Server{Address: listener.Addr().String(), registry: prometheus.NewRegistry()}
	s.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), stateCollector{&s.broker})
	complaints := slog.NewLogLogger(log.Handler(), slog.LevelWarn)

	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(s.registry, promhttp.HandlerOpts{
		ErrorLog: complaints, ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: scrapesMax,
	}))
	routes.HandleFunc("GET /healthz", probe(func() error { return nil }))
	routes.HandleFunc("GET /readyz", probe(s.ready))
	if settings.HTTPProfiles {
		routes.HandleFunc("GET /debug/pprof/", pprof.Index)
		routes.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		routes.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	}
	s.http = &http.Server{Handler: routes, ReadTimeout: httpTimeout, WriteTimeout: httpTimeout, IdleTimeout: 2 * time.Minute, ErrorLog: complaints}
	s.serving.Go(func() {
		if err := s.http.Serve(netutil.LimitListener(listener, settings.Descriptors.HTTPConnections)); !errors.Is(err, http.ErrServerClosed) {
			log.Error("the HTTP listener has failed", "error", err)
		}
	})
	log.Info("serving metrics and probes", "address", s.Address)
	return s, nil
}

// Watch starts reporting on a broker that serves, or with nil stops.
func (s *Server) Watch(broker *Broker) {
	if s != nil {
		s.broker.Store(broker)
	}
}

// Close stops listening.
func (s *Server) Close() error {
	if s == nil {
		return nil
	}
	defer s.serving.Wait()
	return s.http.Close()
}

func probe(check func() error) http.HandlerFunc {
	return func(response http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(response, err.Error(), http.StatusServiceUnavailable)
		} else {
			fmt.Fprintln(response, "ok")
		}
	}
}

func (s *Server) ready() error {
	broker := s.broker.Load()
	if broker == nil {
		return errors.New("starting or stopping")
	}
	// A session outlasts an outage of ZooKeeper, which therefore does not take every broker out of a load balancer.
	if _, listed := broker.Replicas.View.Cluster().Broker(broker.Replicas.Self); !listed || !broker.Registered() {
		return errors.New("not registered with the cluster")
	}
	// What was on a failed disk cannot return before a restart. Waiting for it would keep clients from the disks that work.
	store := broker.Replicas.Store
	if err := store.CheckAnyOnline(); err != nil {
		return fmt.Errorf("no log directory is usable: %w", err)
	}
	if refused := slices.DeleteFunc(broker.Replicas.RefusedLeaderships(), store.InFailedDir); len(refused) > 0 {
		return fmt.Errorf("cannot serve %d partitions that it leads, such as %v; klamm health says why", len(refused), refused[0])
	}
	if lagging := slices.DeleteFunc(broker.Replicas.Lagging(), store.InFailedDir); len(lagging) > 0 {
		return fmt.Errorf("catching up on %d partitions, such as %v", len(lagging), lagging[0])
	}
	return nil
}
