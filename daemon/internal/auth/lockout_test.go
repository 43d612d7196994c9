package auth

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestLockoutIsForeseen(t *testing.T) {
	allow := func(principal Principal, operation kmsg.ACLOperation) Entry {
		return Entry{principal, Wildcard, operation, kmsg.ACLPermissionTypeAllow}
	}
	broker, ci, former := allow("User:broker", kmsg.ACLOperationClusterAction), allow("User:ci", kmsg.ACLOperationAlter), allow("User:former", kmsg.ACLOperationAlter)
	denial := Entry{Everyone, Wildcard, kmsg.ACLOperationAll, kmsg.ACLPermissionTypeDeny}
	known := Standing{Caller: &Client{Principal: "User:ci"}, Controller: &Client{Principal: "User:broker"}, OpenByDefault: true}
	super := known
	super.SuperUsers = []Principal{"User:ci", "User:broker"}
	for i, test := range []struct {
		standing      Standing
		before, after []Entry
		want          string
	}{
		{known, nil, []Entry{broker, ci}, "<nil>"},
		{known, nil, []Entry{ci}, "lock out the brokers"},
		{known, nil, []Entry{broker, former}, "lock out this client"},
		{known, []Entry{broker, ci, former}, []Entry{broker, ci}, "<nil>"},
		{known, []Entry{broker, ci}, []Entry{broker, ci, denial}, "lock out the brokers"},
		{super, []Entry{broker, ci}, []Entry{denial}, "<nil>"},
		{UnknownStanding, nil, []Entry{broker, ci}, "<nil>"},
		{UnknownStanding, nil, []Entry{ci}, "may lock out the brokers"},
		{UnknownStanding, nil, []Entry{broker, ci, denial}, "may lock out the brokers"},
		{UnknownStanding, []Entry{broker, ci, former}, []Entry{broker, ci}, "may lock out this client"},
	} {
		cluster := Pattern{kmsg.ACLResourceTypeCluster, ClusterName, kmsg.ACLResourcePatternTypeLiteral}
		if got := fmt.Sprint(test.standing.CheckLockout(ACLs{cluster: test.before}, ACLs{cluster: test.after}, true, nil)); !strings.Contains(got, test.want) {
			t.Errorf("row %d: got %s, want %s", i, got, test.want)
		}
	}
}
