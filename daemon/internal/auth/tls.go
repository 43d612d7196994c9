package auth

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"

	"klamm/daemon/internal/config"
)

// keyring is one set of ssl.* settings, with the stores they name. It looks at
// the stores before every handshake, so a renewed certificate needs no restart.
type keyring struct {
	properties  Properties
	log         *slog.Logger
	policy      *tls.Config // versions and cipher suites
	checksHosts bool

	mu      sync.Mutex
	seen    stores
	current keys
}

type stores struct{ key, trust store }

type keys struct {
	identity    *tls.Certificate // nil if there is no key store
	authorities *x509.CertPool   // nil for the system's
	oddities    []Oddity
}

func newKeyring(p Properties, log *slog.Logger) (*keyring, error) {
	k := &keyring{properties: p, log: log}
	var policyErr, hostsErr error
	k.policy, policyErr = policyOf(p)
	algorithm, set := p("ssl.endpoint.identification.algorithm")
	k.checksHosts = !set || algorithm != ""
	if algorithm != "" && !strings.EqualFold(algorithm, "https") {
		hostsErr = fmt.Errorf("ssl.endpoint.identification.algorithm cannot be %q: expected https, or nothing for no host name check", algorithm)
	}
	var storesErr error
	if k.seen, storesErr = readStores(p); storesErr == nil {
		k.current, storesErr = k.seen.open()
	}
	k.warn()
	return k, errors.Join(policyErr, hostsErr, storesErr)
}

func readStores(p Properties) (stores, error) {
	key, keyErr := readStore(p, "ssl.keystore", "ssl.keystore.certificate.chain", "ssl.keystore.key")
	trust, trustErr := readStore(p, "ssl.truststore", "ssl.truststore.certificates")
	return stores{key, trust}, errors.Join(keyErr, trustErr)
}

func (s stores) open() (keys, error) {
	identity, keyErr := s.key.identity()
	trusted, skipped, trustErr := s.trust.authorities()
	opened := keys{identity: identity, oddities: slices.Concat(s.key.odditiesOfChain(identity), s.trust.odditiesOfAuthorities(trusted, skipped))}
	if trusted != nil {
		opened.authorities = x509.NewCertPool()
		for _, certificate := range trusted {
			opened.authorities.AddCert(certificate)
		}
	}
	return opened, errors.Join(keyErr, trustErr)
}

// keys keeps to the last good stores while the files are missing, half written or wrong.
func (k *keyring) keys() keys {
	k.mu.Lock()
	defer k.mu.Unlock()
	found, err := readStores(k.properties)
	if found == k.seen {
		return k.current
	}
	k.seen = found
	var renewed keys
	if err == nil {
		renewed, err = found.open()
	}
	if err != nil {
		k.log.Error("keeping the certificates in use, as the new ones cannot be loaded", "error", err)
		return k.current
	}
	k.current = renewed
	k.log.Info("reloaded the certificates")
	k.warn()
	return k.current
}

func (k *keyring) serverConfig(clientAuth tls.ClientAuthType) *tls.Config {
	keys, settings := k.keys(), k.policy.Clone()
	settings.Certificates = []tls.Certificate{*keys.identity}
	settings.ClientAuth, settings.ClientCAs = clientAuth, keys.authorities
	return settings
}

func (k *keyring) clientConfig(host string) *tls.Config {
	keys, settings := k.keys(), k.policy.Clone()
	if keys.identity != nil {
		settings.Certificates = []tls.Certificate{*keys.identity}
	}
	// The library cannot check a chain without the host name, nor a host name in Java's way, so both are checked here.
	settings.ServerName, settings.InsecureSkipVerify = host, true
	settings.VerifyConnection = func(state tls.ConnectionState) error {
		leaf, intermediates := state.PeerCertificates[0], x509.NewCertPool()
		for _, certificate := range state.PeerCertificates[1:] {
			intermediates.AddCert(certificate)
		}
		if _, err := leaf.Verify(x509.VerifyOptions{Roots: keys.authorities, Intermediates: intermediates}); err != nil {
			return fmt.Errorf("%w: its certificate is not trusted; check the trust store: %w", ErrRejected, err)
		}
		if err := checkHost(leaf, host); k.checksHosts && err != nil {
			return fmt.Errorf("%w: its certificate is for another host: %w", ErrRejected, err)
		}
		return k.policy.VerifyConnection(state)
	}
	return settings
}

// checkHost falls back on the common name of a certificate that lists no DNS names, as Java does.
func checkHost(certificate *x509.Certificate, host string) error {
	if len(certificate.DNSNames) == 0 && net.ParseIP(host) == nil {
		certificate = &x509.Certificate{DNSNames: []string{certificate.Subject.CommonName}}
	}
	return certificate.VerifyHostname(host)
}

// policyOf passes over versions and suites that Go lacks or deems unsafe, as long as others remain.
func policyOf(p Properties) (*tls.Config, error) {
	versions, names := config.SplitList(p.get("ssl.enabled.protocols")), config.SplitList(p.get("ssl.cipher.suites"))
	allows12 := len(versions) == 0 || slices.Contains(versions, "TLSv1.2")
	allows13 := len(versions) == 0 || slices.Contains(versions, "TLSv1.3")
	if !allows12 && !allows13 {
		return nil, errors.New("ssl.enabled.protocols must include TLSv1.2 or TLSv1.3")
	}
	// Without tickets, every connection is judged by the current trust store.
	policy := &tls.Config{MinVersion: tls.VersionTLS13, MaxVersion: tls.VersionTLS12, SessionTicketsDisabled: true}
	if len(names) > 0 {
		for _, suite := range tls.CipherSuites() {
			if slices.Contains(names, suite.Name) && slices.Contains(suite.SupportedVersions, tls.VersionTLS12) {
				policy.CipherSuites = append(policy.CipherSuites, suite.ID)
			}
		}
		// Go offers no choice among the suites of TLS 1.3, and picks this one where it can.
		allows12, allows13 = allows12 && len(policy.CipherSuites) > 0, allows13 && slices.Contains(names, "TLS_AES_128_GCM_SHA256")
	}
	if !allows12 && !allows13 {
		return nil, errors.New("ssl.cipher.suites leaves no suite that Klamm can use; add TLS_AES_128_GCM_SHA256 for TLS 1.3, or an ECDHE suite for TLS 1.2")
	}
	if allows12 {
		policy.MinVersion = tls.VersionTLS12
	}
	if allows13 {
		policy.MaxVersion = tls.VersionTLS13
	}
	policy.VerifyConnection = func(state tls.ConnectionState) error {
		if name := tls.CipherSuiteName(state.CipherSuite); len(names) > 0 && !slices.Contains(names, name) {
			return fmt.Errorf("%s is not among ssl.cipher.suites", name)
		}
		return nil
	}
	return policy, nil
}
