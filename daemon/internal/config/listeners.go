package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
)

const portMax = 65535

var endpointPattern = regexp.MustCompile(`^([^:/\s]+)://\[?([0-9A-Za-z%._:-]*)\]?:(\d+)$`)

// resolveListeners works out the listeners from the several settings that describe them.
func (b *Broker) resolveListeners() error {
	bound, advertised := b.listenerTexts()
	protocols, err := parseProtocolMap(b.layers.value("listener.security.protocol.map"))
	if err != nil {
		return err
	}
	var boundErr, advertisedErr error
	b.Listeners, boundErr = parseEndpoints("listeners", bound, protocols)
	if advertised != "" {
		b.AdvertisedListeners, advertisedErr = parseEndpoints("advertised.listeners", advertised, protocols)
	} else {
		b.AdvertisedListeners = slices.Clone(b.Listeners)
	}
	if err := errors.Join(boundErr, advertisedErr); err != nil {
		return err
	}
	file := b.layers[fileLayer]
	b.InterBrokerListener = strings.ToUpper(cmp.Or(file["inter.broker.listener.name"], b.layers.value("security.inter.broker.protocol")))
	b.ControlPlaneListener = strings.ToUpper(file["control.plane.listener.name"])
	return errors.Join(checkPorts(b.Listeners), b.checkHTTPAddress(), b.resolveAdvertised(advertised != ""), b.checkListenerRoles())
}

// hostAndPortSettings are older than listeners. Kafka 3.0 dropped them.
var hostAndPortSettings = []string{"host.name", "port", "advertised.host.name", "advertised.port"}

// ignoresHostOrPort reports whether name is one of hostAndPortSettings that the cluster's release of Kafka would not read.
// A file that names no release is taken for a later one's, unless these settings are all that it says of its addresses.
func (b *Broker) ignoresHostOrPort(name string) bool {
	if !slices.Contains(hostAndPortSettings, name) {
		return false
	}
	file := b.layers[fileLayer]
	_, listed := file["listeners"]
	if b.InterBrokerProtocol != Kafka28 && (listed || file["inter.broker.protocol.version"] != "") {
		return true
	}
	advertises := file["advertised.listeners"] == "" && file["advertised.host.name"]+file["advertised.port"] != ""
	if strings.HasPrefix(name, "advertised.") {
		return !advertises
	}
	return listed && !advertises
}

// listenerTexts spells Kafka 2.8's host and port settings as listeners.
func (b *Broker) listenerTexts() (bound, advertised string) {
	old := func(name, preset string) string {
		if b.ignoresHostOrPort(name) {
			return preset
		}
		return cmp.Or(b.layers[fileLayer][name], preset)
	}
	host, port := old("host.name", ""), old("port", "9092")
	bound, advertised = b.layers.value("listeners"), b.layers.value("advertised.listeners")
	if b.layers.origins(catalog.broker["listeners"])[0].source == kmsg.ConfigSourceDefaultConfig {
		bound = "PLAINTEXT://" + net.JoinHostPort(host, port)
	}
	if advertised == "" && old("advertised.host.name", "")+old("advertised.port", "") != "" {
		advertised = "PLAINTEXT://" + net.JoinHostPort(old("advertised.host.name", host), old("advertised.port", port))
	}
	return bound, advertised
}

func parseProtocolMap(value string) (map[string]meta.SecurityProtocol, error) {
	protocols := map[string]meta.SecurityProtocol{}
	for _, item := range SplitList(strings.ToUpper(value)) {
		listener, name, _ := strings.Cut(item, ":")
		listener = strings.TrimSpace(listener)
		protocol, known := meta.ParseSecurityProtocol(strings.TrimSpace(name))
		if !known {
			return nil, fmt.Errorf("listener.security.protocol.map: %q is not NAME:PROTOCOL, such as INTERNAL:PLAINTEXT", item)
		}
		if earlier, seen := protocols[listener]; seen && earlier != protocol {
			return nil, fmt.Errorf("listener.security.protocol.map: %s is both %v and %v; keep one", listener, earlier, protocol)
		}
		protocols[listener] = protocol
	}
	if len(protocols) == 0 {
		return nil, errors.New("listener.security.protocol.map is empty; give each listener its protocol, such as INTERNAL:PLAINTEXT")
	}
	return protocols, nil
}

// parseEndpoints takes any listener's name if protocols is nil.
func parseEndpoints(name, value string, protocols map[string]meta.SecurityProtocol) ([]meta.Endpoint, error) {
	items := SplitList(value)
	if len(items) == 0 {
		return nil, fmt.Errorf("%s is empty; name at least one, such as PLAINTEXT://:9092", name)
	}
	var endpoints []meta.Endpoint
	var faults []error
	for _, item := range items {
		endpoint, err := parseEndpoint(item, protocols)
		if err == nil && hasListener(endpoints, endpoint.Listener) {
			err = fmt.Errorf("two are named %s; give each its own name", endpoint.Listener)
		}
		if err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", name, err))
		}
		endpoints = append(endpoints, endpoint)
	}
	return endpoints, errors.Join(faults...)
}

func parseEndpoint(item string, protocols map[string]meta.SecurityProtocol) (meta.Endpoint, error) {
	parts := endpointPattern.FindStringSubmatch(item)
	if parts == nil {
		return meta.Endpoint{}, fmt.Errorf("%q is not NAME://HOST:PORT, such as PLAINTEXT://localhost:9092", item)
	}
	port, err := strconv.ParseUint(parts[3], 10, 16)
	if err != nil {
		return meta.Endpoint{}, fmt.Errorf("the port of %s is above %d", item, portMax)
	}
	listener := strings.ToUpper(parts[1])
	protocol, mapped := protocols[listener]
	if !mapped && protocols != nil {
		return meta.Endpoint{}, fmt.Errorf("%s has no protocol; add %[1]s:PLAINTEXT to listener.security.protocol.map", listener)
	}
	return meta.Endpoint{Listener: listener, Host: parts[2], Port: int32(port), Protocol: protocol}, nil
}

func hasListener(endpoints []meta.Endpoint, listener string) bool {
	return slices.ContainsFunc(endpoints, func(endpoint meta.Endpoint) bool { return endpoint.Listener == listener })
}

// checkPorts lets two listeners share a port only if one is IPv4 and the other IPv6.
func checkPorts(listeners []meta.Endpoint) error {
	var faults []error
	for i, first := range listeners {
		for _, second := range listeners[i+1:] {
			firstIP, firstErr := netip.ParseAddr(first.Host)
			secondIP, secondErr := netip.ParseAddr(second.Host)
			dualStack := firstErr == nil && secondErr == nil && firstIP.Is4() != secondIP.Is4()
			if first.Port == second.Port && first.Port != 0 && !dualStack {
				faults = append(faults, fmt.Errorf("listeners: %v and %v share a port; give each its own", first, second))
			}
		}
	}
	return errors.Join(faults...)
}

// checkHTTPAddress refuses an address that could be bound on no machine.
func (b *Broker) checkHTTPAddress() error {
	if b.HTTPAddress == "" {
		return nil
	}
	host, service, splitErr := net.SplitHostPort(b.HTTPAddress)
	port, err := net.LookupPort("tcp", service)
	if splitErr != nil || err != nil {
		return fmt.Errorf("klamm.http.address cannot be %q: expected HOST:PORT, such as 127.0.0.1:9404 or :9404", b.HTTPAddress)
	}
	everywhere := func(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }
	for _, listener := range b.Listeners {
		if port != 0 && int(listener.Port) == port && (listener.Host == host || everywhere(listener.Host) || everywhere(host)) {
			return fmt.Errorf("klamm.http.address and the listener %v share a port; give each its own", listener)
		}
	}
	return nil
}

// resolveAdvertised makes sure that every advertised address is one a client could dial. Endpoints fills in the hosts that it leaves empty.
func (b *Broker) resolveAdvertised(explicit bool) error {
	var faults []error
	for i, endpoint := range b.AdvertisedListeners {
		wildcard := net.ParseIP(endpoint.Host).IsUnspecified()
		switch {
		case !hasListener(b.Listeners, endpoint.Listener):
			faults = append(faults, fmt.Errorf("advertised.listeners: %s is not among listeners; add it there or remove it here", endpoint.Listener))
		case wildcard && explicit:
			faults = append(faults, fmt.Errorf("advertised.listeners: clients cannot dial %s; use this machine's name or address", endpoint.Host))
		case wildcard:
			b.AdvertisedListeners[i].Host = ""
		}
	}
	return errors.Join(faults...)
}

func (b *Broker) checkListenerRoles() error {
	var faults []error
	if file := b.layers[fileLayer]; file["inter.broker.listener.name"] != "" && file["security.inter.broker.protocol"] != "" {
		faults = append(faults, errors.New("inter.broker.listener.name and security.inter.broker.protocol are both set; remove one of them"))
	}
	if !hasListener(b.AdvertisedListeners, b.InterBrokerListener) {
		faults = append(faults, fmt.Errorf("brokers would reach each other on %s, which is not advertised; set inter.broker.listener.name to one of %v", b.InterBrokerListener, b.AdvertisedListeners))
	}
	switch {
	case b.ControlPlaneListener == "":
	case !hasListener(b.AdvertisedListeners, b.ControlPlaneListener):
		faults = append(faults, fmt.Errorf("control.plane.listener.name is %s, which is not advertised; use one of %v", b.ControlPlaneListener, b.AdvertisedListeners))
	case b.ControlPlaneListener == b.InterBrokerListener:
		faults = append(faults, fmt.Errorf("control.plane.listener.name is %s, the listener between brokers; name another or remove the setting", b.ControlPlaneListener))
	}
	return errors.Join(faults...)
}
