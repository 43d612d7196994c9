package auth

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"strings"
	"time"
)

// Mechanism is a SASL mechanism, by its name on the wire.
type Mechanism string

// The mechanisms that Klamm speaks.
const (
	Plain       Mechanism = "PLAIN"
	SCRAMSHA256 Mechanism = "SCRAM-SHA-256"
	SCRAMSHA512 Mechanism = "SCRAM-SHA-512"
	GSSAPI      Mechanism = "GSSAPI" // Kerberos, and Kafka's default
	OAuthBearer Mechanism = "OAUTHBEARER"
)

func parseMechanism(setting, name string) (Mechanism, error) {
	switch mechanism := cmp.Or(Mechanism(name), GSSAPI); mechanism {
	case Plain, SCRAMSHA256, SCRAMSHA512, GSSAPI, OAuthBearer:
		return mechanism, nil
	}
	return "", fmt.Errorf("%s asks for %s, which Klamm does not speak; use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, GSSAPI or OAUTHBEARER", setting, name)
}

// Exchange is the server's side of one login.
type Exchange interface {
	// Step answers the client's next message. The principal is empty until the
	// client has proved who it is. An error ends the login, and may be shown to the client.
	Step(message []byte) (answer []byte, principal Principal, err error)
}

// SessionLifetime shortens how long a login holds to what is left of the credential, if the finished exchange had one
// that expires (KIP-368). Zero is for good.
func SessionLifetime(exchange Exchange, lifetime time.Duration) time.Duration {
	bearer, expires := exchange.(*bearerExchange)
	if !expires {
		return lifetime
	}
	left := max(time.Until(bearer.expiry), time.Millisecond)
	return min(left, cmp.Or(lifetime, left))
}

var (
	// errCredentials does not tell an unknown user from a wrong password.
	errCredentials   = errors.New("the user name or the password is wrong")
	errImpersonation = errors.New("the authorization id differs from the user name")
)

// plainUsers holds the hashes of passwords, which take the same time to compare whatever their lengths.
type plainUsers map[string][sha256.Size]byte

func plainUsersOf(jaasOptions map[string]string) plainUsers {
	users := plainUsers{}
	for option, password := range jaasOptions {
		if user, isUser := strings.CutPrefix(option, "user_"); isUser && user != "" && password != "" {
			users[user] = sha256.Sum256([]byte(password))
		}
	}
	return users
}

// Step implements Exchange, by RFC 4616.
func (u plainUsers) Step(message []byte) ([]byte, Principal, error) {
	fields := strings.SplitN(string(message), "\x00", 4)
	if len(fields) != 3 {
		return nil, "", errors.New("the message is not one of PLAIN")
	}
	actingAs, user, offered := fields[0], fields[1], sha256.Sum256([]byte(fields[2]))
	wanted, known := u[user]
	switch {
	case subtle.ConstantTimeCompare(offered[:], wanted[:]) != 1 || !known:
		return nil, "", errCredentials
	case actingAs != "" && actingAs != user:
		return nil, "", errImpersonation
	}
	return []byte{}, User(user), nil
}
