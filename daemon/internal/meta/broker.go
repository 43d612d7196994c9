package meta

import (
	"net"
	"slices"
	"strconv"
	"strings"
)

// SecurityProtocol is how a listener protects its connections. The values are those on the wire.
type SecurityProtocol int16

// Kafka's security protocols.
const (
	Plaintext SecurityProtocol = iota
	SSL
	SASLPlaintext
	SASLSSL
)

var protocolNames = [...]string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}

// ParseSecurityProtocol reads the form that String writes.
func ParseSecurityProtocol(name string) (SecurityProtocol, bool) {
	for protocol, known := range protocolNames {
		if name == known {
			return SecurityProtocol(protocol), true
		}
	}
	return 0, false
}

func (p SecurityProtocol) String() string {
	if p < 0 || int(p) >= len(protocolNames) {
		return "protocol " + strconv.Itoa(int(p))
	}
	return protocolNames[p]
}

// Endpoint is where one of a broker's listeners is bound or reached.
type Endpoint struct {
	Listener string // upper case
	Host     string
	Port     int32
	Protocol SecurityProtocol
}

// Address is the endpoint as net.Dial takes it.
func (e Endpoint) Address() string { return net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port))) }

// String is the endpoint as settings and znodes spell it.
func (e Endpoint) String() string { return e.Listener + "://" + e.Address() }

// Broker is one registration of a live broker.
type Broker struct {
	ID        BrokerID
	Epoch     BrokerEpoch // known to whoever read the znode; NoBrokerEpoch in a Cluster
	Rack      string      // empty if none
	Endpoints []Endpoint
	// Incarnation changes whenever the broker may have lost records. Only the controller knows it, and a Kafka broker has none.
	Incarnation string
}

// Endpoint finds the broker's address on the named listener.
func (b Broker) Endpoint(listener string) (Endpoint, bool) {
	for _, endpoint := range b.Endpoints {
		if endpoint.Listener == listener {
			return endpoint, true
		}
	}
	return Endpoint{}, false
}

// SameAddresses reports whether other is this broker and is reached in the same way.
func (b Broker) SameAddresses(other Broker) bool {
	return b.ID == other.ID && slices.Equal(b.Endpoints, other.Endpoints)
}

// Keep returns the ids that pass, in order. It allocates only if some do not.
func Keep(ids []BrokerID, passes func(BrokerID) bool) []BrokerID {
	fails := func(id BrokerID) bool { return !passes(id) }
	if !slices.ContainsFunc(ids, fails) {
		return ids
	}
	return slices.DeleteFunc(slices.Clone(ids), fails)
}

// ContainsAll reports whether every wanted id is among the ids.
func ContainsAll(ids, wanted []BrokerID) bool {
	return !slices.ContainsFunc(wanted, func(id BrokerID) bool { return !slices.Contains(ids, id) })
}

// HasDuplicate reports whether an id comes twice.
func HasDuplicate(ids []BrokerID) bool {
	const scanMax = 16 // longer lists come only from bad input, which must not cost their square
	if len(ids) > scanMax {
		return len(slices.Compact(slices.Sorted(slices.Values(ids)))) < len(ids)
	}
	for i, id := range ids {
		if slices.Contains(ids[:i], id) {
			return true
		}
	}
	return false
}

// Without returns a new list of the ids that are not excluded, in their order.
func Without[ID ~int32](ids []ID, excluded ...ID) []ID {
	return slices.DeleteFunc(slices.Clone(ids), func(id ID) bool { return slices.Contains(excluded, id) })
}

// NameBrokers words a list for a sentence: "broker 1", or "brokers 1, 2".
func NameBrokers[ID ~int32](ids []ID) string {
	list := strings.Join(Map(ids, func(id ID) string { return strconv.Itoa(int(id)) }), ", ")
	if len(ids) == 1 {
		return "broker " + list
	}
	return "brokers " + list
}
