package rules

import "klamm/daemon/internal/meta"

// EffectiveMinISR is how many replicas must be in sync for the high watermark to move. Leaders and the controller
// must agree on it: the controller trusts a replica that left a smaller ISR to hold every committed record (KIP-966).
//
// It is never more than the partition's replicas, or nothing could ever be read. Replicas that a reassignment is
// adding do not count, or raising a topic's replication factor would hide its writes until the copies had caught up.
func EffectiveMinISR(minISR int, assignment meta.Assignment) int {
	return min(minISR, len(assignment.Replicas)-len(assignment.Adding))
}

// UnderMinISR reports whether writes with acks=all are refused. It goes by the setting itself and not by
// EffectiveMinISR, so that no write is acknowledged with fewer copies than the operator asked for.
func UnderMinISR(minISR int, isr []meta.BrokerID) bool { return len(isr) < minISR }
