package config

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func summary(entries []Entry, name string) string {
	for _, entry := range entries {
		if entry.Name != name {
			continue
		}
		line := "null"
		if entry.Value != nil {
			line = *entry.Value
		}
		line += fmt.Sprintf(" from %d", entry.Source)
		for _, synonym := range entry.ConfigSynonyms {
			line += fmt.Sprintf(", %d:%s=%s", synonym.Source, synonym.Name, *synonym.Value)
		}
		return line
	}
	return "absent"
}

func TestDescribe(t *testing.T) {
	b := mustParse(t, "log.retention.hours=2 min.insync.replicas=2 num.io.threads=4").
		WithOverrides(entries("min.insync.replicas=3"), entries("min.insync.replicas=4 leader.replication.throttled.rate=9"))
	topic, broker := b.DescribeTopic(entries("min.insync.replicas=5")), b.Describe()
	for _, c := range []struct {
		entries    []Entry
		name, want string
	}{
		{topic, "min.insync.replicas", "5 from 1, 1:min.insync.replicas=5, 2:min.insync.replicas=4, 3:min.insync.replicas=3, 4:min.insync.replicas=2, 5:min.insync.replicas=1"},
		{topic, "retention.ms", "7200000 from 4, 4:log.retention.hours=2"},
		{topic, "segment.ms", "604800000 from 5"},
		{topic, "leader.replication.throttled.replicas", " from 5"},
		{broker, "log.retention.ms", "null from 4, 4:log.retention.hours=2, 5:log.retention.hours=168"},
		{broker, "num.io.threads", "4 from 4, 4:num.io.threads=4"},
		{broker, "leader.replication.throttled.rate", "9 from 2, 2:leader.replication.throttled.rate=9, 5:leader.replication.throttled.rate=" + longMax},
		{broker, "follower.replication.throttled.rate", "absent"},
	} {
		if got := summary(c.entries, c.name); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, c.want)
		}
	}
}

func TestSecretsNeverShow(t *testing.T) {
	secrets := map[string]string{}
	for _, name := range strings.Fields(`ssl.keystore.password ssl.keystore.key ssl.keystore.certificate.chain sasl.jaas.config
		listener.name.a.plain.sasl.jaas.config password.encoder.secret delegation.token.master.key rsm.config.access ssl.key.pasword`) {
		secrets[name] = "hunter2"
	}
	b, err := Parse(secrets)
	if err != nil {
		t.Fatal(err)
	}
	shown, err := json.Marshal([]any{
		b.Describe(), b.DescribeTopic(secrets), DescribeOverrides(secrets, kmsg.ConfigSourceDynamicBrokerConfig), b.Unused(), b.Unknown(),
		fmt.Sprint(b.CheckBrokerChange(nil, secrets), b.CheckTopicChange(nil, secrets), NewLive(b).SetBroker(secrets)),
	})
	if err != nil || strings.Contains(string(shown), "hunter2") || !strings.Contains(string(shown), "ssl.keystore.password") {
		t.Errorf("%v: %s", err, shown)
	}
}
