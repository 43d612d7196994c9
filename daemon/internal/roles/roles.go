// Package roles applies what the controller decides for this broker: LeaderAndIsr, StopReplica and UpdateMetadata.
// It also tells the controller when a disk changes, and deletes the replicas that are recorded as garbage.
//
// The controller's requests are applied one at a time, and only if they come from the latest controller
// and are meant for this broker's latest registration (KIP-380). Applier.mu comes before every lock in package replica.
package roles

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/fetcher"
	"klamm/daemon/internal/group"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/storage"
	"klamm/daemon/internal/txn"
	"klamm/daemon/internal/zkstore"
)

// Options is the parts of a broker that have roles.
type Options struct {
	Self         meta.BrokerID
	Settings     *config.Live
	View         *meta.MetadataCache
	Store        *storage.Store
	Replicas     *replica.Manager
	Fetchers     *fetcher.Pool
	Groups       *group.Coordinator
	Transactions *txn.Coordinator
	Session      func() *zkstore.Session // the latest, which may have expired
	Log          *slog.Logger
}

// Applier is a broker's side of its dealings with the controller.
type Applier struct {
	Options

	mu              sync.Mutex // one of the controller's requests at a time
	controllerEpoch meta.ControllerEpoch
	klammEpoch      meta.ControllerEpoch // that of the last controller that is known to be Klamm's

	// collecting spans a recorded deletion, from reading the topic's znode to deleting its logs, so that
	// it never deletes those that Undelete has brought back in between.
	collecting sync.Mutex

	toldAll    atomic.Bool                     // a full LeaderAndIsr has been applied
	toldIn     atomic.Pointer[zkstore.Session] // in which the last LeaderAndIsr came
	caughtUp   bool                            // FollowDeletions has seen every record from before toldAll
	unassigned chan struct{}                   // has a signal after the controller has taken partitions away
}

// New returns an Applier that has heard from no controller yet.
func New(options Options) *Applier {
	return &Applier{Options: options, unassigned: make(chan struct{}, 1)}
}

// header is what each of the controller's requests says of its sender and its addressee.
type header struct {
	controller      int32
	controllerEpoch int32
	brokerEpoch     int64
	fromKRaft       bool
}

// fenced applies a request, unless it is from a deposed controller or for an earlier registration of this broker.
func (a *Applier) fenced(h header, apply func()) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	var err error
	switch addressee := meta.BrokerEpoch(h.brokerEpoch); {
	case h.fromKRaft:
		err = meta.Refuse(kerr.InvalidRequest, "it comes from a KRaft controller, and this broker takes no part in a migration")
	case addressee != meta.NoBrokerEpoch && addressee < a.Replicas.BrokerEpoch():
		err = meta.Refuse(kerr.StaleBrokerEpoch, "it is for broker epoch %d, and this is %d", addressee, a.Replicas.BrokerEpoch())
	case meta.ControllerEpoch(h.controllerEpoch) < a.controllerEpoch:
		err = meta.Refuse(kerr.StaleControllerEpoch, "it is from controller epoch %d, and this is %d", h.controllerEpoch, a.controllerEpoch)
	}
	if err != nil {
		a.Log.Info("ignoring a controller's request", "controller", h.controller, "because", err)
		return err
	}
	a.controllerEpoch = meta.ControllerEpoch(h.controllerEpoch)
	apply()
	return nil
}

// AreCurrent is false while this broker may have been replaced as a leader without hearing of it: while ZooKeeper is
// out of reach, and in a new session until the controller has sent the roles again.
func (a *Applier) AreCurrent() bool {
	session := a.Session()
	return a.toldIn.Load() == session && session.Outage() == nil
}

// rolesChanged tells the parts whose work depends on which partitions this broker leads and follows.
func (a *Applier) rolesChanged(outcomes []replica.Outcome) {
	a.Fetchers.Update(outcomes)
	a.Groups.Update(outcomes)
	a.Transactions.Update(outcomes)
}

// withTimeout bounds a wait for ZooKeeper.
func (a *Applier) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, a.Settings.Broker().RequestTimeout)
}

// keepsDeleted reports whether what is deleted now could return. Only Klamm's controller can bring a topic back. It needs mu.
func (a *Applier) keepsDeleted() bool {
	return a.klammEpoch == a.controllerEpoch && a.Settings.Broker().DeletedTopicRetention() > 0
}
