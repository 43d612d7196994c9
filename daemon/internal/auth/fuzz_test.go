package auth

import (
	"strings"
	"testing"
)

// A refusal never quotes a password.
func FuzzLoginSettings(f *testing.F) {
	const password = "correct-horse"
	f.Add(`org.apache.kafka.common.security.plain.PlainLoginModule required username="a"`, `;`)
	f.Add(`RULE:^CN=(.*?),OU=x$/$1/L,DEFAULT`, `\`)
	f.Fuzz(func(t *testing.T, before, after string) {
		if rules, err := parseNameRules(before); err != nil && rules != nil {
			t.Errorf("some of the faulty rules %q were kept", before)
		}
		_, err := parseJAAS(before+` password="`+password+`"`+after, "PLAIN")
		if err != nil && strings.Contains(err.Error(), password) && !strings.Contains(before+after, password) {
			t.Errorf("the password is in %q", err)
		}
	})
}
