package render

import (
	"strings"
	"testing"

	"klamm/admin"
	"klamm/daemon/client"
)

func TestMembersAreShownAsKafkaShowsThem(t *testing.T) {
	held := []client.Partition{{Topic: "a", Index: 0}, {Topic: "a", Index: 1}, {Topic: "b", Index: 0}}
	groups := admin.Groups{Groups: []admin.Group{{
		Name: "g",
		Members: []admin.Member{
			{ID: "a-rather-long-member-id", InstanceID: "one", Host: "/10.0.0.1", ClientID: "app", Assignment: held},
			{ID: "spare", Host: "/10.0.0.2", ClientID: "app"},
		},
		Offsets: []admin.GroupOffset{{Partition: held[0], End: new(int64(9)), Member: "a-rather-long-member-id"}},
	}}}
	for want, view := range map[string]View{`
GROUP           CONSUMER-ID             GROUP-INSTANCE-ID HOST            CLIENT-ID       #PARTITIONS     ASSIGNMENT
g               a-rather-long-member-id one               /10.0.0.1       app             3               a(0,1), b(0)
g               spare                   -                 /10.0.0.2       app             0               -
`: GroupMembers(groups, true), `
GROUP           TOPIC           PARTITION  CURRENT-OFFSET  LOG-END-OFFSET  LAG             CONSUMER-ID             HOST            CLIENT-ID
g               a               0          -               9               -               a-rather-long-member-id /10.0.0.1       app
g               -               -          -               -               -               spare                   /10.0.0.2       app
`: GroupOffsets(groups)} {
		var got strings.Builder
		if err := Print(&got, view, Text, false); err != nil || got.String() != want {
			t.Errorf("got %v:%s\nwant:%s", err, &got, want)
		}
	}
}
