package client

import (
	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
)

// PreviewSetting is the value that brokers would describe after a setting of the entity was given
// value, or nil if it is secret. If it means the same as current, which may be nil, it is current.
func (e Entity) PreviewSetting(name, value string, current *string) *string {
	switch {
	case e.Type == Users && ConfigChange{Delete: []string{name}}.hasCredentials():
		return nil
	case e.Type == Brokers && config.IsSecret(name):
		return nil
	case current != nil && sameSetting(name, value, *current):
		return current
	}
	return new(config.Normalise(name, value))
}

// CanMeetMinISR reports whether the partition would take writes with acks=all if all of its replicas were in sync.
func (p Placement) CanMeetMinISR(minISR int) bool {
	return !rules.UnderMinISR(minISR, meta.BrokerIDs(p.Replicas))
}
