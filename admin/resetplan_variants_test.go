package admin

import (
	"slices"
	"strings"
	"testing"

	"klamm/daemon/client"
)

func TestAResetPlanReadsAsSpreadsheetsSaveIt(t *testing.T) {
	want := []NewOffset{
		{Group: "a;b", Partition: client.Partition{Topic: "orders", Index: 1}, Offset: 17},
		{Group: "c", Partition: client.Partition{Topic: "audit"}},
	}
	for _, file := range []string{
		"a;b,orders,1,17\nc,\taudit,\t0,\t0",
		"a;b,orders,1,17,\r\n,,,,\r\nc,audit,0,0,\r\n,,,,\r\n",
		"\ufeffsep=;\n\"a;b\";orders;1;17\nc;audit;0;\"0\"\n",
		"a;b\torders\t1\t17\nc\taudit\t0\t0\t\n",
	} {
		if got, err := ReadResetPlan(strings.NewReader(file)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q reads as %+v, %v", file, got, err)
		}
	}
	// The first would be a guess at digits that were rounded away, and the others lack their offset.
	for _, file := range []string{"orders,1,1.23E+11", "g,orders,1,", "g,12,1,", "g\torders\t\t17"} {
		if got, err := ReadResetPlan(strings.NewReader(file)); err == nil {
			t.Errorf("%q reads as %+v", file, got)
		}
	}
}
