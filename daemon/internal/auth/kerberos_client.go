package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/spnego"
	"github.com/jcmturner/gokrb5/v8/types"
	"github.com/twmb/franz-go/pkg/sasl"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/routine"
)

// ticketReuse is how long a ticket serves before the KDC is asked again. If that fails, the ticket serves on, and the
// other side says when it has expired. So nothing has to renew tickets in the background.
const ticketReuse = time.Minute

// kerberosLogin is a sasl.Mechanism.
type kerberosLogin struct {
	kerberosIdentity
	canonicalHosts bool // a service's principal has its host's canonical name, not the one that was dialled

	mu      sync.Mutex // spans asking the KDC, so that many connections ask once
	tickets map[string]serviceTicket
}

type serviceTicket struct {
	ticket  messages.Ticket
	key     types.EncryptionKey
	holder  *credentials.Credentials
	askedAt time.Time
}

func newKerberosLogin(id kerberosIdentity) *kerberosLogin {
	return &kerberosLogin{kerberosIdentity: id, tickets: map[string]serviceTicket{}}
}

func newKafkaKerberosLogin(p Properties, jaas JAASContext, jvm JVM) (sasl.Mechanism, error) {
	const setting = "sasl.kerberos.service.name"
	id, err := kerberosIdentityOf(jaas, jvm)
	switch named := p.get(setting); {
	case err != nil:
		return nil, err
	case named == "" && id.serviceName == "":
		return nil, fmt.Errorf("GSSAPI needs %s, the first part of the brokers' principals; it is usually kafka", setting)
	case named != "" && id.serviceName != "" && named != id.serviceName:
		return nil, fmt.Errorf("%s differs from serviceName in %s; remove one of them", setting, jaas.Origin)
	default:
		id.serviceName = cmp.Or(named, id.serviceName)
	}
	return newKerberosLogin(id), nil
}

func (*kerberosLogin) Name() string { return string(GSSAPI) }

func (k *kerberosLogin) Authenticate(ctx context.Context, address string) (sasl.Session, []byte, error) {
	host, _, err := net.SplitHostPort(address)
	if err == nil && k.canonicalHosts {
		host, err = config.CanonicalName(ctx, config.SystemResolver, host)
	}
	if err != nil {
		return nil, nil, err
	}
	held, err := k.ticketFor(k.serviceName + "/" + strings.ToLower(host))
	if err != nil {
		return nil, nil, noCredential(err)
	}
	token, err := spnego.NewKRB5TokenAPREQ(&client.Client{Credentials: held.holder}, held.ticket, held.key, []int{gssapi.ContextFlagInteg}, nil)
	if err != nil {
		return nil, nil, err
	}
	message, err := token.Marshal()
	return &kerberosSession{key: held.key}, message, err
}

func (k *kerberosLogin) ticketFor(service string) (serviceTicket, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	held, known := k.tickets[service]
	if known && time.Since(held.askedAt) < ticketReuse {
		return held, nil
	}
	fresh, err := k.askKDC(service)
	if err == nil {
		held = fresh
	} else if !known {
		return held, fmt.Errorf("no Kerberos ticket for %s: %w", service, err)
	}
	held.askedAt = time.Now()
	k.tickets[service] = held
	return held, nil
}

func (k *kerberosLogin) askKDC(service string) (got serviceTicket, err error) {
	user, err := k.newClient()
	if err != nil {
		return got, err
	}
	defer user.Destroy()
	got.holder = credentials.NewFromPrincipalName(user.Credentials.CName(), user.Credentials.Domain())
	got.ticket, got.key, err = user.GetServiceTicket(service)
	return got, err
}

func (k *kerberosLogin) newClient() (user *client.Client, err error) {
	likeJava := client.DisablePAFXFAST(true) // Active Directory fails the library's offer of it.
	if k.keytabPath != "" {
		keys, err := k.keys()
		return client.NewWithKeytab(k.name.PrincipalNameString(), k.realm, keys, k.realms, likeJava), err
	}
	err = routine.Contain(func() error {
		cache, err := credentials.LoadCCache(k.cachePath)
		if err == nil {
			user, err = client.NewFromCCache(cache, k.realms, likeJava)
		}
		return err
	})
	if errors.Is(err, routine.ErrInternal) {
		err = errors.New("it is damaged")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the ticket cache %s; run kinit: %w", k.cachePath, err)
	}
	return user, nil
}

type kerberosSession struct {
	key      types.EncryptionKey
	answered bool
}

// Challenge learns that the service is genuine from its signed message.
func (s *kerberosSession) Challenge(message []byte) (done bool, answer []byte, err error) {
	if s.answered {
		return true, nil, nil
	}
	if err := unwrap(message, s.key, true); err != nil {
		return false, nil, err
	}
	s.answered = true
	answer, err = wrap(s.key, 0, false)
	return false, answer, err
}
