package auth

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"testing"

	"software.sslmate.com/src/go-pkcs12"
)

func TestAPKCS12KeyStoreServesAsATrustStoreForItsOwnCertificate(t *testing.T) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	own, err := x509.ParseCertificate(der)
	if err != nil {
		t.Fatal(err)
	}
	for _, issuers := range [][]*x509.Certificate{nil, {own}} {
		content, err := pkcs12.Modern.Encode(key, own, issuers, "secret")
		if err != nil {
			t.Fatal(err)
		}
		got, _, err := store{origin: "the store", content: string(content), password: "secret"}.authorities()
		if accepted := err == nil && len(got) == 1 && got[0].Equal(own); accepted != (issuers == nil) {
			t.Errorf("with %d issuers: got %v", len(issuers), err)
		}
	}
}
