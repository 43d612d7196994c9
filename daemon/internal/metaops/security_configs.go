package metaops

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/config"
	"klamm/daemon/internal/zkstore"
)

// prepareSecurity returns a broker's wanted overrides with their passwords encrypted. Only that broker has the secret
// and can open the stores, so no other takes such a change. Outside a broker it is taken unchecked, as in Kafka.
func (o Ops) prepareSecurity(entity zkstore.Entity, stored, wanted map[string]string) (map[string]string, error) {
	names := config.ChangedSecurity(stored, wanted)
	if entity == zkstore.DefaultBrokerEntity || o.Local != nil && entity != zkstore.BrokerEntity(o.Self) {
		if len(names) > 0 {
			return nil, invalidConfig(fmt.Errorf("%s can be set only for one broker, and through that broker", strings.Join(names, ", ")), false)
		}
		return wanted, nil
	}
	wanted, err := o.Defaults.EncryptPasswords(stored, wanted)
	if err == nil && o.Local != nil && len(names) > 0 {
		_, err = auth.Load(config.NewLive(o.Defaults.WithOverrides(nil, wanted)), slog.New(slog.DiscardHandler))
	}
	return wanted, invalidConfig(err, false)
}

// checkListeners refuses listeners that this broker cannot bind. Kafka stores them, and then does not start again.
func (o Ops) checkListeners(ctx context.Context, stored, wanted map[string]string) error {
	if o.TryListeners == nil || stored["listeners"] == wanted["listeners"] {
		return nil
	}
	return invalidConfig(o.TryListeners(ctx, o.Defaults.WithOverrides(nil, wanted).Listeners), false)
}
