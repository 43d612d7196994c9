package cli

import (
	"strings"
	"testing"
)

func TestCheckConfigTakesOverrides(t *testing.T) {
	for _, c := range []struct {
		override string
		code     int
		want     string
	}{
		{"broker.id=2", exitNotYet, "invalid: zookeeper.connect is not set"},
		{"zookeeper.connect=zk", exitDone, "ignored-setting: quota.producer.default"},
		{"zookeeper.connect=zk", exitDone, "Not checked: the log directories"},
		{"listeners=SSL://:9093", exitNotYet, "invalid: listener SSL: "},
		{"broker.id", exitUsage, "key=value"},
	} {
		got := run(t.Context(), nil, strings.NewReader("quota.producer.default=1000"), "klamm", "check-config", "-", "--override", c.override)
		if got.code != c.code || !strings.Contains(got.stdout+got.stderr, c.want) {
			t.Errorf("%s: want exit %d and %q, got %+v", c.override, c.code, c.want, got)
		}
	}
}
