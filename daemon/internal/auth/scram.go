package auth

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"regexp"
	"strings"
	"sync"
)

// decoyIterations is Kafka's default, so that an unknown user looks like any other.
const decoyIterations = 4096

// Credential is what a server keeps in place of a SCRAM user's password.
type Credential struct {
	Salt, StoredKey, ServerKey []byte
	Iterations                 int
}

// Users is the SCRAM users that a broker knows. The zero value knows none.
type Users struct {
	credentials sync.Map // user name to map[Mechanism]Credential
}

// Set replaces a user's credentials. With none, the user is forgotten.
func (u *Users) Set(user string, credentials map[Mechanism]Credential) {
	if len(credentials) == 0 {
		u.credentials.Delete(user)
	} else {
		u.credentials.Store(user, credentials)
	}
}

// Names lists the users.
func (u *Users) Names() (names []string) {
	for name := range u.credentials.Range {
		names = append(names, name.(string))
	}
	return names
}

var decoySeed = rand.Text()

// credential makes up a steady one, which no password fits, for a user who has none.
func (u *Users) credential(user string, mechanism Mechanism) Credential {
	stored, _ := u.credentials.Load(user)
	credentials, _ := stored.(map[Mechanism]Credential)
	if credential, found := credentials[mechanism]; found {
		return credential
	}
	salt := sha256.Sum256([]byte(decoySeed + string(mechanism) + user))
	return Credential{Salt: salt[:], Iterations: decoyIterations}
}

// scramExchange follows RFC 5802. It is not a library's, because those turn away
// librdkafka before 2.6.1, which repeats its own nonce in front of the joint one.
type scramExchange struct {
	mechanism Mechanism
	users     *Users

	user, header, nonce string
	credential          Credential
	transcript          string // empty before the first message
}

const scramName = `((?:[^\x00=,]|=2C|=3D)+)`

var (
	scramFirst = regexp.MustCompile(`^([ny],(?:a=` + scramName + `)?,)(n=` + scramName + `,r=([!-+\--~]+)((?:,[A-Za-z]+=[^,]*)*))$`)
	scramFinal = regexp.MustCompile(`^(c=([^,]*),r=([^,]*)(?:,[A-Za-z]+=[^,]*)*),p=([^,]*)$`)
	scramNames = strings.NewReplacer("=2C", ",", "=3D", "=")

	errNotSCRAM = errors.New("the message is not one of SCRAM")
)

// Step implements Exchange.
func (e *scramExchange) Step(message []byte) ([]byte, Principal, error) {
	if e.transcript == "" {
		challenge, err := e.challenge(string(message))
		return challenge, "", err
	}
	signature, err := e.verify(string(message))
	if err != nil {
		return nil, "", err
	}
	return signature, User(e.user), nil
}

func (e *scramExchange) challenge(message string) ([]byte, error) {
	parts := scramFirst.FindStringSubmatch(message)
	if parts == nil {
		return nil, errNotSCRAM
	}
	header, actingAs, bare, user, nonce, extensions := parts[1], parts[2], parts[3], parts[4], parts[5], parts[6]
	if actingAs != "" && actingAs != user {
		return nil, errImpersonation
	}
	if strings.Contains(strings.ToLower(extensions), ",tokenauth=true") {
		return nil, errors.New("delegation tokens are not supported")
	}
	e.user, e.header, e.nonce = scramNames.Replace(user), header, nonce+rand.Text()
	e.credential = e.users.credential(e.user, e.mechanism)
	challenge := fmt.Sprintf("r=%s,s=%s,i=%d", e.nonce, base64.StdEncoding.EncodeToString(e.credential.Salt), e.credential.Iterations)
	e.transcript = bare + "," + challenge + ","
	return []byte(challenge), nil
}

func (e *scramExchange) verify(message string) ([]byte, error) {
	parts := scramFinal.FindStringSubmatch(message)
	if parts == nil || parts[2] != base64.StdEncoding.EncodeToString([]byte(e.header)) || !strings.HasSuffix(parts[3], e.nonce) {
		return nil, errNotSCRAM
	}
	newHash := map[Mechanism]func() hash.Hash{SCRAMSHA256: sha256.New, SCRAMSHA512: sha512.New}[e.mechanism]
	sign := func(key []byte) []byte {
		mac := hmac.New(newHash, key)
		mac.Write([]byte(e.transcript + parts[1]))
		return mac.Sum(nil)
	}
	clientKey := sign(e.credential.StoredKey)
	proof, err := base64.StdEncoding.DecodeString(parts[4])
	if err != nil || len(proof) != len(clientKey) {
		return nil, errNotSCRAM
	}
	subtle.XORBytes(clientKey, clientKey, proof)
	digest := newHash()
	digest.Write(clientKey)
	if !hmac.Equal(digest.Sum(nil), e.credential.StoredKey) {
		return nil, errCredentials
	}
	return []byte("v=" + base64.StdEncoding.EncodeToString(sign(e.credential.ServerKey))), nil
}
