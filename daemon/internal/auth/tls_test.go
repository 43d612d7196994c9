package auth

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"klamm/daemon/internal/config"
)

const secret = "hunter2"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type settings = map[string]string

func merged(all ...settings) settings {
	result := settings{}
	for _, some := range all {
		maps.Copy(result, some)
	}
	return result
}

type holder struct {
	key         *ecdsa.PrivateKey
	certificate *x509.Certificate
}

// issue makes an authority if there is no issuer.
func issue(issuer *holder, name string, addresses ...net.IP) *holder {
	h := &holder{key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
	h.certificate = &x509.Certificate{
		Subject: pkix.Name{CommonName: name, Organization: []string{"Shop"}}, IPAddresses: addresses,
		NotAfter: time.Now().Add(time.Hour), IsCA: issuer == nil, BasicConstraintsValid: true,
	}
	if issuer == nil {
		issuer = h
	}
	h.certificate = must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, h.certificate, issuer.certificate, &h.key.PublicKey, issuer.key))))
	return h
}

var (
	loopback  = net.IPv4(127, 0, 0, 1)
	authority = issue(nil, "authority")
	server    = issue(authority, "server", loopback)
	alice     = issue(authority, "Alice")
)

func pemOf(label string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}))
}

// inline loses its line breaks, like a continued line in a properties file.
func inline(own, trusted *holder) settings {
	flat := func(label string, der []byte) string { return strings.ReplaceAll(pemOf(label, der), "\n", "") }
	result := settings{"ssl.truststore.certificates": flat("CERTIFICATE", trusted.certificate.Raw)}
	if own != nil {
		result["ssl.keystore.key"] = flat("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(own.key)))
		result["ssl.keystore.certificate.chain"] = flat("CERTIFICATE", own.certificate.Raw)
	}
	return result
}

func storesIn(format string, own *holder) (key, trust []byte) {
	switch format {
	case "PKCS12":
		return must(pkcs12.Modern.Encode(own.key, own.certificate, []*x509.Certificate{authority.certificate}, secret)),
			must(pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{authority.certificate}, secret))
	case "PEM":
		root := pemOf("CERTIFICATE", authority.certificate.Raw)
		return []byte(root + pemOf("ENCRYPTED PRIVATE KEY", must(pkcs8.MarshalPrivateKey(own.key, []byte(secret), nil))) + pemOf("CERTIFICATE", own.certificate.Raw)), []byte(root)
	}
	var file bytes.Buffer
	entries := keystore.New()
	must(0, errors.Join(
		entries.SetPrivateKeyEntry("own", keystore.PrivateKeyEntry{
			PrivateKey: must(x509.MarshalPKCS8PrivateKey(own.key)), CertificateChain: []keystore.Certificate{{Type: "X509", Content: own.certificate.Raw}},
		}, []byte(secret)),
		entries.SetTrustedCertificateEntry("root", keystore.TrustedCertificateEntry{Certificate: keystore.Certificate{Type: "X509", Content: authority.certificate.Raw}}),
		entries.Store(&file, []byte(secret))))
	return file.Bytes(), file.Bytes()
}

func inFiles(t *testing.T, format string, own *holder) settings {
	result := settings{"ssl.key.password": secret}
	key, trust := storesIn(format, own)
	for prefix, content := range map[string][]byte{"ssl.keystore": key, "ssl.truststore": trust} {
		path := filepath.Join(t.TempDir(), "store")
		must(0, os.WriteFile(path, content, 0o600))
		maps.Copy(result, settings{prefix + ".location": path, prefix + ".type": format, prefix + ".password": secret})
	}
	return result
}

func load(file settings) (*Broker, error) {
	static, err := config.Parse(merged(settings{"listeners": "SSL://:1", "security.inter.broker.protocol": "SSL"}, file))
	if err != nil {
		return nil, err
	}
	return Load(config.NewLive(static), slog.New(slog.DiscardHandler))
}

// meet returns whom the server sees, or the errors of both sides.
func meet(t *testing.T, broker *Broker, client settings) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	dialled := make(chan error)
	go func() {
		socket, err := must(NewDialer(merged(settings{"security.protocol": "ssl"}, client))).Dial(t.Context(), listener.Addr().String())
		if err == nil {
			defer socket.Close()
		}
		dialled <- err
	}()
	socket := must(listener.Accept())
	defer socket.Close()
	_, principal, err := broker.Gates["SSL"].Greet(t.Context(), socket)
	if err = errors.Join(err, <-dialled); err != nil {
		return err.Error()
	}
	return string(principal)
}

func wantIn(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) || strings.Contains(got, secret) {
		t.Errorf("got %q, want %q and no secret", got, want)
	}
}

var mutual = settings{"ssl.client.auth": "required"}

func TestEveryKindOfStore(t *testing.T) {
	for _, format := range []string{"PEM", "PKCS12", "JKS"} {
		files := inFiles(t, format, server)
		wantIn(t, meet(t, must(load(merged(files, mutual))), inFiles(t, format, alice)), "User:CN=Alice,O=Shop")
		_, err := load(merged(files, settings{"ssl.keystore.password": secret + "?", "ssl.key.password": secret + "?"}))
		wantIn(t, err.Error(), "password")
	}
}

func TestHandshakes(t *testing.T) {
	own, stranger := inline(server, authority), issue(nil, "authority")
	for _, c := range []struct {
		server, client settings
		want           string
	}{
		{own, inline(alice, authority), "User:ANONYMOUS"},
		{merged(own, settings{"ssl.client.auth": "requested"}), inline(nil, authority), "User:ANONYMOUS"},
		{merged(own, mutual), inline(nil, authority), "didn't provide a certificate"},
		{merged(own, settings{"ssl.client.auth": "none", "listener.name.ssl.ssl.client.auth": "required"}), inline(nil, authority), "didn't provide a certificate"},
		{merged(own, mutual), inline(issue(stranger, "Alice"), authority), "unknown authority"},
		{merged(own, mutual, settings{"ssl.principal.mapping.rules": "RULE:^CN=(.*?),O=Shop$/$1/L"}), inline(alice, authority), "User:alice"},
		{merged(own, mutual, settings{"ssl.principal.mapping.rules": "RULE:CN=Bob/bob/"}), inline(alice, authority), "none of ssl.principal"},
		{own, inline(nil, stranger), "not trusted"},
		{inline(alice, authority), inline(nil, authority), "for another host"},
		{inline(alice, authority), merged(inline(nil, authority), settings{"ssl.endpoint.identification.algorithm": ""}), "User:ANONYMOUS"},
		{own, merged(inline(nil, stranger), settings{"ssl.endpoint.identification.algorithm": ""}), "not trusted"},
		{merged(own, settings{"ssl.enabled.protocols": "TLSv1.3"}), merged(inline(nil, authority), settings{"ssl.enabled.protocols": "TLSv1.2"}), "version"},
		{merged(own, settings{"ssl.cipher.suites": "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"}), inline(nil, authority), "User:ANONYMOUS"},
	} {
		wantIn(t, meet(t, must(load(c.server)), c.client), c.want)
	}
	if checkHost(server.certificate, "SERVER") != nil || checkHost(server.certificate, "other") == nil {
		t.Error("a certificate without DNS names is not held to its common name")
	}
}

func TestARenewedCertificateNeedsNoRestart(t *testing.T) {
	files := inFiles(t, "PKCS12", alice)
	broker, client := must(load(files)), inline(nil, authority)
	wantIn(t, meet(t, broker, client), "for another host")
	renewed, _ := storesIn("PKCS12", server)
	for _, content := range [][]byte{renewed, renewed[:100]} { // a half-written file changes nothing
		must(0, os.WriteFile(files["ssl.keystore.location"], content, 0o600))
		wantIn(t, meet(t, broker, client), "User:ANONYMOUS")
	}
}

func TestSettingsThatStopTheStart(t *testing.T) {
	const sasl = "listeners=SASL_SSL://:1|security.inter.broker.protocol=SASL_SSL|"
	const plain = sasl + "sasl.enabled.mechanisms=PLAIN|listener.name.sasl_ssl.plain.sasl.jaas.config=" + plainModule
	for file, want := range map[string]string{
		"ssl.keystore.key=|ssl.keystore.certificate.chain=": "needs a certificate",
		"ssl.keystore.key=":                          "no RSA, EC",
		"ssl.keystore.location=/store":               "both set",
		"ssl.keystore.type=PKCS11":                   "cannot read",
		"ssl.client.auth=yes":                        "expected required",
		"ssl.enabled.protocols=TLSv1.1":              "must include",
		"ssl.cipher.suites=TLS_RSA_WITH_NULL_SHA":    "no suite",
		"ssl.principal.mapping.rules=RULE:(?!a)/b/":  "look around",
		"principal.builder.class=Mine":               "cannot honour",
		sasl + "sasl.enabled.mechanisms=":            "GSSAPI",
		sasl + "sasl.enabled.mechanisms=OAUTHBEARER": "unsigned tokens",
		sasl + "sasl.enabled.mechanisms=NTLM":        "does not speak",
		plain + " required;":                         "must list the users",
		plain + ` required user_a="` + secret:        "final semicolon",
		plain + ` required user_a="` + secret + `";`: "sasl.mechanism.inter.broker.protocol",
		"zookeeper.set.acl=true":                     "no identity",
		"zookeeper.ssl.client.enable=ture":           "true or false",
		"zookeeper.digest.password=" + secret:        "set both",
		"authorizer.class.name=kafka.security.authorizer.AclAuthorizer|super.users=root": "not a principal",
	} {
		entries := inline(server, authority)
		for entry := range strings.SplitSeq(file, "|") {
			name, value, _ := strings.Cut(entry, "=")
			entries[name] = value
		}
		if _, err := load(entries); err == nil {
			t.Errorf("%s is accepted", file)
		} else {
			wantIn(t, err.Error(), want)
		}
	}
}

func TestNamesAreSpeltAsInJava(t *testing.T) {
	attribute := func(value string, id ...int) pkix.RelativeDistinguishedNameSET {
		return pkix.RelativeDistinguishedNameSET{{Type: id, Value: value}}
	}
	subject := must(asn1.Marshal(pkix.RDNSequence{
		attribute("a", 2, 5, 4, 3), attribute("org", 0, 9, 2342, 19200300, 100, 1, 25), attribute(" Shop, Inc", 2, 5, 4, 10), attribute("x", 1, 2, 840, 113549, 1, 9, 1),
	}))
	wantIn(t, must(distinguishedName(&x509.Certificate{RawSubject: subject})), `1.2.840.113549.1.9.1=#130178,O=\ Shop\, Inc,DC=org,CN=a`)

	rules := must(parseNameRules(`RULE:^CN=(.*?),OU=Services.*$/$1/, RULE:^CN=(.*?),OU=(.*?)$/$1@$2x\/$7/U,DEFAULT`))
	for name, want := range map[string]Principal{"CN=a,OU=Services,O=b": "User:a", "CN=a,OU=b": "User:A@BX/$7", "O=b": "User:O=b"} {
		if got := must(rules.principal(name)); got != want {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
}

func FuzzNameRules(f *testing.F) {
	f.Add(`RULE:^CN=(.*?),OU=(.*)$/$1@${2}/L,DEFAULT`, "CN=a,OU=b")
	f.Fuzz(func(t *testing.T, text, name string) {
		if rules, err := parseNameRules(text); err == nil {
			if principal, err := rules.principal(name); err == nil != strings.HasPrefix(string(principal), "User:") {
				t.Errorf("got %q and %v", principal, err)
			}
		}
	})
}

func FuzzPEM(f *testing.F) {
	own := inline(server, authority)
	f.Add(own["ssl.keystore.key"] + own["ssl.keystore.certificate.chain"])
	f.Fuzz(func(t *testing.T, text string) {
		if identity, err := (store{origin: "fuzz", content: "-----BEGIN " + text}).identity(); err == nil && identity.Leaf == nil {
			t.Error("a key has no certificate")
		}
	})
}
