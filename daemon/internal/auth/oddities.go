package auth

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Oddity is a certificate that Java accepts and Go does not. It stops no broker, but whoever relies on it cannot connect.
type Oddity struct{ Message, Remedy string }

// Oddities lists those in the stores of every listener and of ZooKeeper, each once.
func (b *Broker) Oddities() (all []Oddity) {
	keyrings := []*keyring{b.ZooKeeper.Dialer.keyring}
	for gate := range maps.Values(b.Gates) {
		keyrings = append(keyrings, gate.keyring)
	}
	for _, k := range keyrings {
		if k != nil {
			all = append(all, k.keys().oddities...)
		}
	}
	slices.SortFunc(all, func(a, b Oddity) int { return cmp.Compare(a.Message, b.Message) })
	return slices.Compact(all)
}

func (k *keyring) warn() {
	for _, odd := range k.current.oddities {
		k.log.Warn(odd.Message, "remedy", odd.Remedy)
	}
}

// odditiesOfChain passes over a root's signature of itself, which nobody checks.
func (s store) odditiesOfChain(identity *tls.Certificate) (odd []Oddity) {
	if identity == nil {
		return nil
	}
	chain, _ := x509.ParseCertificates(slices.Concat(identity.Certificate...)) // They have been parsed before.
	for _, certificate := range chain {
		if signedWithSHA1(certificate) && !bytes.Equal(certificate.RawSubject, certificate.RawIssuer) {
			odd = append(odd, Oddity{
				fmt.Sprintf("%s: %q is signed with SHA-1, which Klamm's brokers and commands refuse", s.origin, certificate.Subject),
				"have it issued again with SHA-256; so must any client's certificate that is signed with SHA-1",
			})
		}
	}
	return odd
}

func signedWithSHA1(certificate *x509.Certificate) bool {
	return slices.Contains([]x509.SignatureAlgorithm{x509.SHA1WithRSA, x509.ECDSAWithSHA1, x509.DSAWithSHA1}, certificate.SignatureAlgorithm)
}

// odditiesOfAuthorities follows from Java's taking only a name and a key from a trusted certificate, where Go checks all of it.
func (s store) odditiesOfAuthorities(trusted []*x509.Certificate, skipped []error) (odd []Oddity) {
	add := func(fault string) {
		odd = append(odd, Oddity{
			fmt.Sprintf("%s: %s, so Klamm trusts nobody by it", s.origin, fault),
			"if anybody relies on it, have it issued again for the same key; otherwise remove it from the store",
		})
	}
	for _, err := range skipped {
		add(err.Error())
	}
	for _, certificate := range trusted {
		switch {
		case time.Now().After(certificate.NotAfter):
			add(fmt.Sprintf("%q expired on %s", certificate.Subject, certificate.NotAfter.Format(time.DateOnly)))
		case len(certificate.UnhandledCriticalExtensions) > 0:
			add(fmt.Sprintf("%q has the unknown critical extension %v", certificate.Subject, certificate.UnhandledCriticalExtensions[0]))
		}
	}
	return odd
}
