package auth

import (
	"cmp"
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

// What a stranger may make a broker read. Tickets and tokens list their holder's groups, and so need more than passwords.
const (
	passwordFrameBytesMax = 16 << 10
	tokenFrameBytesMax    = 128 << 10
)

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
	keys     *keySet // of OAUTHBEARER
}

func newGate(settings *config.Live, listener meta.Endpoint, users *Users, log *slog.Logger) (*Gate, error) {
	g := &Gate{}
	var tlsErr, saslErr error
	if usesTLS(listener.Protocol) {
		tlsErr = g.requireTLS(settings, listener, log)
	}
	if usesSASL(listener.Protocol) {
		saslErr = g.requireSASL(settings, listener.Listener, users, log)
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

func (g *Gate) requireSASL(settings *config.Live, listener string, users *Users, log *slog.Logger) error {
	p := listenerProperties(settings, listener)
	g.Mechanisms, g.logins = config.SplitList(cmp.Or(p.get("sasl.enabled.mechanisms"), string(GSSAPI))), map[Mechanism]login{}
	var faults []error
	for _, name := range g.Mechanisms {
		mechanism, err := parseMechanism("sasl.enabled.mechanisms", name)
		if err == nil {
			g.logins[mechanism], err = newLogin(settings, listener, mechanism, users, log)
		}
		faults = append(faults, err)
	}
	if len(g.Mechanisms) == 0 { // which would stand for a listener without SASL
		faults = append(faults, errors.New("sasl.enabled.mechanisms lists none"))
	}
	needed := int64(passwordFrameBytesMax)
	if g.takes(GSSAPI) || g.takes(OAuthBearer) {
		needed = tokenFrameBytesMax
	}
	allowed, sizeErr := p.count("sasl.server.max.receive.size", needed)
	delay, delayErr := p.millis("connection.failed.authentication.delay.ms", 100*time.Millisecond)
	g.FrameBytesMax, g.FailureDelay = int(min(allowed, needed)), delay
	return errors.Join(append(faults, sizeErr, delayErr)...)
}

func mechanismSetting(listener string, mechanism Mechanism, name string) string {
	return config.ListenerPrefix(listener) + strings.ToLower(string(mechanism)) + "." + name
}

// mechanismProperties prefers the settings that name the mechanism to the listener's.
func mechanismProperties(settings *config.Live, listener string, mechanism Mechanism) Properties {
	return func(name string) (string, bool) {
		if value, set := settings.Broker().Security(mechanismSetting(listener, mechanism, name)); set {
			return value, true
		}
		return listenerProperties(settings, listener)(name)
	}
}

func newLogin(settings *config.Live, listener string, mechanism Mechanism, users *Users, log *slog.Logger) (l login, err error) {
	p, jvm := mechanismProperties(settings, listener, mechanism), BrokerJVM()
	var lifetimeErr error
	l.lifetime, lifetimeErr = p.millis("connections.max.reauth.ms", 0)
	jaas, err := jvm.ServerContext(settings.Broker().Security, listener, mechanism)
	switch {
	case err != nil:
	case mechanism == OAuthBearer:
		var validator *tokenValidator
		if validator, err = newTokenValidator(p, jaas, log); err == nil {
			l.begin, l.keys = func() Exchange { return &bearerExchange{validator: validator} }, validator.keys
		}
	case mechanism == GSSAPI:
		var service *kerberosService
		service, err = newKerberosService(p, jaas, jvm)
		l.begin = func() Exchange { return &kerberosExchange{service: service} }
	default:
		l.begin, err = passwordLogin(mechanism, jaas, users)
	}
	return l, errors.Join(lifetimeErr, err)
}

func passwordLogin(mechanism Mechanism, jaas JAASContext, users *Users) (begin func() Exchange, err error) {
	var options map[string]string
	if len(jaas.Modules) > 0 {
		options, err = jaas.passwordOptions(mechanism)
	}
	if mechanism != Plain {
		return func() Exchange { return &scramExchange{mechanism: mechanism, users: users} }, within(jaas.Origin, err)
	}
	known := plainUsersOf(options)
	if err == nil && len(known) == 0 {
		err = errors.New(`it must list the users of PLAIN, each as user_NAME="password"`)
	}
	return func() Exchange { return known }, within(jaas.Origin, err)
}

// Greet completes the TLS handshake, if the listener has one, and says whom the client's certificate names.
func (g *Gate) Greet(ctx context.Context, socket net.Conn) (net.Conn, Principal, error) {
	if g.keyring == nil {
		return socket, Anonymous, nil
	}
	secured := newTLSConn(tls.Server, socket, g.keyring.serverConfig(g.clientAuth))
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
