package auth

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
)

// ErrRejected matches the errors of a handshake that failed for its certificates, and so is not worth repeating.
var ErrRejected = errors.New("the TLS handshake failed")

// Dialer is the client's side of a security protocol. The zero Dialer speaks plaintext.
type Dialer struct {
	Protocol meta.SecurityProtocol
	// SASL is how to log in on each new connection; nil if the protocol has none.
	SASL    sasl.Mechanism
	keyring *keyring
}

// NewDialer reads Kafka's client properties.
func NewDialer(entries map[string]string) (Dialer, error) {
	p := PropertiesOf(entries)
	name := cmp.Or(p.get("security.protocol"), meta.Plaintext.String())
	protocol, known := meta.ParseSecurityProtocol(strings.ToUpper(name))
	if !known {
		return Dialer{}, fmt.Errorf("security.protocol cannot be %q: expected PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL", name)
	}
	d := Dialer{Protocol: protocol}
	var tlsErr, saslErr error
	if usesTLS(protocol) {
		d.keyring, tlsErr = newKeyring(p, slog.New(slog.DiscardHandler))
	}
	if usesSASL(protocol) {
		var mechanism Mechanism
		if mechanism, saslErr = parseMechanism("sasl.mechanism", p.get("sasl.mechanism")); saslErr == nil {
			var jaas JAASContext
			if jaas, saslErr = CommandJVM().ClientContext(p); saslErr == nil {
				d.SASL, saslErr = loginOf(mechanism, p, jaas, CommandJVM())
			}
		}
	}
	// Kafka's clients never read the settings of a protocol that they do not use.
	inUse := maps.Clone(entries)
	maps.DeleteFunc(inUse, func(name, _ string) bool {
		return strings.HasPrefix(name, "ssl.") && !usesTLS(protocol) || strings.HasPrefix(name, "sasl.") && !usesSASL(protocol)
	})
	return d, errors.Join(config.CheckClientSecurity(inUse), tlsErr, saslErr)
}

func usesTLS(p meta.SecurityProtocol) bool  { return p == meta.SSL || p == meta.SASLSSL }
func usesSASL(p meta.SecurityProtocol) bool { return p == meta.SASLPlaintext || p == meta.SASLSSL }

func loginOf(mechanism Mechanism, p Properties, jaas JAASContext, jvm JVM) (sasl.Mechanism, error) {
	switch mechanism {
	case OAuthBearer:
		return newBearerLogin(p, jaas)
	case GSSAPI:
		return newKafkaKerberosLogin(p, jaas, jvm)
	default:
		login, err := passwordLoginOf(mechanism, jaas)
		return login, within(jaas.Origin, err)
	}
}

// noCredential makes a failure to get a token or a ticket count as a refused login, and not as a broker that is down.
func noCredential(err error) error {
	if err == nil {
		return nil
	}
	return meta.Refuse(kerr.SaslAuthenticationFailed, "%v", err)
}

func passwordLoginOf(mechanism Mechanism, jaas JAASContext) (sasl.Mechanism, error) {
	options, err := jaas.passwordOptions(mechanism)
	if err != nil {
		return nil, err
	}
	user, password := options["username"], options["password"]
	switch {
	case user == "" || password == "":
		return nil, errors.New(`it needs username="..." and password="..." to log in with`)
	case mechanism == Plain:
		return plain.Auth{User: user, Pass: password}.AsMechanism(), nil
	case mechanism == SCRAMSHA256:
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism(), nil
	}
	return scram.Auth{User: user, Pass: password}.AsSha512Mechanism(), nil
}

// Dial connects, and completes the TLS handshake if the protocol has one. SASL is left to the caller.
func (d Dialer) Dial(ctx context.Context, address string) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil || d.keyring == nil {
		return socket, err
	}
	host, _, _ := net.SplitHostPort(address) // it has just been dialled
	secured := newTLSConn(tls.Client, socket, d.keyring.clientConfig(host))
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = socket.Close() // the handshake's error says more
		if IsAlert(err) {
			return nil, fmt.Errorf("%w: %w", ErrRejected, err)
		} else if !errors.Is(err, ErrRejected) {
			err = &net.OpError{Op: "dial", Net: "tcp", Err: fmt.Errorf("no TLS handshake (does that port speak TLS?): %w", err)}
		}
		return nil, err
	}
	return secured, nil
}

// IsAlert reports whether the far end broke off TLS. Under TLS 1.3 a client learns
// only at its first read that its certificate was refused.
func IsAlert(err error) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	return ok && failed.Op == "remote error"
}
