package auth

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/mitchellh/go-homedir"
	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"klamm/daemon/internal/meta"
)

// store is a key store or a trust store, read but not yet opened. Stores compare equal until they change.
type store struct {
	origin                string // the setting and file, for errors; empty if there is no store
	content               string
	password, keyPassword string
}

// readStore reads the store whose settings begin with prefix. Its PEM text may be in the inline settings instead of a file.
func readStore(p Properties, prefix string, inline ...string) (store, error) {
	s := store{password: p.get(prefix + ".password"), keyPassword: p.get("ssl.key.password")}
	if kind := p.get(prefix + ".type"); !slices.Contains([]string{"", "JKS", "PKCS12", "PEM"}, strings.ToUpper(kind)) {
		return s, fmt.Errorf("%s.type is %s, which Klamm cannot read; convert the store to PKCS12, JKS or PEM", prefix, kind)
	}
	for _, name := range inline {
		if text := p.get(name); text != "" {
			s.origin, s.content = name, s.content+text
		}
	}
	location := p.get(prefix + ".location")
	if location == "" {
		return s, nil
	}
	if s.origin != "" {
		return s, fmt.Errorf("%s.location and %s are both set; remove one of them", prefix, s.origin)
	}
	path, err := homedir.Expand(location)
	if err != nil {
		return s, fmt.Errorf("%s.location: %w", prefix, err)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return s, fmt.Errorf("%s.location: %w", prefix, err)
	}
	s.origin, s.content = prefix+".location "+location, string(content)
	return s, nil
}

// Like Java, we go by what a store holds rather than by its stated type.
func (s store) isJKS() bool { return strings.HasPrefix(s.content, "\xfe\xed\xfe\xed") }
func (s store) isPEM() bool { return strings.Contains(s.content, "-----BEGIN ") }

// explain names the store in an error. It also catches the panics of the parsers on damaged files.
func (s store) explain(err *error) {
	if recover() != nil {
		*err = errors.New("it is damaged")
	}
	if *err != nil {
		*err = fmt.Errorf("%s: %w", s.origin, *err)
	}
}

// identity opens a key store. It is nil if there is none.
func (s store) identity() (_ *tls.Certificate, err error) {
	defer s.explain(&err)
	var (
		key          any
		certificates []*x509.Certificate
	)
	switch {
	case s.origin == "":
		return nil, nil
	case s.isJKS():
		key, certificates, err = s.identityInJKS()
	case s.isPEM():
		var encoded [][]byte
		if key, encoded, err = s.openPEM(); err == nil {
			certificates, err = x509.ParseCertificates(slices.Concat(encoded...))
		}
	default:
		var first *x509.Certificate
		key, first, certificates, err = pkcs12.DecodeChain([]byte(s.content), s.password)
		certificates, err = append([]*x509.Certificate{first}, certificates...), explainPKCS12(err)
	}
	if err != nil {
		return nil, err
	}
	return chainFor(key, certificates)
}

// authorities opens a trust store. They are nil, which stands for the system's, if there is none.
// Java reads certificates that Go cannot, so those are skipped: one that nobody uses must not stop a broker.
func (s store) authorities() (certificates []*x509.Certificate, skipped []error, err error) {
	defer s.explain(&err)
	var encoded [][]byte
	switch {
	case s.origin == "":
		return nil, nil, nil
	case s.isJKS():
		encoded, err = s.authoritiesInJKS()
	case s.isPEM():
		_, encoded, err = s.openPEM()
	default:
		certificates, err = s.authoritiesInPKCS12()
	}
	if err != nil {
		return nil, nil, err
	}
	for i, der := range encoded {
		if certificate, err := x509.ParseCertificate(der); err == nil {
			certificates = append(certificates, certificate)
		} else {
			skipped = append(skipped, fmt.Errorf("certificate %d of %d cannot be read (%w)", i+1, len(encoded), err))
		}
	}
	if len(certificates) == 0 {
		return nil, nil, cmp.Or(errors.Join(skipped...), errors.New("it holds no certificate"))
	}
	return certificates, skipped, nil
}

// authoritiesInPKCS12 counts the certificate of a key as trusted, as Java does, so that one self-signed store can serve
// as both kinds. With further certificates it is refused: the library cannot tell trusted ones from the key's issuers.
func (s store) authoritiesInPKCS12() ([]*x509.Certificate, error) {
	certificates, err := pkcs12.DecodeTrustStore([]byte(s.content), s.password)
	if err == nil {
		return certificates, nil
	}
	if _, own, others, chainErr := pkcs12.DecodeChain([]byte(s.content), s.password); chainErr == nil && len(others) == 0 {
		return []*x509.Certificate{own}, nil
	}
	return nil, explainPKCS12(err)
}

var errStorePassword = errors.New("its password is wrong or not set")

func explainPKCS12(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, pkcs12.ErrIncorrectPassword) || errors.Is(err, pkcs12.ErrDecryption):
		return errStorePassword
	}
	if strings.HasPrefix(err.Error(), "x509: ") { // The library gives all of a store's certificates or none.
		return fmt.Errorf("one of its certificates cannot be read (%w); remove that one, or convert the store to JKS or PEM, where it is skipped", err)
	}
	return fmt.Errorf("it must be JKS, PEM, or PKCS12 with either one key or only trusted certificates (%.100s)", err.Error())
}

// openJKS skips the integrity check if there is no password, as Java does.
func (s store) openJKS() (keystore.KeyStore, error) {
	entries := keystore.New(keystore.WithOrderedAliases(), keystore.WithCaseExactAliases())
	err := entries.Load(strings.NewReader(s.content), []byte(s.password))
	switch {
	case err == nil || !strings.Contains(err.Error(), "invalid digest"):
		return entries, err
	case s.password != "":
		return entries, errStorePassword
	}
	return entries, nil
}

func (s store) identityInJKS() (key any, certificates []*x509.Certificate, err error) {
	entries, err := s.openJKS()
	if err != nil {
		return nil, nil, err
	}
	aliases := entries.Aliases()
	first := slices.IndexFunc(aliases, entries.IsPrivateKeyEntry)
	if first < 0 {
		return nil, nil, nil
	}
	entry, err := entries.GetPrivateKeyEntry(aliases[first], []byte(cmp.Or(s.keyPassword, s.password)))
	if err != nil {
		return nil, nil, fmt.Errorf("cannot unlock the key %q; check ssl.key.password", aliases[first])
	}
	if key, err = x509.ParsePKCS8PrivateKey(entry.PrivateKey); err != nil {
		return nil, nil, err
	}
	certificates, err = x509.ParseCertificates(slices.Concat(contentsOf(entry.CertificateChain)...))
	return key, certificates, err
}

// authoritiesInJKS counts the certificate of a key as trusted, but not its issuers, as Java does.
func (s store) authoritiesInJKS() ([][]byte, error) {
	entries, err := s.openJKS()
	if err != nil {
		return nil, err
	}
	var trusted []keystore.Certificate
	for _, alias := range entries.Aliases() {
		if entry, err := entries.GetTrustedCertificateEntry(alias); err == nil {
			trusted = append(trusted, entry.Certificate)
		} else if chain, err := entries.GetPrivateKeyEntryCertificateChain(alias); err == nil && len(chain) > 0 {
			trusted = append(trusted, chain[0])
		}
	}
	return contentsOf(trusted), nil
}

func contentsOf(stored []keystore.Certificate) [][]byte {
	return meta.Map(stored, func(certificate keystore.Certificate) []byte { return certificate.Content })
}

// pemBlock needs no line breaks, which a properties file drops from a continued value.
var pemBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END [A-Z0-9 ]+-----`)

func (s store) openPEM() (key any, certificates [][]byte, err error) {
	for _, block := range pemBlock.FindAllStringSubmatch(s.content, -1) {
		label := block[1]
		der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(block[2]), ""))
		if err != nil {
			return nil, nil, fmt.Errorf("its %s is not plain base64; an encrypted key must be PKCS#8 (openssl pkcs8 -topk8)", label)
		}
		switch label {
		case "CERTIFICATE":
			certificates = append(certificates, der)
		case "PRIVATE KEY":
			key, err = x509.ParsePKCS8PrivateKey(der)
		case "RSA PRIVATE KEY":
			key, err = x509.ParsePKCS1PrivateKey(der)
		case "EC PRIVATE KEY":
			key, err = x509.ParseECPrivateKey(der)
		case "ENCRYPTED PRIVATE KEY":
			if key, err = pkcs8.ParsePKCS8PrivateKey(der, []byte(s.keyPassword)); err != nil {
				err = errors.New("check ssl.key.password, and that the key is encrypted by PBES2 (openssl pkcs8 -topk8 -v2 aes256)")
			}
		}
		if err != nil {
			return nil, nil, fmt.Errorf("cannot read its %s: %w", label, err)
		}
	}
	return key, certificates, nil
}

// chainFor picks the key's certificate and its issuers from certificates in any order.
func chainFor(key any, certificates []*x509.Certificate) (*tls.Certificate, error) {
	signer, ok := key.(crypto.Signer)
	if !ok {
		return nil, errors.New("it holds no RSA, EC or Ed25519 private key")
	}
	public, ok := signer.Public().(interface{ Equal(crypto.PublicKey) bool })
	next := slices.IndexFunc(certificates, func(c *x509.Certificate) bool { return ok && public.Equal(c.PublicKey) })
	if next < 0 {
		return nil, errors.New("it holds no certificate for its private key")
	}
	chain := &tls.Certificate{PrivateKey: key, Leaf: certificates[next]}
	for next >= 0 {
		last := certificates[next]
		chain.Certificate = append(chain.Certificate, last.Raw)
		certificates = slices.DeleteFunc(certificates, last.Equal)
		next = slices.IndexFunc(certificates, func(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, last.RawIssuer) })
	}
	return chain, nil
}
