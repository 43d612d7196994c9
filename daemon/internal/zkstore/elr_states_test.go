package zkstore

import (
	"errors"
	"reflect"
	"testing"

	"klamm/daemon/internal/meta"
)

// These are version 1 as it was first stored. Every later release must read them.
func TestVersion1OfTheSafetyZnodesIsRead(t *testing.T) {
	stored := []byte(`{"version":1,"partition_epoch":4,"heirs":[3],"doubted":[1]}`)
	if got, err := DecodeELRState(stored, 4); err != nil || !reflect.DeepEqual(got, meta.ELRState{LastKnownELR: []meta.BrokerID{3}, Doubted: []meta.BrokerID{1}}) {
		t.Errorf("ELR state: %+v, %v", got, err)
	}
	if got, err := DecodeELRState(stored, 5); err != nil || !got.IsZero() {
		t.Errorf("ELR state outlived its state: %+v, %v", got, err)
	}
	var mark presenceJSON
	if err := decodeSafety("mark", []byte(`{"version":1,"incarnation":"A","spared_until":7}`), &mark); err != nil || mark.Presence != (Presence{"A", 7}) {
		t.Errorf("mark: %+v, %v", mark, err)
	}
	var incarnation incarnationJSON
	if err := decodeSafety("incarnation", []byte(`{"version":1,"incarnation":"A"}`), &incarnation); err != nil || incarnation.Incarnation != "A" {
		t.Errorf("incarnation: %+v, %v", incarnation, err)
	}
	if _, err := DecodeELRState([]byte(`{"version":2,"partition_epoch":4}`), 4); !errors.Is(err, ErrMalformed) {
		t.Errorf("a later version gave %v", err)
	}
}
