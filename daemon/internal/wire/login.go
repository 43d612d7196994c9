package wire

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/routine"
)

// loginTimeout is how long a client may take over TLS and SASL together.
const loginTimeout = 15 * time.Second

var errSlowLogin = fmt.Errorf("the client did not authenticate within %v", loginTimeout)

// login is the SASL session of a connection.
type login struct {
	mechanism auth.Mechanism // empty until the client has logged in
	expires   time.Time      // zero for never
}

// admit returns once the client has got through the listener's gate.
func (c *connection) admit(ctx context.Context) error {
	defer c.hurry()()
	socket, principal, err := c.gate.Greet(ctx, c.socket)
	if err != nil {
		return err
	}
	c.attach(socket)
	c.caller.Principal = principal
	if len(c.gate.Mechanisms) == 0 {
		return nil
	}
	for c.login = new(login); err == nil && c.login.mechanism == ""; {
		err = c.serveRequest(ctx)
	}
	return err
}

func (c *connection) hurry() (stop func() bool) {
	return time.AfterFunc(loginTimeout, func() { c.abort(errSlowLogin) }).Stop
}

// checkLogin judges a request by its first bytes.
func (c *connection) checkLogin(h header, bodyBytes int) error {
	switch loggedIn := c.login.mechanism != ""; {
	case !loggedIn && h.key != kmsg.ApiVersions:
		return fmt.Errorf("the client sent %s without logging in; check its security.protocol", h.key.Name())
	case !loggedIn:
		return c.checkLoginFrame(bodyBytes)
	case !c.login.expires.IsZero() && time.Now().After(c.login.expires):
		return errors.New("the client did not log in again within connections.max.reauth.ms")
	}
	return nil
}

func (c *connection) checkLoginFrame(sizeBytes int) error {
	if sizeBytes > c.gate.FrameBytesMax {
		return fmt.Errorf("%d bytes is over the limit of %d for a message while logging in", sizeBytes, c.gate.FrameBytesMax)
	}
	return nil
}

// readLoginRequest reads the rest of a request that must be the given step of a login.
func (c *connection) readLoginRequest(ctx context.Context, h *header, bodyBytes int, step kmsg.Key) (kmsg.Request, error) {
	if h.key != step {
		return nil, fmt.Errorf("the client sent %s in the middle of logging in", h.key.Name())
	}
	if _, err := c.server.handler.Admit(h.key, h.version); err != nil {
		return nil, err
	}
	frame, err := c.readLoginFrame(ctx, bodyBytes)
	if err != nil {
		return nil, err
	}
	request, encoded, err := openRequest(h, frame, false, &c.caller)
	if err != nil {
		return nil, err
	}
	if _, err := weigh(request, encoded); err != nil {
		return nil, err
	}
	return request, decodeRequest(request, encoded)
}

func (c *connection) readLoginFrame(ctx context.Context, sizeBytes int) ([]byte, error) {
	if err := c.checkLoginFrame(sizeBytes); err != nil {
		return nil, err
	}
	var received body
	defer received.release()
	if err := c.receive(ctx, &received, sizeBytes, c.server.clients); err != nil {
		return nil, err
	}
	return received.keep(), nil
}

// logIn answers a SaslHandshake and conducts the exchange that follows it, for the first time or again.
func (c *connection) logIn(ctx context.Context, h header, bodyBytes int) error {
	defer c.hurry()()
	request, err := c.readLoginRequest(ctx, &h, bodyBytes, kmsg.SASLHandshake)
	if err != nil {
		return err
	}
	mechanism := auth.Mechanism(request.(*kmsg.SASLHandshakeRequest).Mechanism)
	exchange, lifetime := c.gate.Begin(mechanism)
	response := request.ResponseKind().(*kmsg.SASLHandshakeResponse)
	response.SupportedMechanisms = c.gate.Mechanisms
	switch {
	case exchange == nil:
		response.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		err = fmt.Errorf("the client asks for SASL mechanism %.40q, and the listener has %v", mechanism, c.gate.Mechanisms)
	case c.login.mechanism != "" && (c.login.mechanism != mechanism || h.version == 0):
		response.ErrorCode = kerr.IllegalSaslState.Code
		err = errors.New("logging in again takes SaslHandshake v1 and the same mechanism")
	}
	if err = errors.Join(err, c.send(ctx, pendingReply{h, Reply{Response: response}})); err != nil {
		return err
	}

	var principal auth.Principal
	for principal == "" && err == nil {
		if h.version == 0 {
			principal, err = c.stepBare(ctx, exchange)
		} else {
			principal, err = c.stepInRequest(ctx, exchange, lifetime)
		}
	}
	if err != nil {
		return err
	}
	c.caller.Principal, *c.login = principal, login{mechanism, deadlineAfter(auth.SessionLifetime(exchange, lifetime))}
	return nil
}

// step keeps a connection to the user that it began as, and is slow to say no.
func (c *connection) step(ctx context.Context, exchange auth.Exchange, message []byte) ([]byte, auth.Principal, error) {
	answer, principal, err := exchange.Step(message)
	if principal != "" && c.login.mechanism != "" && principal != c.caller.Principal {
		err = errors.New("a connection cannot change its user")
	}
	if err == nil {
		return answer, principal, nil
	}
	routine.Pause(ctx, c.gate.FailureDelay)
	return nil, "", fmt.Errorf("authentication failed: %w", err)
}

func (c *connection) stepInRequest(ctx context.Context, exchange auth.Exchange, lifetime time.Duration) (auth.Principal, error) {
	h, bodyBytes, err := c.readPreamble()
	if err != nil {
		return "", err
	}
	request, err := c.readLoginRequest(ctx, &h, bodyBytes, kmsg.SASLAuthenticate)
	if err != nil {
		return "", err
	}
	answer, principal, err := c.step(ctx, exchange, request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes)
	response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
	response.SASLAuthBytes = answer
	if err != nil {
		response.ErrorCode, response.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new(err.Error())
	} else if principal != "" {
		response.SessionLifetimeMillis = auth.SessionLifetime(exchange, lifetime).Milliseconds()
	}
	return principal, errors.Join(err, c.send(ctx, pendingReply{h, Reply{Response: response}}))
}

// stepBare serves clients of SaslHandshake v0, whose messages have a size and no header. A failure is told only by hanging up.
func (c *connection) stepBare(ctx context.Context, exchange auth.Exchange) (auth.Principal, error) {
	var size [4]byte
	if _, err := io.ReadFull(c.reader, size[:]); err != nil {
		return "", err
	}
	message, err := c.readLoginFrame(ctx, int(binary.BigEndian.Uint32(size[:])&(1<<31-1)))
	if err != nil {
		return "", err
	}
	answer, principal, err := c.step(ctx, exchange, message)
	if err == nil {
		_, err = c.socket.Write(kbin.AppendBytes(nil, answer))
	}
	return principal, err
}

// logIn authenticates this broker to another, if their listener asks for it.
func (c *Client) logIn(ctx context.Context, dialer auth.Dialer, address string) error {
	if dialer.SASL == nil {
		return nil
	}
	began := time.Now()
	handshake := &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: dialer.SASL.Name()}
	response, err := c.exchange(ctx, handshake)
	if err != nil {
		return err
	}
	if offer := response.(*kmsg.SASLHandshakeResponse); offer.ErrorCode != 0 || !slices.Contains(offer.SupportedMechanisms, handshake.Mechanism) {
		return fmt.Errorf("it takes the SASL mechanisms %v, not %s; check sasl.mechanism.inter.broker.protocol", offer.SupportedMechanisms, handshake.Mechanism)
	}
	session, message, err := dialer.SASL.Authenticate(ctx, address)
	for done := false; err == nil && !done; {
		step := &kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: message}
		if response, err = c.exchange(ctx, step); err != nil {
			return err
		}
		answer := response.(*kmsg.SASLAuthenticateResponse)
		if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
			return fmt.Errorf("it refuses this broker's login; check the listener's sasl.jaas.config: %w", err)
		}
		if lifetime := time.Duration(answer.SessionLifetimeMillis) * time.Millisecond; lifetime > 0 {
			c.redialAt = began.Add(lifetime - lifetime/4)
		}
		done, message, err = session.Challenge(answer.SASLAuthBytes)
	}
	return err
}
