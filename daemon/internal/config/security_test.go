package config

import "testing"

func TestAStoredOverrideThatWouldHaveSecuredTheBrokerStopsIt(t *testing.T) {
	b := mustParse(t, "listeners=PLAINTEXT://:1")
	for name, value := range map[string]string{
		"listeners": "SSL://:1", "listener.security.protocol.map": "PLAINTEXT:SSL", "principal.builder.class": "com.example.Builder",
	} {
		wantFault(t, b.WithOverrides(nil, map[string]string{name: value}).CheckStoredSecurity(), name)
	}
	if err := b.WithOverrides(nil, map[string]string{"listeners": "PLAINTEXT://:1"}).CheckStoredSecurity(); err != nil {
		t.Errorf("an override that changes nothing gave %v", err)
	}
}
