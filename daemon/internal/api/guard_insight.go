package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/events"
	"klamm/daemon/internal/wire"
)

// screened is the permission of a request whose handler asks about each thing that it would show.
func screened(access, kmsg.Request) authorization { return authorization{} }

// describeClusterForLoad lets brokers through, since the controller balances by load.
func describeClusterForLoad(a access, request *wire.DocumentRequest) authorization {
	return refuseIf(request, a.needForDisks(opDescribe))
}

// topicScreenFor says which topics the caller may describe.
func (h *Handler) topicScreenFor(caller *wire.Caller) func(topic string) bool {
	if h.Authorizer == nil {
		return func(string) bool { return true }
	}
	a, known := h.accessOf(caller), map[string]bool{}
	if a.mayOnCluster(opClusterAction) { // It is told of every topic as a broker.
		return func(string) bool { return true }
	}
	return func(topic string) bool {
		may, asked := known[topic]
		if !asked {
			may = a.may(opDescribe, aTopic, topic)
			known[topic] = may
		}
		return may
	}
}

// eventScreenFor shows an event to those who could have seen the same by describing the cluster before and after it.
func (h *Handler) eventScreenFor(caller *wire.Caller) func(*events.Event) bool {
	if h.Authorizer == nil {
		return func(*events.Event) bool { return true }
	}
	a, mayDescribe := h.accessOf(caller), h.topicScreenFor(caller)
	return func(e *events.Event) bool {
		e.KeepTopics(mayDescribe)
		switch e.Kind {
		case events.Topic:
			if !a.may(opDescribeConfigs, aTopic, e.Topic) {
				e.Before, e.After = nil, nil
			}
			return mayDescribe(e.Topic)
		case events.Config:
			return e.Topic == "" && a.mayOnCluster(opDescribeConfigs) || e.Topic != "" && a.may(opDescribeConfigs, aTopic, e.Topic)
		case events.Quota:
			return a.mayOnCluster(opDescribeConfigs)
		case events.Records:
			return mayDescribe(e.Topic)
		case events.Offsets:
			return a.may(opDescribe, aGroup, e.Group) && (e.Topic == "" || mayDescribe(e.Topic))
		case events.Leader, events.ISR, events.Move:
			return len(e.Changes) > 0
		case events.Broker, events.Controller: // Metadata shows as much to everyone.
			return true
		default:
			return a.mayOnCluster(opDescribe)
		}
	}
}
