package wire

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/config"
)

// whoAmI names the caller as the cluster id.
type whoAmI struct{ handlerFunc }

func (whoAmI) Handle(_ context.Context, caller *Caller, request kmsg.Request) (Reply, error) {
	response := request.ResponseKind()
	if metadata, ok := response.(*kmsg.MetadataResponse); ok {
		metadata.ClusterID = new(string(caller.Principal))
	}
	return Reply{Response: response}, nil
}

// guest is the client's end of a connection to a listener with PLAIN, whose logins last for a minute.
type guest struct{ net.Conn }

func withGuest(t *testing.T, name string, test func(*testing.T, guest)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			log, settings := slog.New(slog.DiscardHandler), config.NewLive(must(config.Parse(map[string]string{
				"listeners": "PLAINTEXT://:1,SASL_PLAINTEXT://:2", "sasl.enabled.mechanisms": "PLAIN", "connections.max.reauth.ms": "60000",
				"listener.name.sasl_plaintext.plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="a" user_bob="b";`,
			})))
			near, far := net.Pipe()
			gate := must(auth.Load(settings, log)).Gates["SASL_PLAINTEXT"]
			go newConnection(NewServer(whoAmI{}, settings, log), "SASL_PLAINTEXT", gate, far, new(accepted)).serve(t.Context())
			test(t, guest{near})
		})
	})
}

func (g guest) exchange(frame []byte) (answer []byte, err error) {
	if _, err := g.Write(frame); err != nil {
		return nil, io.EOF
	}
	var size uint32
	if err := binary.Read(g, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	answer = make([]byte, size)
	_, err = io.ReadFull(g, answer)
	return answer, err
}

func (g guest) ask(request kmsg.Request) (kmsg.Response, error) {
	response := request.ResponseKind()
	answer, err := g.exchange(frame(request, 1))
	if err == nil {
		err = response.ReadFrom(answer[4:])
	}
	return response, err
}

func (g guest) shake(version int16, mechanism string) error {
	return kerr.ErrorForCode(must(g.ask(&kmsg.SASLHandshakeRequest{Version: version, Mechanism: mechanism})).(*kmsg.SASLHandshakeResponse).ErrorCode)
}

func (g guest) logIn(message string) error {
	must(0, g.shake(1, "PLAIN"))
	response, err := g.ask(&kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: []byte(message)})
	return errors.Join(err, kerr.ErrorForCode(response.(*kmsg.SASLAuthenticateResponse).ErrorCode))
}

// expect takes an empty principal to mean that the server hangs up.
func (g guest) expect(t *testing.T, got, want error, principal string) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	served := ""
	if response, err := g.ask(&kmsg.MetadataRequest{Version: 2}); err == nil {
		served = "as " + *response.(*kmsg.MetadataResponse).ClusterID
	}
	if principal == "" && served != "" || principal != "" && served != "as "+principal {
		t.Errorf("served %q, want %q", served, principal)
	}
}

func TestLogins(t *testing.T) {
	const ann = "\x00ann\x00a"
	withGuest(t, "only ApiVersions comes before", func(t *testing.T, g guest) {
		_, err := g.ask(&kmsg.ApiVersionsRequest{})
		g.expect(t, err, nil, "")
	})
	withGuest(t, "nothing comes between", func(t *testing.T, g guest) { g.expect(t, g.shake(1, "PLAIN"), nil, "") })
	withGuest(t, "another mechanism", func(t *testing.T, g guest) { g.expect(t, g.shake(1, "GSSAPI"), kerr.UnsupportedSaslMechanism, "") })
	withGuest(t, "a wrong password", func(t *testing.T, g guest) { g.expect(t, g.logIn("\x00ann\x00b"), kerr.SaslAuthenticationFailed, "") })
	withGuest(t, "a large frame", func(t *testing.T, g guest) { g.expect(t, g.logIn(string(make([]byte, 17<<10))), io.EOF, "") })
	withGuest(t, "bare messages after handshake v0", func(t *testing.T, g guest) {
		must(0, g.shake(0, "PLAIN"))
		_, err := g.exchange(kbin.AppendBytes(nil, []byte(ann)))
		g.expect(t, err, nil, "User:ann")
	})
	withGuest(t, "silence", func(t *testing.T, g guest) {
		began := time.Now()
		if _, err := g.Read(make([]byte, 1)); !errors.Is(err, io.EOF) || time.Since(began) != loginTimeout {
			t.Errorf("%v after %v", err, time.Since(began))
		}
	})
	withGuest(t, "a login lasts while it is renewed", func(t *testing.T, g guest) {
		for range 3 {
			err := g.logIn(ann)
			time.Sleep(59 * time.Second)
			g.expect(t, err, nil, "User:ann")
		}
		time.Sleep(2 * time.Second)
		g.expect(t, nil, nil, "")
	})
	withGuest(t, "the user cannot change", func(t *testing.T, g guest) {
		g.expect(t, g.logIn(ann), nil, "User:ann")
		g.expect(t, g.logIn("\x00bob\x00b"), kerr.SaslAuthenticationFailed, "")
	})
}
