package auth

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"strings"
	"testing"
	"time"
)

func TestOddCertificatesAreListedAndStopNothing(t *testing.T) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	issue := func(subject, issuer string, lifetime time.Duration, algorithm x509.SignatureAlgorithm) string {
		template := &x509.Certificate{Subject: pkix.Name{CommonName: subject}, NotAfter: time.Now().Add(lifetime), SignatureAlgorithm: algorithm}
		der, err := x509.CreateCertificate(rand.Reader, template, &x509.Certificate{Subject: pkix.Name{CommonName: issuer}}, key.Public(), key)
		if err != nil {
			t.Fatal(err)
		}
		return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	root := issue("root", "root", time.Hour, x509.ECDSAWithSHA1)
	unreadable := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte("0\x00")}))
	opened, err := stores{
		key:   store{origin: "keys", content: string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})) + issue("broker", "root", time.Hour, x509.ECDSAWithSHA1) + root},
		trust: store{origin: "trust", content: root + unreadable + issue("old", "old", -time.Hour, x509.ECDSAWithSHA256)},
	}.open()
	want := []string{`keys: "CN=broker" is signed with SHA-1`, "trust: certificate 2 of 3 cannot be read", `trust: "CN=old" expired on`}
	if err != nil || len(opened.oddities) != len(want) {
		t.Fatalf("got %v and %v, want %q", opened.oddities, err, want)
	}
	for i, odd := range opened.oddities {
		if !strings.HasPrefix(odd.Message, want[i]) {
			t.Errorf("got %q, want %q", odd.Message, want[i])
		}
	}
	if _, err := (stores{trust: store{origin: "trust", content: unreadable}}).open(); err == nil {
		t.Error("a store with no readable certificate stands for the system's")
	}
}
