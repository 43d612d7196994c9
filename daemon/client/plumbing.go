package client

import (
	"context"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/route"
)

// What follows was exported for packages admin and reassign. It stays, since it is promised.

// Poll calls done, at once and then less and less often, until it reports true or fails.
// If the context's deadline passes first, the error is ErrPending.
//
// Deprecated: This is plumbing of packages admin and reassign. It keeps working, but new programs should not need it.
func Poll(ctx context.Context, done func() (bool, error)) error { return route.Poll(ctx, done) }

// Refusal turns a response's error code and message into an error, which is nil for code 0.
// It reads as the message and matches the code's kerr value; a timeout also matches ErrPending.
//
// Deprecated: This is plumbing of packages admin and reassign. It keeps working, but new programs should not need it.
func Refusal(code int16, message *string) error { return route.Refusal(code, message) }

// TimeoutMillis is a value for a request's timeout field that lets the broker's answer
// arrive before the context's deadline.
//
// Deprecated: This is plumbing of packages admin and reassign. It keeps working, but new programs should not need it.
func TimeoutMillis(ctx context.Context) int32 {
	deadline, bounded := ctx.Deadline()
	if !bounded {
		return 30_000
	}
	return int32(min(max(time.Until(deadline).Milliseconds()*3/4, 1), math.MaxInt32))
}

// CheckACL says why a cluster would refuse to store an ACL.
//
// Deprecated: This is plumbing of packages admin and reassign. It keeps working, but new programs should not need it.
func CheckACL(acl kmsg.CreateACLsRequestCreation) error {
	if err := (auth.Pattern{Type: acl.ResourceType, Name: acl.ResourceName, Kind: acl.ResourcePatternType}).Check(); err != nil {
		return err
	}
	return auth.Entry{Principal: auth.Principal(acl.Principal), Host: acl.Host, Operation: acl.Operation, Permission: acl.PermissionType}.Check()
}

// NextMoves picks the waiting moves that may start now, by the rule that Klamm's controller
// applies to a job. The layout must hold the topics of the running moves too.
//
// Deprecated: This is plumbing of packages admin and reassign. It keeps working, but new programs should not need it.
func NextMoves(layout *Layout, running map[Partition]Move, waiting []JobMove, movesPerBrokerMax int) []JobMove {
	leader := func(p Partition) meta.BrokerID {
		placement, err := layout.Placement(p)
		if err != nil {
			return meta.NoBroker
		}
		return meta.BrokerID(placement.Leader)
	}
	involved := func(p Partition) []meta.BrokerID {
		return job.Involved(meta.BrokerIDs(running[p].Origin()), meta.BrokerIDs(running[p].Target()), leader(p))
	}
	open := func(id meta.BrokerID) bool { return layout.Live(int32(id)) && layout.State(int32(id)) == Active }
	load := job.Load{}
	for p := range running {
		load.Add(involved(p), 1)
	}
	var next []JobMove
	for _, move := range waiting {
		from, to, busy := meta.BrokerIDs(move.From), meta.BrokerIDs(move.To), involved(move.Partition)
		load.Add(busy, -1) // a move that is replaced gives up its place
		if load.Admits(from, to, leader(move.Partition), movesPerBrokerMax, open) {
			next, busy = append(next, move), job.Involved(from, to, leader(move.Partition))
		}
		load.Add(busy, 1)
	}
	return next
}
