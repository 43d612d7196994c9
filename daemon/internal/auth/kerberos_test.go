package auth

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	krb5 "github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

func TestKerberosNamesBecomeUsers(t *testing.T) {
	rules, err := parseLocalNameRules(`RULE:[1:$1@$0](.*@B)s/@.*///L, RULE:[2:$2.$1](.*\.x)s/(.)\./$1_/g, RULE:[2:$1$1](yy)s/y/z/, RULE:[1:$1@$0](.*@C), DEFAULT`, "A")
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]Principal{
		"alice@A": "User:alice", "kafka/host@A": "User:kafka", "Bob@B": "User:bob", "x/a.b@D": "User:a_b_x", "y/h@D": "User:zy",
		"alice@D": "", "alice@C": "", "a/b/c@A": "",
	} {
		parts, realm := types.ParseSPNString(name)
		if got, err := rules.principal(parts.NameString, realm); got != want || (err == nil) != (want != "") {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, want)
		}
	}
}

// serviceAndTicket stands in for a KDC. The ticket is alice's, of the realm A, and claims to be of holderRealm.
func serviceAndTicket(t testing.TB, holderRealm string) (*kerberosService, *kerberosLogin) {
	id := kerberosIdentity{realms: krb5.New(), keytabPath: filepath.Join(t.TempDir(), "keytab"), serviceName: "kafka"}
	id.name, id.realm = types.ParseSPNString("kafka/host@A")
	alice, now, keys := types.NewPrincipalName(1, "alice"), time.Now(), keytab.New()
	keyErr := keys.AddEntry("kafka/host", "A", "password", now, 1, etypeID.AES256_CTS_HMAC_SHA1_96)
	content, encodeErr := keys.Marshal()
	ticket, key, ticketErr := messages.NewTicket(alice, "A", id.name, "A", types.NewKrbFlags(), keys, etypeID.AES256_CTS_HMAC_SHA1_96, 1, now, now, now.Add(time.Hour), now.Add(time.Hour))
	names, rulesErr := parseLocalNameRules("RULE:[1:$1-$0]", "A")
	for _, err := range []error{keyErr, encodeErr, ticketErr, rulesErr, os.WriteFile(id.keytabPath, content, 0o600)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	login := newKerberosLogin(id)
	login.tickets["kafka/host"] = serviceTicket{ticket, key, credentials.NewFromPrincipalName(alice, holderRealm), now.Add(time.Hour)}
	return &kerberosService{kerberosIdentity: id, names: names}, login
}

func TestAKerberosLoginIsOfTheTicketsRealmAndWorksOnce(t *testing.T) {
	service, login := serviceAndTicket(t, "CLAIMED")
	session, first, err := login.Authenticate(t.Context(), "Host:9092")
	exchange, message := &kerberosExchange{service: service}, first
	var principal Principal
	for err == nil && principal == "" {
		if message, principal, err = exchange.Step(message); err == nil {
			_, message, err = session.Challenge(message)
		}
	}
	if principal != "User:alice-A" || err != nil {
		t.Errorf("got %q and %v", principal, err)
	}
	if _, _, err := (&kerberosExchange{service: service}).Step(first); err == nil || !strings.Contains(err.Error(), "seen before") {
		t.Errorf("a replay gave %v", err)
	}
}

func FuzzKerberosMessages(f *testing.F) {
	service, _ := serviceAndTicket(f, "A")
	_, stranger := serviceAndTicket(f, "A")
	_, message, err := stranger.Authenticate(f.Context(), "host:1")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(message)
	f.Add([]byte("\x05\x04\x00\xff\x00\x0c\x00\x0c0123456789abcdefghijklmnop"))
	f.Add([]byte(`RULE:[2:$1@$0](.*)s/(a)/$1/g/U,DEFAULT`))
	f.Fuzz(func(t *testing.T, message []byte) {
		if _, principal, _ := (&kerberosExchange{service: service}).Step(message); principal != "" {
			t.Errorf("%q got in with one message", principal)
		}
		if unwrap(message, stranger.tickets["kafka/host"].key, false) == nil {
			t.Error("a message passed that nobody signed")
		}
		if rules, err := parseLocalNameRules(string(message), "A"); err == nil {
			if principal, _ := rules.principal([]string{"a", "b"}, "A"); strings.ContainsAny(string(principal), "/@") {
				t.Errorf("%q is no simple name", principal)
			}
		}
	})
}
