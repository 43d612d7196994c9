// Package api answers Kafka's requests. Each has a file, and a row in table.go that drives dispatch, authorization and
// ApiVersions.
//
// It decodes, checks permissions, calls the package that owns the state, and encodes. It starts no background work; the
// controller's requests go to package roles. No request reaches its handler before its ACL check, which each row must
// name.
//
// It owns only the fetch sessions (KIP-227) and the creation of internal topics. Each has one lock, and the two are
// never held together.
package api

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/backup"
	"klamm/daemon/internal/config"
	"klamm/daemon/internal/controller"
	"klamm/daemon/internal/group"
	"klamm/daemon/internal/history"
	"klamm/daemon/internal/load"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/quota"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/roles"
	"klamm/daemon/internal/storage"
	"klamm/daemon/internal/txn"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkstore"
)

// Options is the parts of a broker that requests act on.
type Options struct {
	Self         meta.BrokerID
	ClusterID    string
	Version      string // Klamm's
	Settings     *config.Live
	View         *meta.MetadataCache
	Store        *storage.Store
	Replicas     *replica.Manager
	Roles        *roles.Applier
	Controller   *controller.Controller
	Groups       *group.Coordinator
	Transactions *txn.Coordinator
	Quotas       *quota.Manager
	Load         *load.Meter
	History      *history.Recorder
	Journal      *history.Keeper
	Backup       *backup.Keeper
	Peers        *wire.Peers
	Authorizer   *auth.Authorizer        // nil lets everyone do everything
	Session      func() *zkstore.Session // the latest, which may have expired
	Log          *slog.Logger
	LogLevel     *config.LogLevel
	TryListeners func(context.Context, []meta.Endpoint) error
}

// Handler is a broker's wire.Handler.
type Handler struct {
	Options

	routes        map[kmsg.Key]endpoint
	fetchSessions *fetchSessions

	internalTopics   internalTopics
	controllerClient atomic.Pointer[auth.Client] // who last sent this broker the metadata
	denials          *rate.Limiter               // of what is logged about them
}

// NewHandler returns a Handler with every route of the table.
func NewHandler(options Options) *Handler {
	h := &Handler{
		Options:       options,
		denials:       rate.NewLimiter(10, 100),
		routes:        map[kmsg.Key]endpoint{},
		fetchSessions: newFetchSessions(options.Replicas),
	}
	for _, route := range table() {
		h.routes[route.key] = route
	}
	return h
}

// Admit implements wire.Handler.
func (h *Handler) Admit(key kmsg.Key, version int16) (wire.Admission, error) {
	route, known := h.routes[key]
	if !known {
		return wire.Admission{}, fmt.Errorf("request %s (key %d) is not supported", key.Name(), key)
	}
	admission := wire.Admission{FrameBytesMax: route.frameBytesMax, Replication: route.replication}
	if version >= route.oldest && version <= route.newest {
		return admission, nil
	}
	if key == kmsg.ApiVersions && version > 0 {
		admission.Opaque = true // a newer client, to be told which version to ask with
		return admission, nil
	}
	return admission, fmt.Errorf("%s v%d is not supported, only v%d to v%d", key.Name(), version, route.oldest, route.newest)
}

// Handle implements wire.Handler.
func (h *Handler) Handle(ctx context.Context, caller *wire.Caller, request kmsg.Request) (wire.Reply, error) {
	h.countRequest(caller, request)
	if h.Quotas.Identify(&caller.Quota, caller.Principal, caller.ClientID) && !isExempt(request) {
		return h.throttled(ctx, caller, request)
	}
	return h.dispatch(ctx, caller, request)
}

func (h *Handler) dispatch(ctx context.Context, caller *wire.Caller, request kmsg.Request) (wire.Reply, error) {
	route := h.routes[kmsg.Key(request.Key())]
	return h.guarded(ctx, caller, request, route.permission, route.handle)
}

func millis(count int32) time.Duration { return time.Duration(count) * time.Millisecond }
