package auth

import (
	"fmt"
	"strings"
	"testing"
)

func TestDialerRefusesJavaClassesOnlyForTheProtocolInUse(t *testing.T) {
	const forTLS, forSASL = "ssl.engine.factory.class", "sasl.login.callback.handler.class"
	for protocol, want := range map[string][2]bool{"PLAINTEXT": {false, false}, "SSL": {true, false}, "SASL_PLAINTEXT": {false, true}, "SASL_SSL": {true, true}} {
		_, err := NewDialer(map[string]string{"security.protocol": protocol, forTLS: "com.example.A", forSASL: "com.example.B"})
		if said := fmt.Sprint(err); [2]bool{strings.Contains(said, forTLS), strings.Contains(said, forSASL)} != want {
			t.Errorf("%s: got %v", protocol, err)
		}
	}
}
