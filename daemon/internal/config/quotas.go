package config

import (
	"errors"
	"math"
	"strings"
	"time"
)

// Quotas is the settings that go with the quotas stored in ZooKeeper.
type Quotas struct {
	Window, MutationWindow QuotaWindow
	ConnectionRateMax      int // new connections a second

	// Bytes a second for each client id that has no stored quota, or Unthrottled.
	ProducerDefault, ConsumerDefault int64

	listeners map[string]ListenerLimits
}

// QuotaWindow is the time over which a rate is measured.
type QuotaWindow struct {
	Samples    int
	SampleTime time.Duration
}

// Length is that of all the samples.
func (w QuotaWindow) Length() time.Duration {
	samples := min(int64(w.Samples), int64(Forever/w.SampleTime))
	return time.Duration(samples) * w.SampleTime
}

// ListenerLimits hold for one listener, as well as those of the broker.
type ListenerLimits struct{ ConnectionsMax, ConnectionRateMax int }

const (
	connectionsSetting    = "max.connections"
	connectionRateSetting = "max.connection.creation.rate"

	producerDefaultSetting = "quota.producer.default"
	consumerDefaultSetting = "quota.consumer.default"
)

func quotaSettings(q *Quotas) []setting {
	return []setting{
		{name: "quota.window.num", kind: integer, preset: "11", allowed: atLeast(1), into: &q.Window.Samples,
			doc: "Over how many samples a client's bytes, time and connections are [measured](quotas.md#how-a-client-is-throttled)."},
		{name: "quota.window.size.seconds", kind: integer, preset: "1", allowed: atLeast(1), into: &q.Window.SampleTime,
			doc: "The length of one such sample."},
		{name: "controller.quota.window.num", kind: integer, preset: "11", allowed: atLeast(1), into: &q.MutationWindow.Samples,
			doc: "For how many samples a client may save up its `controller_mutation_rate`."},
		{name: "controller.quota.window.size.seconds", kind: integer, preset: "1", allowed: atLeast(1), into: &q.MutationWindow.SampleTime,
			doc: "The length of one such sample."},
		{name: connectionRateSetting, kind: integer, preset: intMax, allowed: atLeast(0), change: inFileOrLive, into: &q.ConnectionRateMax,
			doc: "The most new connections a second; more have to wait. This and `max.connections` can also be set [for one listener](quotas.md#connections)."},
	}
}

// IsForBrokers is true of a listener that is set apart for them, which Kafka exempts from the broker's limits on connections.
func (b *Broker) IsForBrokers(listener string) bool {
	return len(b.Listeners) > 1 && (listener == b.InterBrokerListener || listener == b.ControlPlaneListener)
}

// LimitsOf returns what is set with a listener's prefix.
func (b *Broker) LimitsOf(listener string) ListenerLimits {
	if limits, known := b.Quotas.listeners[listener]; known {
		return limits
	}
	return ListenerLimits{math.MaxInt32, math.MaxInt32}
}

func isLimitOfListener(name string) bool {
	return strings.HasPrefix(name, listenerFamily) && namesAny(name, []string{connectionsSetting, connectionRateSetting})
}

func isQuota(name string) bool {
	return name == producerDefaultSetting || name == consumerDefaultSetting || isLimitOfListener(name)
}

// The rules for the settings that have no row in the table.
var (
	limitOfListener = setting{kind: integer, preset: intMax, allowed: atLeast(0)}
	defaultQuota    = setting{kind: long, preset: longMax, allowed: atLeast(1)}
)

// resolveQuotas reads the settings that have no row: those with a listener's prefix, and those that only Kafka 2.8 has.
func (b *Broker) resolveQuotas() error {
	var faults []error
	read := func(name string, row setting, into any) {
		row.name, row.into = name, into
		value := row.preset
		if b.heedsQuota(name) {
			value = b.layers.origins(&row)[0].value
		}
		if err := row.check(name, value); err != nil {
			faults, value = append(faults, err), row.preset
		}
		faults = append(faults, row.assign(name, value))
	}
	read(producerDefaultSetting, defaultQuota, &b.Quotas.ProducerDefault)
	read(consumerDefaultSetting, defaultQuota, &b.Quotas.ConsumerDefault)
	b.Quotas.listeners = map[string]ListenerLimits{}
	for _, endpoint := range b.Listeners {
		var limits ListenerLimits
		read(ListenerPrefix(endpoint.Listener)+connectionsSetting, limitOfListener, &limits.ConnectionsMax)
		read(ListenerPrefix(endpoint.Listener)+connectionRateSetting, limitOfListener, &limits.ConnectionRateMax)
		b.Quotas.listeners[endpoint.Listener] = limits
	}
	return errors.Join(faults...)
}

// heedsQuota reports whether resolveQuotas acts on a setting. Kafka 3.0 dropped the default quotas of the file, and ignores them.
func (b *Broker) heedsQuota(name string) bool {
	if name == producerDefaultSetting || name == consumerDefaultSetting {
		return b.InterBrokerProtocol == Kafka28
	}
	for _, endpoint := range b.Listeners {
		if bare, own := strings.CutPrefix(name, ListenerPrefix(endpoint.Listener)); own && (bare == connectionsSetting || bare == connectionRateSetting) {
			return true
		}
	}
	return false
}
