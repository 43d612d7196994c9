package zkroute

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/route"
	"klamm/daemon/internal/sandboxzk"
	"klamm/daemon/internal/vfs"
)

func TestExpiryIsRiddenOutAndAnOutageReported(t *testing.T) {
	must := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx := t.Context()
	server, err := sandboxzk.Start(sandboxzk.Options{FS: vfs.NewMemory(), Dir: "/zk", Address: "127.0.0.1:0"})
	must(nil, err)
	settings, err := route.ReadSettings(nil, 0, true)
	must(nil, err)
	must(Prepare(ctx, server.Address(), settings))
	r, err := Connect(ctx, server.Address(), route.NewConnections(settings))
	must(nil, err)
	defer r.Close()

	server.ExpireSession(r.session.ID())
	<-r.session.Expired()
	must(r.Request(ctx, kmsg.NewPtrMetadataRequest()))

	r.connections.ConnectTimeout = 100 * time.Millisecond
	must(nil, server.Close())
	if _, err := r.Request(ctx, kmsg.NewPtrMetadataRequest()); !errors.Is(err, route.ErrUnreachable) || !strings.Contains(err.Error(), server.Address()) {
		t.Errorf("with ZooKeeper down it gave %v", err)
	}
}
