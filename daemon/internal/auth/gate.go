package auth

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
)

// loginFrameBytesMax is ample for PLAIN and SCRAM. Kafka's default, 512 KiB, is sized for Kerberos.
const loginFrameBytesMax = 16 << 10

// Gate is the server's side of a listener's security protocol. The zero Gate lets everyone in as Anonymous.
type Gate struct {
	// Mechanisms is empty unless clients must log in by SASL.
	Mechanisms []string
	// FrameBytesMax bounds what a client can send before it has logged in.
	FrameBytesMax int
	// FailureDelay slows the guessing of passwords.
	FailureDelay time.Duration

	keyring    *keyring
	clientAuth tls.ClientAuthType
	names      nameRules
	logins     map[Mechanism]login
}

type login struct {
	begin    func() Exchange
	lifetime time.Duration
}

func newGate(settings *config.Live, listener meta.Endpoint, users *Users, log *slog.Logger) (*Gate, error) {
	g := &Gate{}
	var tlsErr, saslErr error
	if usesTLS(listener.Protocol) {
		tlsErr = g.requireTLS(settings, listener, log)
	}
	if usesSASL(listener.Protocol) {
		saslErr = g.requireSASL(settings, listener.Listener, users)
	}
	return g, errors.Join(tlsErr, saslErr)
}

// listenerProperties prefers the settings that name the listener to the general ones.
func listenerProperties(settings *config.Live, listener string) Properties {
	return func(name string) (string, bool) {
		broker := settings.Broker()
		if value, set := broker.Security(config.ListenerPrefix(listener) + name); set {
			return value, true
		}
		return broker.Security(name)
	}
}

func (g *Gate) requireTLS(settings *config.Live, listener meta.Endpoint, log *slog.Logger) error {
	p := listenerProperties(settings, listener.Listener)
	var storesErr, namesErr, demandErr error
	g.keyring, storesErr = newKeyring(p, log.With("listener", listener.Listener))
	if storesErr == nil && g.keyring.current.identity == nil {
		storesErr = errors.New("TLS needs a certificate; set ssl.keystore.location")
	}
	demand := p.get("ssl.client.auth")
	if usesSASL(listener.Protocol) {
		// As in Kafka, the general setting passes over listeners with SASL, and the login names the client.
		demand, _ = settings.Broker().Security(config.ListenerPrefix(listener.Listener) + "ssl.client.auth")
	} else {
		g.names, namesErr = parseNameRules(p.get("ssl.principal.mapping.rules"))
	}
	switch strings.ToLower(demand) {
	case "required":
		g.clientAuth = tls.RequireAndVerifyClientCert
	case "requested":
		g.clientAuth = tls.VerifyClientCertIfGiven
	case "none", "":
	default:
		demandErr = fmt.Errorf("ssl.client.auth cannot be %q: expected required, requested or none", demand)
	}
	return errors.Join(storesErr, namesErr, demandErr)
}

func (g *Gate) requireSASL(settings *config.Live, listener string, users *Users) error {
	p := listenerProperties(settings, listener)
	frameBytesMax, sizeErr := p.count("sasl.server.max.receive.size", loginFrameBytesMax)
	delay, delayErr := p.millis("connection.failed.authentication.delay.ms", 100*time.Millisecond)
	g.FrameBytesMax, g.FailureDelay = int(min(frameBytesMax, loginFrameBytesMax)), delay
	g.Mechanisms, g.logins = config.SplitList(p.get("sasl.enabled.mechanisms")), map[Mechanism]login{}
	faults := []error{sizeErr, delayErr}
	if len(g.Mechanisms) == 0 {
		_, err := parseMechanism("sasl.enabled.mechanisms", "")
		faults = append(faults, err)
	}
	for _, name := range g.Mechanisms {
		mechanism, err := parseMechanism("sasl.enabled.mechanisms", name)
		if err == nil {
			g.logins[mechanism], err = newLogin(settings, listener, mechanism, users)
		}
		faults = append(faults, err)
	}
	return errors.Join(faults...)
}

func mechanismSetting(listener string, mechanism Mechanism, name string) string {
	return config.ListenerPrefix(listener) + strings.ToLower(string(mechanism)) + "." + name
}

func newLogin(settings *config.Live, listener string, mechanism Mechanism, users *Users) (login, error) {
	file := Properties(settings.Broker().Security)
	general, generalErr := listenerProperties(settings, listener).millis("connections.max.reauth.ms", 0)
	lifetime, ownErr := file.millis(mechanismSetting(listener, mechanism, "connections.max.reauth.ms"), general)
	l := login{lifetime: lifetime, begin: func() Exchange { return &scramExchange{mechanism: mechanism, users: users} }}

	jaas, jaasErr := BrokerJVM().ServerContext(file, listener, mechanism)
	if jaasErr != nil {
		return l, errors.Join(generalErr, ownErr, jaasErr)
	}
	var options map[string]string
	if len(jaas.Modules) > 0 {
		options, jaasErr = jaas.passwordOptions(mechanism)
	}
	if mechanism == Plain {
		known := plainUsersOf(options)
		l.begin = func() Exchange { return known }
		if jaasErr == nil && len(known) == 0 {
			jaasErr = errors.New(`it must list the users of PLAIN, each as user_NAME="password"`)
		}
	}
	return l, errors.Join(generalErr, ownErr, within(jaas.Origin, jaasErr))
}

// Greet completes the TLS handshake, if the listener has one, and says whom the client's certificate names.
func (g *Gate) Greet(ctx context.Context, socket net.Conn) (net.Conn, Principal, error) {
	if g.keyring == nil {
		return socket, Anonymous, nil
	}
	secured := tls.Server(socket, g.keyring.serverConfig(g.clientAuth))
	if err := secured.HandshakeContext(ctx); err != nil {
		if _, notTLS := errors.AsType[tls.RecordHeaderError](err); notTLS {
			return nil, "", errors.New("the client does not speak TLS to a listener that does; check its security.protocol")
		}
		return nil, "", fmt.Errorf("TLS handshake: %w", err)
	}
	certificates := secured.ConnectionState().PeerCertificates
	if len(certificates) == 0 || g.names == nil {
		return secured, Anonymous, nil
	}
	name, err := distinguishedName(certificates[0])
	if err != nil {
		return nil, "", err
	}
	principal, err := g.names.principal(name)
	return secured, principal, err
}

// Begin starts a login, which will hold for lifetime, or for good if that is zero. The Exchange is nil if the mechanism is not enabled.
func (g *Gate) Begin(mechanism Mechanism) (_ Exchange, lifetime time.Duration) {
	login, enabled := g.logins[mechanism]
	if !enabled {
		return nil, 0
	}
	return login.begin(), login.lifetime
}
