package config

import "testing"

func TestAStoredOverrideThatWouldHaveSecuredTheBrokerStopsIt(t *testing.T) {
	b := mustParse(t, "listeners=PLAINTEXT://:1")
	for name, value := range map[string]string{
		"listeners": "SSL://:1", "listener.security.protocol.map": "SSL:SSL", "principal.builder.class": "com.example.Builder",
	} {
		wantFault(t, b.WithOverrides(nil, map[string]string{name: value}).CheckStoredSecurity(), name)
	}
	if err := b.WithOverrides(nil, map[string]string{"listeners": "PLAINTEXT://:1"}).CheckStoredSecurity(); err != nil {
		t.Errorf("an override that changes nothing gave %v", err)
	}
}

func TestListenersThatCanChangeWhileABrokerRuns(t *testing.T) {
	b := mustParse(t, "listeners=PLAINTEXT://:1")
	const both = "listeners=PLAINTEXT://:1,SSL://:2"
	for change, fault := range map[string]string{
		both + " listener.name.ssl.ssl.client.auth=required": "",
		"advertised.listeners=PLAINTEXT://other:1":           "",
		"advertised.listeners=SSL://other:1":                 "not among listeners",
		"listeners=SSL://:2":                                 "brokers would reach each other on PLAINTEXT",
		"listeners=PLAINTEXT://:1,NEW://:2":                  "NEW has no protocol",
		"listener.security.protocol.map=PLAINTEXT:SSL":       "cannot change from PLAINTEXT to SSL",
		"listener.name.plaintext.ssl.client.auth=required":   "cannot be changed while Klamm runs",
	} {
		if err := b.CheckBrokerChange(nil, entries(change)); fault != "" {
			wantFault(t, err, fault)
		} else if err != nil {
			t.Errorf("%s gave %v", change, err)
		}
	}
}
