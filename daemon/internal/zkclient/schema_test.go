package zkclient_test

import (
	"errors"
	"testing"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// A broker must know its own ephemeral znodes from another's when it never heard that they were created.
func TestABrokerRegistersAndIsElectedDespiteALostAnswer(t *testing.T) {
	for _, marker := range []string{"endpoints", "brokerid"} {
		for _, deliver := range []bool{true, false} {
			ctx := t.Context()
			session, err := zkstore.Connect(ctx, zkclient.Options{Connect: zkclient.LoseAnswer(t, marker, deliver)})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(session.Close)
			layoutErr := session.EnsureLayout(ctx)
			epoch, registerErr := session.Register(ctx, meta.Broker{ID: 4, Endpoints: []meta.Endpoint{{Listener: "PLAINTEXT", Host: "h", Port: 1}}})
			fence, claimErr := session.ClaimController(ctx, 4)
			writeErr := session.CommitFenced(ctx, fence, []zkclient.Op{zkclient.Create("/written", nil)})
			if err := errors.Join(layoutErr, registerErr, claimErr, writeErr); err != nil || epoch <= 0 || fence.Epoch != 1 {
				t.Errorf("losing %q, delivered %v: broker epoch %d, controller epoch %d, %v", marker, deliver, epoch, fence.Epoch, err)
			}
		}
	}
}
