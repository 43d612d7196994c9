package zkstore

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/config"
	"klamm/daemon/internal/events"
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
)

// auditedBytesMax bounds the values before a change, and those after it, so that they always fit in its commit.
const auditedBytesMax = 32 << 10

// Audit returns the writes that record who made some changes. They go in the same commit as the changes, so the
// history has every change that was made and no other. There are none for what a broker does by itself.
func (s *Session) Audit(ctx context.Context, changes ...events.Event) []zkclient.Op {
	actor := events.ActorIn(ctx)
	if actor == nil || !s.audits.Load() {
		return nil
	}
	return meta.Map(events.Encode(meta.Map(changes, func(e events.Event) events.Event {
		e.Actor, e.Before, e.After = actor, firstValues(e.Before), firstValues(e.After)
		return e
	})), Note)
}

func firstValues(values map[string]string) map[string]string {
	kept, sizeBytes := map[string]string{}, 0
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if sizeBytes += len(events.Clip(key)) + len(events.Clip(values[key])); sizeBytes > auditedBytesMax {
			kept["…"] = fmt.Sprint(len(values)-len(kept), " more")
			break
		}
		kept[key] = values[key]
	}
	return kept
}

// overridesChanged describes a change to an entity. A user's znode holds both quotas and credentials, but no request changes both.
func overridesChanged(entity Entity, before, after map[string]string) events.Event {
	var e events.Event
	e.Changed(before, after)
	isSecret := func(name, _ string) bool { return config.IsSecret(name) }
	kind, name, _ := strings.Cut(string(entity), "/")
	switch id, notAnID := strconv.ParseInt(name, 10, 32); {
	case entity == TopicEntity(name):
		e.Kind, e.Topic, e.Summary = events.Config, name, "changed the settings of topic "+name
	case entity == DefaultBrokerEntity:
		e.Kind, e.Summary = events.Config, "changed the default settings of brokers"
	case notAnID == nil && entity == BrokerEntity(meta.BrokerID(id)):
		e.Kind, e.Brokers, e.Summary = events.Config, []meta.BrokerID{meta.BrokerID(id)}, "changed the settings of broker "+name
	default:
		if unescaped, err := url.PathUnescape(name); err == nil {
			name = unescaped
		}
		e.Kind, e.Summary = events.Quota, "changed the quotas of "+kind+"/"+name
		if slices.ContainsFunc(meta.SCRAMMechanisms, func(m meta.SCRAMMechanism) bool { return e.Before[m.Name]+e.After[m.Name] != "" }) {
			e.Kind, e.Summary = events.User, "changed the credentials of user "+name
		}
		isSecret = func(_, value string) bool {
			_, notARate := strconv.ParseFloat(value, 64)
			return notARate != nil
		}
	}
	for _, values := range []map[string]string{e.Before, e.After} {
		for name, value := range values {
			if isSecret(name, value) {
				values[name] = events.Hidden
			}
		}
	}
	return e
}

func aclsChanged(pattern auth.Pattern, before, after []auth.Entry) events.Event {
	spell := func(entries []auth.Entry) map[string]string {
		values := map[string]string{}
		for _, entry := range entries {
			key := fmt.Sprintf("%s %v from %s", entry.Principal, entry.Operation, entry.Host)
			values[key] = strings.TrimSpace(values[key] + " " + entry.Permission.String())
		}
		return values
	}
	e := events.Event{Kind: events.ACL, Summary: "changed the ACLs of " + strings.ToLower(pattern.Kind.String()+" "+pattern.Type.String()) + " " + pattern.Name}
	if pattern.IsOneTopic() {
		e.Topic = pattern.Name
	}
	e.Changed(spell(before), spell(after))
	return e
}

// JobValues is what an operator chooses about a job.
func JobValues(spec job.Spec) map[string]string {
	values := map[string]string{}
	withdrawn := len(slices.DeleteFunc(slices.Clone(spec.Withdrawn), func(mark job.MoveState) bool { return mark != job.Cancelled }))
	for name, value := range map[string]any{
		"throttle": spec.BytesPerSecond, "log_dir_throttle": spec.LogDirBytesPerSecond, "max_moves_per_broker": spec.MovesPerBrokerMax,
		"elect": spec.Elect, "preserve_throttles": spec.PreserveThrottles, "paused": spec.Paused, "cancelled_moves": withdrawn, "rollback_of": spec.RollbackOf,
	} {
		if text := fmt.Sprint(value); text != "0" && text != "false" {
			values[name] = text
		}
	}
	return values
}

func jobStored(id job.ID, spec job.Spec, plan job.Plan) events.Event {
	e := events.Event{Kind: events.Job, Summary: "started job " + id.String(), After: JobValues(spec)}
	e.After["moves"] = strconv.Itoa(len(plan))
	e.Changes = ListedMoves(plan)
	return e
}

// ListedMoves is the Changes of a job's first event. The moves are recorded as they start, but a short plan is named
// there too, so that a search for its topics finds its author.
func ListedMoves(plan job.Plan) []events.Change {
	const listedMax = 1000
	if len(plan) > listedMax {
		return nil
	}
	return events.Asked(meta.Map(plan, func(move job.Move) meta.PartitionID { return move.Partition }))
}

func jobChanged(id job.ID, before, after job.Spec) events.Event {
	e := events.Event{Kind: events.Job, Summary: "changed job " + id.String()}
	e.Changed(JobValues(before), JobValues(after))
	return e
}
