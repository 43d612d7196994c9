package cli

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"klamm/admin"
	"klamm/daemon/client"
)

// entityFlags are the flags by which kafka-configs names entities.
type entityFlags struct {
	types, names []string
	// defaultsAt has, for each --entity-default, how many names came before it. Names and defaults go with the types in order.
	defaultsAt []int
}

// entityShortcuts are the flags that give a type along with a name or, if so called, its defaults.
var entityShortcuts = []struct {
	flag string
	kind client.EntityType
}{
	{"topic", client.Topics}, {"broker", client.Brokers}, {"broker-defaults", client.Brokers}, {"broker-logger", client.BrokerLoggers},
	{"user", client.Users}, {"user-defaults", client.Users}, {"client", client.Clients}, {"client-defaults", client.Clients},
	{"ip", client.IPs}, {"ip-defaults", client.IPs},
}

var entityTypes = []string{"topics", "brokers", "users", "clients", "ips", "broker-loggers"}

func (e *entityFlags) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringArrayVar(&e.types, "entity-type", nil, "the `type` of entity: "+strings.Join(entityTypes, ", ")+"; users and clients go together")
	flags.StringArrayVar(&e.names, "entity-name", nil, "the entity's `name`, or a broker's id (default: describe all)")
	flags.VarPF(entityDefault{e}, "entity-default", "", "the defaults of all of the type").NoOptDefVal = "true"
	for _, shortcut := range entityShortcuts {
		if short := "short for --entity-type " + string(shortcut.kind); strings.HasSuffix(shortcut.flag, "-defaults") {
			flags.Bool(shortcut.flag, false, short+" --entity-default")
		} else {
			flags.String(shortcut.flag, "", short+" --entity-name `name`")
		}
	}
	complete(command, "entity-type", entityTypes...)
}

// entityDefault is a pflag.Value.
type entityDefault struct{ *entityFlags }

func (d entityDefault) Type() string   { return "bool" }
func (d entityDefault) String() string { return strconv.FormatBool(len(d.defaultsAt) > 0) }

func (d entityDefault) Set(text string) error {
	given, err := strconv.ParseBool(text)
	if given {
		d.defaultsAt = append(d.defaultsAt, len(d.names))
	}
	return err
}

// parse returns an error for what is good usage in Kafka, but cannot be done here.
func (e *entityFlags) parse(u *usage, into *admin.ConfigSelection) error {
	if slices.Contains(e.types, "client-metrics") {
		return errors.New("client-metrics have no settings: Klamm collects no metrics from clients")
	}
	if slices.ContainsFunc(e.names, func(name string) bool { return strings.TrimSpace(name) == "" }) {
		u.fault("--entity-name is empty; give it a value, or leave it out")
	}
	parts := e.parts(u)
	if len(parts) == 2 && parts[0].Type == client.Clients {
		slices.Reverse(parts)
	}
	if len(parts) == 2 && parts[0].Type == client.Users && parts[1].Type == client.Clients {
		into.Clients = &parts[1]
	} else if len(parts) != 1 {
		u.fault("name one entity, or a user and a client: give --entity-type, or a flag such as --topic, --broker or --user")
		return nil
	}
	into.Type, into.Name, into.Default = parts[0].Type, parts[0].Name, parts[0].Default
	id, idErr := strconv.ParseUint(strings.TrimSpace(into.Name), 10, 31)
	switch byID := into.Name != "" && (into.Type == client.Brokers || into.Type == client.BrokerLoggers); {
	case !slices.Contains(entityTypes, string(into.Type)):
		u.fault("--entity-type must be one of %s, not %q", strings.Join(entityTypes, ", "), into.Type)
	case into.Type == client.Topics && into.Default:
		u.fault("topics take their defaults from the brokers; use --broker-defaults")
	case into.Type == client.BrokerLoggers && into.Default:
		u.fault("each broker has its own log level; name one by its id")
	case byID && idErr != nil:
		u.fault("a broker is named by its id, not %q", into.Name)
	case byID:
		into.Name = strconv.FormatUint(id, 10)
	}
	return nil
}

// parts has one selection for each type that was given.
func (e *entityFlags) parts(u *usage) (parts []admin.ConfigSelection) {
	names := slices.Clone(e.names) // with an empty one for a default
	for _, at := range slices.Backward(e.defaultsAt) {
		names = slices.Insert(names, at, "")
	}
	if len(names) > max(len(e.types), 1) {
		u.fault("give at most one --entity-name or --entity-default for each --entity-type")
	}
	for i, kind := range e.types {
		if parts = append(parts, admin.ConfigSelection{Type: client.EntityType(kind)}); i < len(names) {
			parts[i].Name, parts[i].Default = names[i], names[i] == ""
		}
	}
	for _, shortcut := range entityShortcuts {
		if u.exclusive(shortcut.flag, "entity-type", "entity-name", "entity-default"); !u.has(shortcut.flag) {
			continue
		}
		part := admin.ConfigSelection{Type: shortcut.kind, Default: strings.HasSuffix(shortcut.flag, "-defaults")}
		if !part.Default {
			part.Name = u.flags.Lookup(shortcut.flag).Value.String()
		}
		parts = append(parts, part)
	}
	return parts
}
