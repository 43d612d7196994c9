package admin

import (
	"encoding/json"
	"strings"
	"testing"

	"klamm/daemon/client"
)

func TestTotalLagIsNeverAGuess(t *testing.T) {
	lagging := func(lag int64) GroupOffset { return GroupOffset{End: new(int64(9)), Lag: &lag} }
	for name, c := range map[string]struct {
		offsets []GroupOffset
		want    string
	}{
		"all known":               {[]GroupOffset{lagging(3), lagging(4)}, "7"},
		"an offset past the end":  {[]GroupOffset{lagging(3), lagging(-5)}, "3"},
		"a log that never filled": {[]GroupOffset{lagging(3), {End: new(int64(0))}}, "3"},
		"nothing committed":       {[]GroupOffset{lagging(3), {End: new(int64(9))}}, "null"},
		"no leader":               {[]GroupOffset{lagging(3), {Committed: new(int64(2))}}, "null"},
		"no partitions":           {nil, "null"},
	} {
		if got, err := json.Marshal(totalLag(c.offsets)); err != nil || string(got) != c.want {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, c.want)
		}
	}
}

func TestAPreviewHoldsNoSecret(t *testing.T) {
	broker := client.Entity{Type: client.Brokers, Name: "0"}
	const stored = "listener.name.a.ssl.key.password"
	change := client.ConfigChange{Set: map[string]string{
		stored: "hush", "listener.name.a.plain.sasl.jaas.config": "hush", "ssl.keystore.pasword": "hush", "num.io.threads": "12",
	}}
	for _, before := range []settingStates{nil, {stored: {Name: stored, Sensitive: true}}} {
		got, err := json.Marshal(compareSettings(change, before, before.preview(broker, change)))
		if text := string(got); err != nil || strings.Contains(text, "hush") || strings.Contains(text, `"unchanged":true`) || !strings.Contains(text, `"value":"12"`) {
			t.Errorf("got %s, %v", got, err)
		}
	}
}

func TestDeletingWhatCouldNotBeReadIsNotUnchanged(t *testing.T) {
	topic, change := client.Entity{Type: client.Topics, Name: "a"}, client.ConfigChange{Delete: []string{"retention.ms"}}
	got := compareSettings(change, nil, settingStates(nil).preview(topic, change))
	if len(got) != 1 || got[0] != (SettingChange{Name: "retention.ms"}) {
		t.Errorf("got %+v", got)
	}
}
