package auth

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"strings"
	"testing"
)

func sign(key []byte, text string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

var (
	salted    = must(pbkdf2.Key(sha256.New, secret, []byte("salt"), 1, sha256.Size))
	clientKey = sign(salted, "Client Key")
	storedKey = sha256.Sum256(clientKey)
)

func beginSCRAM() Exchange {
	users := new(Users)
	users.Set("a,b", map[Mechanism]Credential{SCRAMSHA256: {Salt: []byte("salt"), StoredKey: storedKey[:], ServerKey: sign(salted, "Server Key"), Iterations: 1}})
	return &scramExchange{mechanism: SCRAMSHA256, users: users}
}

func TestSCRAM(t *testing.T) {
	for _, c := range []struct {
		what, user string
		nonce      func(joint string) string
		want       Principal
	}{
		{"by the book", "a=2Cb", strings.Clone, "User:a,b"},
		{"as older librdkafka", "a=2Cb", func(joint string) string { return "mine" + joint }, "User:a,b"},
		{"with another nonce", "a=2Cb", func(string) string { return "mine" }, ""},
		{"as nobody", "nobody", strings.Clone, ""},
	} {
		exchange, first := beginSCRAM(), "n="+c.user+",r=mine"
		challenge, _, err := exchange.Step([]byte("n,," + first))
		joint, _, _ := strings.Cut(string(must(challenge, err)), ",")
		final := "c=biws,r=" + c.nonce(strings.TrimPrefix(joint, "r="))
		proof := sign(storedKey[:], first+","+string(challenge)+","+final)
		subtle.XORBytes(proof, proof, clientKey)
		if _, got, err := exchange.Step([]byte(final + ",p=" + base64.StdEncoding.EncodeToString(proof))); got != c.want || (err == nil) != (c.want != "") {
			t.Errorf("%s: got %q and %v", c.what, got, err)
		}
	}
}

func FuzzLogins(f *testing.F) {
	f.Add("n,,n=a=2Cb,r=x", "c=biws,r=x,p=AAAA")
	f.Add("\x00a\x00", "b\x00a\x00"+secret)
	f.Fuzz(func(t *testing.T, first, second string) {
		for _, exchange := range []Exchange{beginSCRAM(), plainUsersOf(settings{"user_a": secret, "user_b": ""})} {
			for _, message := range []string{first, second} {
				_, principal, _ := exchange.Step([]byte(message))
				if principal != "" && strings.TrimPrefix(message, "a") != "\x00a\x00"+secret {
					t.Errorf("%q logs in as %s", message, principal)
				}
			}
		}
	})
}
