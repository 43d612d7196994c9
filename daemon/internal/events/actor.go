package events

import "context"

// Actor is who asked for a change.
type Actor struct {
	Principal string `json:"principal"`
	Address   string `json:"address,omitempty"`
	ClientID  string `json:"client_id,omitempty"`
	// Unproven marks a change made through ZooKeeper, where these are only what the command says of itself.
	Unproven bool `json:"unproven,omitempty"`
}

type actorKey struct{}

// WithActor says on whose behalf the work under ctx is done. It takes a function so that a connection can set it once,
// and requests that change nothing pay nothing.
func WithActor(ctx context.Context, actor func() Actor) context.Context {
	return context.WithValue(ctx, actorKey{}, actor)
}

// WithoutActor is for a request that is one broker's part in the cluster's own work.
func WithoutActor(ctx context.Context) context.Context {
	return context.WithValue(ctx, actorKey{}, nil)
}

// ActorIn returns nil for work that a broker does by itself.
func ActorIn(ctx context.Context) *Actor {
	describe, known := ctx.Value(actorKey{}).(func() Actor)
	if !known {
		return nil
	}
	actor := describe()
	actor.Principal, actor.ClientID = Clip(actor.Principal), Clip(actor.ClientID)
	return &actor
}
