package controller

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/events"
	"klamm/daemon/internal/meta"
)

// deliveryWaitMax is how long an answer waits for a broker that neither takes its news nor fails.
const deliveryWaitMax = 2 * time.Second

// answerWhen says what an answer waits for.
type answerWhen bool

const (
	onceCommitted answerWhen = false
	onceDelivered answerWhen = true // as far as the brokers can be reached
)

var (
	errNotController = meta.Refuse(kerr.NotController, "This broker is not the controller; refresh the metadata and ask again.")
	errTimedOut      = meta.Refuse(kerr.RequestTimedOut, "The controller did not answer in time; the request may still take effect.")
)

// ask gives run a turn with the state, and returns its result once what it
// decided is committed. The term is nil on a broker that is not the controller.
func ask[T any](ctx context.Context, t *term, when answerWhen, run func(*decide.State) (T, error)) (T, error) {
	var none, result T
	if t == nil {
		return none, errNotController
	}
	var refusal error
	actor := events.ActorIn(ctx)
	request := task{
		run:           func(state *decide.State) { state.OnBehalfOf(actor, func() { result, refusal = run(state) }) },
		awaitDelivery: when == onceDelivered,
		outcome:       make(chan outcome, 1),
	}
	for queue := t.tasks; ; queue = nil {
		select {
		case queue <- request:
		case outcome := <-request.outcome:
			if outcome.err != nil {
				return none, meta.Refuse(kerr.NotController, "The controller could not save the change (%v); ask again.", outcome.err)
			}
			awaitAll(ctx, outcome.deliveries)
			return result, refusal
		case <-t.ended:
			return none, errNotController
		case <-ctx.Done():
			return none, errTimedOut
		}
	}
}

func awaitAll(ctx context.Context, deliveries []<-chan struct{}) {
	if len(deliveries) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, deliveryWaitMax)
	defer cancel()
	for _, delivered := range deliveries {
		select {
		case <-delivered:
		case <-ctx.Done():
		}
	}
}

// withTimeout applies a request's own timeout, if it has one.
func withTimeout(ctx context.Context, millis int32) (context.Context, context.CancelFunc) {
	if millis <= 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, time.Duration(millis)*time.Millisecond)
}
