package auth

import (
	"context"
	"crypto/md5" //nolint:gosec // It is the only way in which ZooKeeper takes a password by SASL.
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"golang.org/x/text/encoding/charmap"
)

// digestURI is the service and the server's name. Every ZooKeeper goes by this one.
const digestURI = "zookeeper/zk-sasl-md5"

// digestLogin is the client's side of DIGEST-MD5 (RFC 2831), as a sasl.Mechanism.
type digestLogin struct{ user, password string }

func (digestLogin) Name() string { return "DIGEST-MD5" }

func (d digestLogin) Authenticate(context.Context, string) (sasl.Session, []byte, error) {
	return &digestSession{digestLogin: d, uri: digestURI, nonce: rand.Text()}, []byte{}, nil
}

type digestSession struct {
	digestLogin
	uri, nonce string
	proof      string // that the server must give, once it has been answered
}

var (
	digestField   = regexp.MustCompile(`([\w-]+)=(?:"([^"\\]*)"|([^,"]*))`)
	digestEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
)

func (s *digestSession) Challenge(message []byte) (done bool, answer []byte, _ error) {
	fields := map[string]string{}
	for _, field := range digestField.FindAllStringSubmatch(string(message), -1) {
		fields[field[1]] = field[2] + field[3]
	}
	switch {
	case s.proof != "" && fields["rspauth"] != s.proof:
		return false, nil, errors.New("the server does not know the password")
	case s.proof != "":
		return true, nil, nil
	case fields["nonce"] == "":
		return false, nil, errors.New("the server does not offer DIGEST-MD5")
	}
	hash := func(parts ...string) [md5.Size]byte { return md5.Sum([]byte(strings.Join(parts, ":"))) } //nolint:gosec // as above
	inHex := func(parts ...string) string { return fmt.Sprintf("%x", hash(parts...)) }
	const count, protection = "00000001", "auth"
	secret := hash(latin1IfPossible(s.user), fields["realm"], latin1IfPossible(s.password))
	sign := func(method string) string {
		return inHex(inHex(string(secret[:]), fields["nonce"], s.nonce), fields["nonce"], count, s.nonce, protection, inHex(method, s.uri))
	}
	s.proof = sign("")
	return false, fmt.Appendf(nil, `charset=utf-8,username="%s",realm="%s",nonce="%s",nc=%s,cnonce="%s",digest-uri="%s",response=%s,qop=%s`,
		digestEscapes.Replace(s.user), fields["realm"], fields["nonce"], count, s.nonce, s.uri, sign("AUTHENTICATE"), protection), nil
}

// latin1IfPossible is how the RFC has names and passwords hashed.
func latin1IfPossible(text string) string {
	if encoded, err := charmap.ISO8859_1.NewEncoder().String(text); err == nil {
		return encoded
	}
	return text
}
