// Package preflight finds out, beside a running Kafka broker, what would stop Klamm from taking its place and what
// would behave differently afterwards.
//
// Invariants:
//   - It changes no file and no znode, and takes no lock on a log directory.
//   - What it could not look at is a finding, so a report without findings has checked everything.
//   - It has no rules of its own for what a broker accepts. It calls those of config, auth and logformat.
//
// It takes no locks.
package preflight

import (
	"context"
	"log/slog"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/config"
	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkstore"
)

// takeover is one broker's, and what has been learnt of it so far.
type takeover struct {
	Report
	settings *config.Live
	log      *slog.Logger

	identity logformat.Identity
	// folders has the log directory of each partition that the disks hold. It is nil unless all could be listed.
	folders map[meta.PartitionID]string

	session  *zkstore.Session
	security *auth.Broker
}

// Run takes a broker's settings as far as they are sound, and the faults for which the daemon would refuse them.
// It returns an error only if ctx ends.
func Run(ctx context.Context, file *config.Broker, faults []error) (Report, error) {
	t := &takeover{settings: config.NewLive(file), log: slog.New(slog.DiscardHandler)}
	t.checkFile(faults)
	t.checkDisks()
	t.checkProcess()
	t.checkHTTPAddress(ctx)
	if t.connect(ctx) {
		defer t.session.Close()
		t.checkCluster(ctx)
	}
	t.checkIgnored()
	t.note("Not checked: the records themselves, which `klamm inspect verify` reads, and whether any client is older than Kafka 0.11.")
	return t.Report, ctx.Err()
}

func (t *takeover) checkCluster(ctx context.Context) {
	// The stored settings come first, since they may change the addresses, the certificates and every topic's defaults.
	for _, step := range []struct {
		what  string
		check func(context.Context) error
	}{
		{"the broker settings in ZooKeeper", t.checkStoredSettings},
		{"the certificates and logins", t.checkSecurity},
		{"the right to write to ZooKeeper", t.checkWriteAccess},
		{"the ACLs", t.checkACLs},
		{"the use of what Klamm lacks", t.checkUnsupported},
		{"the brokers", t.checkBrokers},
		{"the topics", t.checkTopics},
	} {
		if err := step.check(ctx); err != nil {
			t.unchecked(step.what, err, "mend that, and run preflight again")
		}
	}
}
