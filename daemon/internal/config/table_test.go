package config

import (
	"slices"
	"testing"
	"time"

	"klamm/daemon/internal/meta"
)

func TestTableIsConsistent(t *testing.T) {
	names := map[string]bool{}
	for _, section := range table(new(Broker)) {
		for _, row := range section.rows {
			if row.name != "" && (names[row.name] || slices.Contains(foreignNames(), row.name)) {
				t.Errorf("%s is listed twice", row.name)
			}
			names[row.name] = true
			if row.synonymOf != "" && catalog.broker[row.synonymOf] == nil {
				t.Errorf("%s stands in for %s, which does not exist", row.name, row.synonymOf)
			}
			if row.preset != "" {
				if err := row.check(row.name, row.preset); err != nil {
					t.Errorf("bad default: %v", err)
				}
			}
			switch row.into.(type) {
			case nil, func(string) error, *string, *bool, *float64, *time.Duration, *meta.BrokerID, *int, *int8, *int16, *int32, *int64:
			default:
				t.Errorf("%s: assign cannot fill a %T", row.name, row.into)
			}
		}
	}
	if _, err := parse(nil); err != nil {
		t.Errorf("the defaults contradict each other: %v", err)
	}
}
