package auth

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	krb5 "github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/types"

	"klamm/daemon/internal/routine"
)

// SASL's GSSAPI (RFC 4752) has two parts. The client presents a ticket. Then each side sends a message that is signed
// with the ticket's key, in which they agree on no further protection. gokrb5 has the messages, and these files the steps.

const kerberosFileProperty = "java.security.krb5.conf"

// kerberosIdentity is the options of a Krb5LoginModule.
type kerberosIdentity struct {
	realms      *krb5.Config
	name        types.PrincipalName
	realm       string
	keytabPath  string // empty if the tickets come from kinit
	cachePath   string
	serviceName string
}

func kerberosIdentityOf(jaas JAASContext, jvm JVM) (id kerberosIdentity, err error) {
	defer func() { err = within(jaas.Origin, err) }()
	module, found := jaas.Module(kerberosModule)
	if !found {
		return id, fmt.Errorf("GSSAPI, which is the mechanism unless another is set, needs `%s required`", kerberosModule)
	}
	path, _ := jvm.Property(kerberosFileProperty)
	path = cmp.Or(path, "/etc/krb5.conf")
	err = routine.Contain(func() (err error) {
		id.realms, err = krb5.Load(path)
		return err
	})
	if _, harmless := errors.AsType[krb5.UnsupportedDirective](err); err != nil && !harmless {
		return id, fmt.Errorf("cannot read %s; name the file with -D%s in %s: %w", path, kerberosFileProperty, kafkaOpts, err)
	}
	options := PropertiesOf(module.Options)
	id.name, id.realm = types.ParseSPNString(options.get("principal"))
	id.realm, id.serviceName = cmp.Or(id.realm, id.realms.LibDefaults.DefaultRealm), options.get("serviceName")
	switch {
	case strings.EqualFold(options.get("useKeyTab"), "true") && options.get("principal") != "":
		id.keytabPath = strings.TrimPrefix(cmp.Or(options.get("keyTab"), id.realms.LibDefaults.DefaultKeytabName), "FILE:")
		_, err = id.keys()
		return id, err
	case strings.EqualFold(options.get("useTicketCache"), "true"):
		id.cachePath = strings.TrimPrefix(cmp.Or(options.get("ticketCache"), os.Getenv("KRB5CCNAME"), fmt.Sprint("/tmp/krb5cc_", os.Getuid())), "FILE:")
		return id, nil
	}
	return id, errors.New(`it needs useKeyTab=true keyTab="..." principal="...", or useTicketCache=true`)
}

// isAnyService is true of principal="*", which accepts tickets for every principal in the keytab.
func (id kerberosIdentity) isAnyService() bool { return id.name.PrincipalNameString() == "*" }

// keys reads the keytab each time, so that new keys need no restart.
func (id kerberosIdentity) keys() (*keytab.Keytab, error) {
	content, err := os.ReadFile(id.keytabPath)
	if err != nil {
		return nil, err
	}
	keys := keytab.New()
	if routine.Contain(func() error { return keys.Unmarshal(content) }) != nil { // The library's errors quote the keys.
		return nil, fmt.Errorf("%s is no keytab", id.keytabPath)
	}
	for _, entry := range keys.Entries {
		if id.isAnyService() || entry.Principal.Realm == id.realm && slices.Equal(entry.Principal.Components, id.name.NameString) {
			return keys, nil
		}
	}
	return nil, fmt.Errorf("%s has no key of %s@%s; klist -k lists its principals", id.keytabPath, id.name.PrincipalNameString(), id.realm)
}

// noSecurityLayer is what each side says in its signed message.
var noSecurityLayer = []byte{1, 0, 0, 0}

// wrap signs noSecurityLayer (RFC 4121, section 4.2.6.2).
func wrap(key types.EncryptionKey, sequence int64, asAcceptor bool) ([]byte, error) {
	kind, err := crypto.GetEtype(key.KeyType)
	if err != nil {
		return nil, err
	}
	token := gssapi.WrapToken{EC: uint16(kind.GetHMACBitLength() / 8), SndSeqNum: uint64(uint32(sequence)), Payload: noSecurityLayer}
	if asAcceptor {
		token.Flags = 1
	}
	if err := token.SetCheckSum(key, wrapUsage(asAcceptor)); err != nil {
		return nil, err
	}
	return token.Marshal()
}

// unwrap checks that the other side has the key too, and will do without a security layer.
func unwrap(message []byte, key types.EncryptionKey, fromAcceptor bool) error {
	var token gssapi.WrapToken
	err := token.Unmarshal(message, fromAcceptor)
	if body := len(message) - gssapi.HdrLen; err == nil && token.RRC > 0 && body > 0 { // Windows and Heimdal rotate it.
		at := gssapi.HdrLen + int(token.RRC)%body
		err = token.Unmarshal(slices.Concat(message[:gssapi.HdrLen], message[at:], message[gssapi.HdrLen:at]), fromAcceptor)
	}
	if err != nil {
		return errors.New("the signed message of GSSAPI is malformed; both sides need keys of an AES type")
	}
	if genuine, _ := token.Verify(key, wrapUsage(fromAcceptor)); !genuine { // Its error has the right checksum in it.
		return errors.New("the message of GSSAPI is not signed with the ticket's key")
	}
	if len(token.Payload) < len(noSecurityLayer) || token.Payload[0]&noSecurityLayer[0] == 0 {
		return errors.New("the other side insists on a security layer of GSSAPI; use TLS instead")
	}
	return nil
}

func wrapUsage(byAcceptor bool) uint32 {
	if byAcceptor {
		return keyusage.GSSAPI_ACCEPTOR_SEAL
	}
	return keyusage.GSSAPI_INITIATOR_SEAL
}
