package config

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"klamm/daemon/internal/meta"
)

// Resolver is what a machine knows of host names. SystemResolver is the real one.
type Resolver interface {
	Hostname() (string, error)
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
	LookupAddr(ctx context.Context, address string) ([]string, error)
}

// SystemResolver reads /etc/hosts and asks DNS.
var SystemResolver Resolver = systemResolver{net.DefaultResolver}

type systemResolver struct{ *net.Resolver }

func (systemResolver) Hostname() (string, error) { return os.Hostname() }

// Endpoints is what a broker with these settings registers, except that port 0 stands for the port that the listener will be
// given. It binds nothing, and asks the resolver only if a host is left out.
func (b *Broker) Endpoints(ctx context.Context, resolver Resolver) (_ []meta.Endpoint, err error) {
	endpoints, host := slices.Clone(b.AdvertisedListeners), ""
	for i, endpoint := range endpoints {
		if endpoint.Host != "" {
			continue
		}
		if host == "" {
			if host, err = canonicalHostName(ctx, resolver); err != nil {
				return nil, fmt.Errorf("cannot tell this machine's name for the listener %s; give its host in advertised.listeners: %w", endpoint.Listener, err)
			}
		}
		endpoints[i].Host = host
	}
	return endpoints, nil
}

// canonicalHostName is what Kafka advertises: the CanonicalName of this machine's name.
func canonicalHostName(ctx context.Context, resolver Resolver) (string, error) {
	short, err := resolver.Hostname()
	if err != nil {
		return "", err
	}
	return CanonicalName(ctx, resolver, short)
}

// CanonicalName is Java's getCanonicalHostName: the name of the host's address, if that leads back to the address, and
// otherwise the address itself.
func CanonicalName(ctx context.Context, resolver Resolver, short string) (string, error) {
	addresses, err := addressesOf(ctx, resolver, short)
	if fault, ok := errors.AsType[*net.DNSError](err); ok && fault.IsNotFound || err == nil && len(addresses) == 0 {
		return short, nil // Kafka would not start, so no client knows this broker by another name.
	} else if err != nil {
		return "", err
	}
	address := addresses[max(slices.IndexFunc(addresses, netip.Addr.Is4), 0)]
	if names, err := resolver.LookupAddr(ctx, address.String()); err == nil && len(names) > 0 {
		name := strings.TrimSuffix(names[0], ".")
		if confirmed, err := addressesOf(ctx, resolver, name); err == nil && slices.Contains(confirmed, address) {
			return name, nil
		}
	}
	return javaNotation(address), ctx.Err()
}

func addressesOf(ctx context.Context, resolver Resolver, host string) ([]netip.Addr, error) {
	addresses, err := resolver.LookupNetIP(ctx, "ip", host)
	return meta.Map(addresses, netip.Addr.Unmap), err
}

// javaNotation spells out the zero groups of an IPv6 address.
func javaNotation(address netip.Addr) string {
	if address.Is4() {
		return address.String()
	}
	bytes, groups := address.As16(), make([]string, 8)
	for i := range groups {
		groups[i] = fmt.Sprintf("%x", uint16(bytes[2*i])<<8|uint16(bytes[2*i+1]))
	}
	return strings.Join(groups, ":")
}
