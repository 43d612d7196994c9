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

func TestListenersThatNoFileCouldMendAreRefusedOutsideTheBroker(t *testing.T) {
	for change, fault := range map[string]string{
		"listeners=localhost:9092":                                  "is not NAME://HOST:PORT",
		"advertised.listeners=":                                     "is empty",
		"listener.security.protocol.map=":                           "is empty",
		"listener.security.protocol.map=A:":                         "is not NAME:PROTOCOL",
		"listeners=NEW://:1 listener.security.protocol.map=OLD:SSL": "NEW has no protocol",
	} {
		wantFault(t, Defaults().CheckBrokerChange(nil, entries(change)), fault)
	}
	if err := Defaults().CheckBrokerChange(nil, entries("listeners=NEW://:1")); err != nil {
		t.Errorf("its file may give NEW a protocol: %v", err)
	}
}
