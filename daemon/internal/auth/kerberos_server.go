package auth

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jcmturner/gofork/encoding/asn1"
	"github.com/jcmturner/gokrb5/v8/asn1tools"
	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana"
	"github.com/jcmturner/gokrb5/v8/iana/asnAppTag"
	"github.com/jcmturner/gokrb5/v8/iana/flags"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/iana/msgtype"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/spnego"
	"github.com/jcmturner/gokrb5/v8/types"

	"klamm/daemon/internal/routine"
)

// kerberosService accepts tickets. It never talks to a KDC.
type kerberosService struct {
	kerberosIdentity
	names localNameRules

	// A recorded login could be played again for as long as its time is within the clock skew, which is either way.
	// So those of the last two such periods are remembered. The library's cache for this starts a goroutine for good.
	mu              sync.Mutex
	recent, earlier map[[sha256.Size]byte]bool
	recentSince     time.Time
}

func newKerberosService(p Properties, jaas JAASContext, jvm JVM) (*kerberosService, error) {
	id, err := kerberosIdentityOf(jaas, jvm)
	if err != nil {
		return nil, err
	}
	if id.keytabPath == "" {
		return nil, within(jaas.Origin, errors.New("a broker needs useKeyTab=true, since only its keys can open a ticket"))
	}
	names, err := parseLocalNameRules(p.get("sasl.kerberos.principal.to.local.rules"), id.realms.LibDefaults.DefaultRealm)
	return &kerberosService{kerberosIdentity: id, names: names}, err
}

// accept returns the request with its ticket and authenticator opened.
func (s *kerberosService) accept(message []byte) (*messages.APReq, error) {
	var token spnego.KRB5Token
	if routine.Contain(func() error { return token.Unmarshal(message) }) != nil || !token.IsAPReq() {
		return nil, errors.New("the message is not one of Kerberos")
	}
	keys, err := s.keys()
	if err != nil {
		return nil, err
	}
	request, service := &token.APReq, &s.name
	if s.isAnyService() {
		service = &request.Ticket.SName
	}
	if routine.Contain(func() error { return request.Ticket.DecryptEncPart(keys, service) }) != nil {
		return nil, fmt.Errorf("the ticket for %.100q does not fit this broker's keys; check the service name, the host name and the keytab", request.Ticket.SName.PrincipalNameString())
	}
	var from types.HostAddress // Like Java, this takes a ticket from any address.
	if addresses := request.Ticket.DecryptedEncPart.CAddr; len(addresses) > 0 {
		from = addresses[0]
	}
	var valid bool
	err = routine.Contain(func() (err error) {
		valid, err = request.Verify(keys, s.realms.LibDefaults.Clockskew, from, service)
		return err
	})
	switch {
	case errors.Is(err, routine.ErrInternal) || err == nil && !valid:
		return nil, errors.New("the ticket is not valid")
	case err == nil && s.isReplay(request.EncryptedAuthenticator.Cipher):
		return nil, errors.New("this login has been seen before")
	}
	return request, err
}

func (s *kerberosService) isReplay(authenticator []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.recentSince) > 2*s.realms.LibDefaults.Clockskew {
		s.recent, s.earlier, s.recentSince = map[[sha256.Size]byte]bool{}, s.recent, time.Now()
	}
	id := sha256.Sum256(authenticator)
	seen := s.recent[id] || s.earlier[id]
	s.recent[id] = true
	return seen
}

type kerberosExchange struct {
	service *kerberosService
	request *messages.APReq
	offered bool // the signed message has been sent
}

// Step implements Exchange. The principal is the ticket's, whatever else the client asks to act as.
func (e *kerberosExchange) Step(message []byte) (answer []byte, _ Principal, err error) {
	if e.request == nil {
		if e.request, err = e.service.accept(message); err != nil {
			return nil, "", err
		}
		if len(e.request.APOptions.Bytes) > 0 && types.IsFlagSet(&e.request.APOptions, flags.APOptionMutualRequired) {
			answer, err = proveService(e.request)
			return answer, "", err
		}
	}
	ticket, key := e.request.Ticket.DecryptedEncPart, e.request.Authenticator.SubKey
	if len(key.KeyValue) == 0 {
		key = ticket.Key
	}
	if !e.offered {
		e.offered = true
		answer, err = wrap(key, e.request.Authenticator.SeqNumber, true)
		return answer, "", err
	}
	if err := unwrap(message, key, false); err != nil {
		return nil, "", err
	}
	principal, err := e.service.names.principal(ticket.CName.NameString, ticket.CRealm)
	return []byte{}, principal, err
}

// proveService makes the AP-REP of RFC 4120, in the frame of RFC 4121. The library can only read one.
func proveService(request *messages.APReq) ([]byte, error) {
	asked := request.Authenticator
	part, partErr := asn1.Marshal(messages.EncAPRepPart{CTime: asked.CTime, Cusec: asked.Cusec, SequenceNumber: asked.SeqNumber})
	sealed, sealErr := crypto.GetEncryptedData(asn1tools.AddASNAppTag(part, asnAppTag.EncAPRepPart), request.Ticket.DecryptedEncPart.Key, keyusage.AP_REP_ENCPART, 0)
	reply, replyErr := asn1.Marshal(messages.APRep{PVNO: iana.PVNO, MsgType: msgtype.KRB_AP_REP, EncPart: sealed})
	mechanism, mechanismErr := asn1.Marshal(gssapi.OIDKRB5.OID())
	const replyTokenID = "\x02\x00"
	frame := slices.Concat(mechanism, []byte(replyTokenID), asn1tools.AddASNAppTag(reply, asnAppTag.APREP))
	return asn1tools.AddASNAppTag(frame, 0), errors.Join(partErr, sealErr, replyErr, mechanismErr)
}
