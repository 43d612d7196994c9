package observe

import "klamm/daemon/internal/load"

// loadFamilies has the name and the labels under which each measure is exported.
var loadFamilies = map[load.Measure]struct{ unit, direction string }{
	load.BytesIn: {"bytes", "in"}, load.BytesOut: {"bytes", "out"}, load.CopyBytesIn: {"bytes", "copy_in"}, load.CopyBytesOut: {"bytes", "copy_out"},
	load.RecordsIn: {"records", "in"}, load.RecordsOut: {"records", "out"}, load.Requests: {"requests", ""},
}

// reportLoad leaves out partitions and client ids, of which there can be too many for Prometheus.
func (b *Broker) reportLoad(r report) {
	topics := map[string]load.Rates{}
	for id, rates := range b.Load.Partitions() {
		rates.Add(topics[id.Topic], 1)
		topics[id.Topic] = rates
	}
	for label, byName := range map[string]map[string]load.Rates{"topic": topics, "principal": b.Load.Principals()} {
		for measure, f := range loadFamilies {
			name, help := label+"_"+f.unit+"_per_second", "Smoothed rate of "+f.unit+" on this broker, by "+label+"."
			plain, directed := gauge(name, help, label), gauge(name, help, label, "direction")
			for owner, rates := range byName {
				if f.direction == "" {
					r.addFraction(plain, rates[measure], owner)
				} else {
					r.addFraction(directed, rates[measure], owner, f.direction)
				}
			}
		}
	}
}

func (b *Broker) reportConnections(r report) {
	for listener, counts := range b.Server.Connections() {
		r.add(gauge("connections", "Connections that are open.", "listener"), counts.Open, listener)
		total := counter("connections_total", "Connections that were accepted, or refused at a limit.", "listener", "outcome")
		r.add(total, counts.Accepted, listener, "accepted")
		r.add(total, counts.Refused, listener, "refused")
	}
}
