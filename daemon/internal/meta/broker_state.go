package meta

import (
	"fmt"
	"slices"
)

// BrokerState is what the operator wants of a broker. The values are sent to commands, so never renumber them.
type BrokerState int8

// The states. In each but Active the broker gets no new replicas.
const (
	Active BrokerState = iota
	Cordoned
	// Maintenance is a reservation: the broker may be stopped at any moment, so it leads only where nobody else can.
	Maintenance
	Retiring // the controller is moving its replicas away
	Retired  // and has finished
)

var brokerStateNames = []string{"active", "cordoned", "maintenance", "retiring", "retired"}

func (s BrokerState) String() string {
	if s < 0 || int(s) >= len(brokerStateNames) {
		return "unknown"
	}
	return brokerStateNames[s]
}

// Phrase completes "broker 1 is".
func (s BrokerState) Phrase() string {
	if s == Maintenance {
		return "in maintenance"
	}
	return s.String()
}

// Leaving reports whether the broker is to hold nothing.
func (s BrokerState) Leaving() bool { return s == Retiring || s == Retired }

// MayStop reports whether the operator has been told that the broker can be stopped.
func (s BrokerState) MayStop() bool { return s == Maintenance || s == Retired }

// MarshalText implements encoding.TextMarshaler.
func (s BrokerState) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *BrokerState) UnmarshalText(text []byte) error {
	at := slices.Index(brokerStateNames, string(text))
	if at < 0 {
		return fmt.Errorf("%.40q is not a broker's state", text)
	}
	*s = BrokerState(at)
	return nil
}

// BrokerStates has the brokers that are not Active.
type BrokerStates map[BrokerID]BrokerState
