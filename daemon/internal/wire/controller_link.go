package wire

import (
	"context"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
)

// ControllerLink sends requests to whichever broker is the controller. One goroutine uses it at a time.
type ControllerLink struct {
	peers  *Peers
	view   *meta.MetadataCache
	client *Client
}

// ControllerLink returns a link that finds the controller in view.
func (p *Peers) ControllerLink(view *meta.MetadataCache) *ControllerLink {
	return &ControllerLink{peers: p.ControlPlane(), view: view}
}

// RequestUpTo waits until there is a controller and makes one attempt. It gives
// up as soon as another broker takes over, rather than wait for a hung one.
func (l *ControllerLink) RequestUpTo(ctx context.Context, request kmsg.Request, versionMax int16) (kmsg.Response, error) {
	var controller meta.Broker
	if _, found := l.view.Await(ctx, func(cluster *meta.Cluster) (live bool) {
		controller, live = cluster.Broker(cluster.Controller)
		return live
	}); !found {
		return nil, fmt.Errorf("no controller is known: %w", ctx.Err())
	}
	if l.client == nil || !l.client.broker.SameAddresses(controller) {
		l.Close()
		l.client = l.peers.Client(controller)
	}

	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watcher.Go(func() {
		l.view.Await(ctx, func(cluster *meta.Cluster) bool { return cluster.Controller != controller.ID })
		cancel()
	})
	return l.client.RequestUpTo(ctx, request, versionMax)
}

// Close hangs up.
func (l *ControllerLink) Close() {
	if l.client != nil {
		l.client.Close()
	}
}
