package testbed

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"software.sslmate.com/src/go-pkcs12"
)

const storePassword = "store-secret"

// Authority issues certificates for loopback, which last a day.
type Authority struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// NewAuthority returns one that nobody trusts yet.
func NewAuthority() (*Authority, error) {
	certificate, key, err := issue("authority", nil)
	return &Authority{certificate, key}, err
}

// issue signs with the issuer's key or, if there is no issuer, with the new one.
func issue(name string, issuer *Authority) (*x509.Certificate, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name, Organization: []string{"Shop"}}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour), IsCA: issuer == nil, BasicConstraintsValid: true,
	}
	if issuer == nil {
		issuer = &Authority{template, key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.certificate, &key.PublicKey, issuer.key)
	if err != nil {
		return nil, nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	return certificate, key, err
}

// Certify saves a PKCS12 key store for the name and a trust store in dir, and returns their ssl.* settings.
func (a *Authority) Certify(dir, name string) (Settings, error) {
	certificate, key, err := issue(name, a)
	if err != nil {
		return nil, err
	}
	keyStore, keyErr := pkcs12.Modern.Encode(key, certificate, nil, storePassword)
	trustStore, trustErr := pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{a.certificate}, storePassword)
	if err := errors.Join(keyErr, trustErr, os.MkdirAll(dir, 0o755)); err != nil {
		return nil, err
	}
	keyPath, trustPath := filepath.Join(dir, name+"-key.p12"), filepath.Join(dir, name+"-trust.p12")
	return Settings{
		"ssl.keystore.type": "PKCS12", "ssl.keystore.location": keyPath, "ssl.keystore.password": storePassword,
		"ssl.truststore.type": "PKCS12", "ssl.truststore.location": trustPath, "ssl.truststore.password": storePassword,
	}, errors.Join(os.WriteFile(keyPath, keyStore, 0o600), os.WriteFile(trustPath, trustStore, 0o600))
}

// Trust returns the TLS settings of a client that trusts this authority alone.
func (a *Authority) Trust() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(a.certificate)
	return &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
}
