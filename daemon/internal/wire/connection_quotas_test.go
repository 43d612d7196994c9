package wire

import (
	"log/slog"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/config"
)

func TestTheLeastUsedConnectionMakesRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := config.Defaults()
		settings.Descriptors.Connections = 5
		server := NewServer(handlerFunc(echo), config.NewLive(settings), slog.New(slog.DiscardHandler))
		var closed []string
		arrive := func(name, clientID string, request kmsg.Request) *accepted {
			time.Sleep(time.Minute)
			arrival := &accepted{at: time.Now(), close: func() { closed = append(closed, name) }}
			if surplus := must(server.enter(t.Context(), arrival)); surplus != nil {
				surplus.close()
				server.quotas.leave(surplus)
			}
			if request != nil {
				arrival.noteRequest()
				arrival.noteSender(clientID, request)
			}
			return arrival
		}
		follower := kmsg.NewPtrFetchRequest()
		follower.ReplicaID = 0
		arrive("Kafka's follower", "", follower)
		arrive("broker", "klamm-broker-1", kmsg.NewPtrApiVersionsRequest())
		busy := arrive("busy", "", kmsg.NewPtrFetchRequest())
		arrive("idle", "", kmsg.NewPtrMetadataRequest())
		arrive("silent", "", nil)
		busy.noteRequest()
		for range 4 {
			arrive("controller", "", kmsg.NewPtrUpdateMetadataRequest())
		}
		if want := []string{"silent", "idle", "busy", "Kafka's follower"}; !slices.Equal(closed, want) {
			t.Errorf("closed %q, want %q", closed, want)
		}
		if len(server.quotas.accepted) != 5 || server.quotas.byAddress[addressOf(new(net.TCPConn))] != 5 {
			t.Errorf("%d connections are counted, by address %v", len(server.quotas.accepted), server.quotas.byAddress)
		}
	})
}
