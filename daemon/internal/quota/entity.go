package quota

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strings"
	"time"
)

// Name is one part of an Entity. The zero Name leaves that part out.
type Name struct {
	Text    string
	Default bool // in place of Text: whoever has no quota under their own name
}

// Default is the Name that Kafka's tools call --entity-default.
var Default = Name{Default: true}

// IsZero reports whether the part is left out.
func (n Name) IsZero() bool { return n == Name{} }

// Entity is who a quota is for: a user, a client id or both, or else an address.
type Entity struct{ User, ClientID, IP Name }

// The entity types of DescribeClientQuotas and AlterClientQuotas.
const (
	UserType     = "user"
	ClientIDType = "client-id"
	IPType       = "ip"
)

// Types lists the entity types in the order in which Kafka's tools show them.
var Types = []string{UserType, ClientIDType, IPType}

// Part returns the part that an entity type stands for, or nil if there is no such type.
func (e *Entity) Part(entityType string) *Name {
	switch entityType {
	case UserType:
		return &e.User
	case ClientIDType:
		return &e.ClientID
	case IPType:
		return &e.IP
	}
	return nil
}

// NameOf reads a name as requests and responses carry it, where null is the default.
func NameOf(text *string) Name {
	if text == nil {
		return Default
	}
	return Name{Text: *text}
}

// Nullable is the reverse of NameOf.
func (n Name) Nullable() *string {
	if n.Default {
		return nil
	}
	return &n.Text
}

// Kinds lists the quotas that the entity can have.
func (e Entity) Kinds() []Kind {
	if !e.IP.IsZero() {
		return []Kind{Connections}
	}
	return []Kind{Produce, Fetch, RequestTime, Mutations}
}

// precedence lists the entities whose quotas hold for a client, the one that wins first.
// As in Kafka, a client without an id matches no entity that has a client id, not even the default.
func precedence(user, clientID string) []Entity {
	u, c := Name{Text: user}, Name{Text: clientID}
	if clientID == "" {
		return []Entity{{User: u}, {User: Default}}
	}
	return []Entity{
		{User: u, ClientID: c}, {User: u, ClientID: Default}, {User: u},
		{User: Default, ClientID: c}, {User: Default, ClientID: Default}, {User: Default},
		{ClientID: c}, {ClientID: Default},
	}
}

// sharers names the clients that draw on one allowance with this one, when their quota is that of the entity.
// A default gives each user or client id an allowance of its own.
func (e Entity) sharers(user, clientID string) (group Entity) {
	if !e.User.IsZero() {
		group.User.Text = user
	}
	if !e.ClientID.IsZero() {
		group.ClientID.Text = clientID
	}
	return group
}

const (
	lookUpTimeout     = 2 * time.Second
	hostNameLengthMax = 253 // not in the pattern, which would then take every command a millisecond to compile
)

var hostName = regexp.MustCompile(`^[0-9A-Za-z_][0-9A-Za-z._-]*$`)

// LookUp returns the addresses that the name of an IP entity stands for. Kafka takes a host's name as well as an address.
func LookUp(ctx context.Context, host string) ([]netip.Addr, error) {
	if address, err := netip.ParseAddr(host); err == nil && address.Zone() == "" {
		return []netip.Addr{address.Unmap()}, nil
	}
	if len(host) > hostNameLengthMax || !hostName.MatchString(host) || strings.Trim(host, "0123456789.") == "" {
		return nil, fmt.Errorf("%.100q is neither an address nor a host's name", host)
	}
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for i, address := range addresses {
		addresses[i] = address.Unmap().WithZone("")
	}
	return addresses, err
}
