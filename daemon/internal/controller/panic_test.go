package controller

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/controller/decide"
)

func TestAPanicEndsTheTermAndNotTheBroker(t *testing.T) {
	c := newCluster(t)
	term := c.serving(c.start(0)).term.Load()
	if _, err := ask(t.Context(), term, onceCommitted, func(*decide.State) (bool, error) { panic("a bug") }); !errors.Is(err, kerr.NotController) {
		t.Fatalf("the request got %v", err)
	}
	c.untilLogged("a bug")
	c.until("a new term begins", func() bool { return c.epoch() == "2" })
	c.create("a", on(0))
	c.untilLeader("a", 0)
}
