package preflight

import (
	"context"
	"slices"

	"klamm/daemon/internal/auth"
)

// checkSecurity loads the certificates and logins again, now with what ZooKeeper overrides.
func (t *takeover) checkSecurity(ctx context.Context) error {
	security, err := auth.Load(t.settings, t.log)
	for _, fault := range lines(err) {
		if !slices.ContainsFunc(t.Findings, func(f Finding) bool { return f.Message == fault }) {
			t.blocker("stored-setting", fault, "correct what ZooKeeper overrides; the daemon would stop with this message")
		}
	}
	if err != nil {
		return nil
	}
	t.security = security
	for _, odd := range security.Oddities() {
		t.change("certificate", odd.Message, odd.Remedy)
	}
	for _, fault := range lines(security.FetchKeySets(ctx)) {
		t.blocker("oauth", fault, "correct the URL, or name the provider's authority with ssl.truststore.location in the login module")
	}
	return ctx.Err()
}
