package render

import (
	"strings"
	"testing"

	"klamm/reassign"
)

func TestLoadsHaveBarsOnlyOnATerminal(t *testing.T) {
	proposal := reassign.Proposal{Brokers: []reassign.BrokerChange{{Broker: 4, Before: reassign.Load{Replicas: 8}, After: reassign.Load{Replicas: 2}}}}
	for _, terminal := range []bool{true, false} {
		var out strings.Builder
		if err := Print(&out, Generated(proposal, false, true), Table, terminal); err != nil {
			t.Fatal(err)
		}
		quarter := " " + strings.Repeat("█", 4) + strings.Repeat("░", 12)
		if got := out.String(); strings.Contains(got, quarter) != terminal || !strings.Contains(got, "4 (down)") || !strings.Contains(got, "8 -> 2") {
			t.Errorf("terminal %v:\n%s", terminal, got)
		}
	}
}
