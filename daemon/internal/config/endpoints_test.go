package config

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"klamm/daemon/internal/meta"
)

// fakeResolver is a machine called kafka1. It maps names to addresses and addresses to names, separated by commas.
type fakeResolver map[string]string

func (fakeResolver) Hostname() (string, error) { return "kafka1", nil }

func (r fakeResolver) LookupAddr(_ context.Context, key string) ([]string, error) {
	answer, found := r[key]
	if !found || answer == "timeout" {
		return nil, &net.DNSError{Name: key, Err: answer, IsNotFound: !found}
	}
	return strings.Split(answer, ","), nil
}

func (r fakeResolver) LookupNetIP(ctx context.Context, _, host string) ([]netip.Addr, error) {
	addresses, err := r.LookupAddr(ctx, host)
	return meta.Map(addresses, netip.MustParseAddr), err
}

func TestAnEmptyHostIsTheCanonicalName(t *testing.T) {
	for records, want := range map[string]string{
		"kafka1=10.0.0.1 10.0.0.1=k1.example.com.,kafka1 k1.example.com=10.0.0.2,10.0.0.1": "k1.example.com",
		"kafka1=fd00::1,::ffff:10.0.0.1 10.0.0.1=four four=10.0.0.1":                       "four",
		"kafka1=10.0.0.1 10.0.0.1=other other=10.0.0.2":                                    "10.0.0.1",
		"kafka1=10.0.0.1":   "10.0.0.1",
		"kafka1=fd00::a:b0": "fd00:0:0:0:0:0:a:b0",
		"":                  "kafka1",
	} {
		endpoints, err := mustParse(t, "").Endpoints(t.Context(), fakeResolver(entries(records)))
		if err != nil || endpoints[0].Host != want {
			t.Errorf("%q: got %v and %v, want %s", records, endpoints, err, want)
		}
	}
	silent := fakeResolver{"kafka1": "timeout"}
	_, err := mustParse(t, "").Endpoints(t.Context(), silent)
	wantFault(t, err, "advertised.listeners", "timeout")
	if _, err := mustParse(t, "listeners=PLAINTEXT://named:1").Endpoints(t.Context(), silent); err != nil {
		t.Errorf("a host that is named was looked up: %v", err)
	}
}

func TestHostAndPortSettingsCountAsInTheRelease(t *testing.T) {
	const old, current = " inter.broker.protocol.version=2.8", " inter.broker.protocol.version=3.0"
	const alone, beside = "host.name=in port=1 advertised.host.name=out", "listeners=PLAINTEXT://bound:2 port=1 advertised.host.name=out"
	for file, want := range map[string]string{
		alone:            "in:1 out:1 []",
		alone + old:      "in:1 out:1 []",
		alone + current:  ":9092 :9092 [advertised.host.name host.name port]",
		beside:           "bound:2 bound:2 [advertised.host.name port]",
		beside + old:     "bound:2 out:1 []",
		beside + current: "bound:2 bound:2 [advertised.host.name port]",
		beside + old + " advertised.listeners=PLAINTEXT://said:3": "bound:2 said:3 [advertised.host.name port]",
		"listeners=PLAINTEXT://bound:2 port=1" + old:              "bound:2 bound:2 [port]",
		"listeners=PLAINTEXT://bound:2 advertised.port=3" + old:   "bound:2 :3 []",
		"listeners=PLAINTEXT://bound:2 port=none":                 "bound:2 bound:2 [port]",
	} {
		b := mustParse(t, file)
		if got := fmt.Sprint(b.Listeners[0].Address(), " ", b.AdvertisedListeners[0].Address(), " ", b.Unused()); got != want {
			t.Errorf("%q: got %s, want %s", file, got, want)
		}
	}
}

func TestStoredAdvertisedListeners(t *testing.T) {
	live := NewLive(mustParse(t, "listeners=PLAINTEXT://file:1"))
	wantAdvertised := func(want string) {
		t.Helper()
		if got := live.Broker().AdvertisedListeners[0].Address(); got != want {
			t.Errorf("advertising %s, want %s", got, want)
		}
	}
	stored := entries("advertised.listeners=PLAINTEXT://stored:2")
	wantFault(t, live.SetClusterDefault(stored), "one broker")
	wantAdvertised("file:1")

	changed := live.BrokerChanged()
	if err := live.SetBroker(stored); err != nil {
		t.Fatal(err)
	}
	<-changed
	wantAdvertised("stored:2")

	wantFault(t, live.SetBroker(entries("advertised.listeners=SSL://stored:2 min.insync.replicas=2")), "not among listeners")
	wantAdvertised("file:1")
	if live.Broker().TopicDefaults.MinISR != 2 {
		t.Error("a bad address hid the override beside it")
	}
}
