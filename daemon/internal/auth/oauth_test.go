package auth

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"klamm/daemon/internal/config"
)

func signingKey(id string) jose.JSONWebKey {
	return jose.JSONWebKey{KeyID: id, Key: ed25519.NewKeyFromSeed([]byte(strings.Repeat(id, ed25519.SeedSize)))}
}

func publish(t testing.TB, path string, key jose.JSONWebKey) {
	content, err := json.Marshal(map[string][]any{"keys": {map[string]string{"kty": "unknown"}, key.Public()}})
	if err == nil {
		err = os.WriteFile(path, content, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func validatorOf(t testing.TB, path string) *tokenValidator {
	publish(t, path, signingKey("a"))
	v, err := newTokenValidator(PropertiesOf(map[string]string{
		"sasl.server.callback.handler.class": config.OAuthValidatorClass, "sasl.oauthbearer.jwks.endpoint.url": "file://" + path,
		"sasl.oauthbearer.expected.audience": "other,kafka", "sasl.oauthbearer.expected.issuer": "us",
	}), JAASContext{}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func tokenOf(t testing.TB, key jose.JSONWebKey, changes map[string]any) string {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: key}, nil)
	if err != nil {
		t.Fatal(err)
	}
	now := time.Now().Unix()
	token, err := jwt.Signed(signer).Claims(map[string]any{"sub": "shop", "aud": "kafka", "iss": "us", "iat": now, "exp": now + 60}).Claims(changes).Serialize()
	if err != nil {
		t.Fatal(err)
	}
	return token
}

func bearing(token string) []byte {
	return []byte("n,,\x01auth=Bearer " + token + "\x01trace=1\x01\x01")
}

func TestOnlySignedAndCurrentTokensLogIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "keys.json")
		v, key := validatorOf(t, path), signingKey("a")
		expect := func(message []byte, fault string) {
			t.Helper()
			exchange := &bearerExchange{validator: v}
			_, principal, err := exchange.Step(message)
			if fault == "" && (principal != "User:shop" || SessionLifetime(exchange, 0) != time.Minute || SessionLifetime(exchange, time.Second) != time.Second) ||
				fault != "" && (principal != "" || err == nil || !strings.Contains(err.Error(), fault)) {
				t.Errorf("got %q and %v, want the fault %q", principal, err, fault)
			}
		}
		good := tokenOf(t, key, nil)
		expect(bearing(good), "")
		expect([]byte("n,a=admin,\x01auth=Bearer "+good+"\x01\x01"), "authorization id")
		expect(bearing(base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`))+"."+strings.Split(good, ".")[1]+"."), "signed with a private key")
		expect(bearing(tokenOf(t, jose.JSONWebKey{KeyID: "a", Key: signingKey("b").Key}, nil)), "no known key")
		for fault, changes := range map[string]map[string]any{
			"audience": {"aud": "another"}, "issuer": {"iss": "them"}, "expired": {"exp": time.Now().Unix() - 31},
			"not valid yet": {"nbf": time.Now().Unix() + 31}, "claims exp": {"exp": nil}, "and sub": {"sub": " "},
		} {
			expect(bearing(tokenOf(t, key, changes)), fault)
		}

		publish(t, path, signingKey("b"))
		time.Sleep(keyFetchGap)
		expect(bearing(tokenOf(t, signingKey("b"), nil)), "")
		expect(bearing(good), "no known key")
		if err := os.Remove(path); err != nil {
			t.Fatal(err)
		}
		time.Sleep(keyFetchGap)
		expect(bearing(tokenOf(t, signingKey("b"), nil)), "")
	})
}

func FuzzBearerMessages(f *testing.F) {
	v := validatorOf(f, filepath.Join(f.TempDir(), "keys.json"))
	f.Add(bearing(tokenOf(f, signingKey("b"), nil)))
	f.Add([]byte(`{"keys":[{"kty":"RSA","n":"AQAB","e":"AQAB"}]}`))
	f.Fuzz(func(t *testing.T, message []byte) {
		parseKeySet(message)
		if _, principal, err := (&bearerExchange{validator: v}).Step(message); principal != "" || err == nil {
			t.Errorf("%q got in without the key", principal)
		}
	})
}
