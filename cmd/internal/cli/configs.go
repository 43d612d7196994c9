package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"klamm/admin"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

type configs struct {
	target
	types, names, additions, deletions []string
	file                               string
	selection                          admin.ConfigSelection
	change                             client.ConfigChange
	options                            client.ConfigureOptions
}

// entityShortcuts are the flags that give a type along with a name or, if so called, its defaults.
var entityShortcuts = map[string]string{
	"topic": "topics", "broker": "brokers", "broker-defaults": "brokers", "user": "users", "user-defaults": "users",
	"client": "clients", "client-defaults": "clients", "ip": "ips", "ip-defaults": "ips", "broker-logger": "broker-loggers",
}

const noQuotas = "Klamm has no quotas; to limit replication, use the throttles of kafka-reassign-partitions"

// absentEntityTypes are those of Kafka's that have nothing to stand for here.
var absentEntityTypes = map[client.EntityType]string{
	"clients": noQuotas, "ips": noQuotas,
	"broker-loggers": "Klamm has no log4j loggers",
	"client-metrics": "Klamm collects no metrics from clients",
}

func configsCommand(a *app) *cobra.Command {
	c := &configs{target: target{app: a}}
	command := &cobra.Command{
		Use:     "kafka-configs",
		Aliases: []string{"configs"},
		Short:   "Describe and change the settings of topics and brokers, and users' passwords",
		Example: `  klamm configs --describe --topic orders --all
  klamm configs --alter --topic orders --add-config 'retention.ms=86400000,cleanup.policy=[compact,delete]'
  klamm configs --alter --broker-defaults --delete-config min.insync.replicas --dry-run
  klamm configs --alter --user alice --add-config 'SCRAM-SHA-512=[password=secret]'`,
		RunE: c.execute,
	}
	flags := command.Flags()
	flags.Bool("describe", false, "show settings")
	flags.Bool("alter", false, "change settings")
	flags.StringArrayVar(&c.types, "entity-type", nil, "the `type` of entity: topics, brokers or users")
	flags.StringArrayVar(&c.names, "entity-name", nil, "the topic's or user's `name`, or the broker's id (default: describe all)")
	flags.BoolVar(&c.selection.Default, "entity-default", false, "the defaults of all brokers")
	flags.String("topic", "", "short for --entity-type topics --entity-name `name`")
	flags.String("broker", "", "short for --entity-type brokers --entity-name `id`")
	flags.Bool("broker-defaults", false, "short for --entity-type brokers --entity-default")
	flags.String("user", "", "short for --entity-type users --entity-name `name`")
	flags.BoolVar(&c.selection.Inherited, "all", false, "also show the settings that are not overridden")
	flags.StringArrayVar(&c.additions, "add-config", nil, "set overrides, as `k1=v1,k2=[a,b]`")
	flags.StringVar(&c.file, "add-config-file", "", "set the overrides in this properties `file`")
	flags.StringArrayVar(&c.deletions, "delete-config", nil, "remove the overrides of these `keys`, as k1,k2")
	flags.BoolVar(&c.options.DryRun, "dry-run", false, "check and show the change, but do not make it")
	for _, name := range []string{"client", "ip", "broker-logger"} {
		flags.String(name, "", "")
		hide(flags, name)
	}
	for _, name := range []string{"user-defaults", "client-defaults", "ip-defaults", "force"} {
		flags.Bool(name, false, "")
		hide(flags, name)
	}
	c.addFlags(command)
	complete(command, "entity-type", "topics", "brokers", "users")
	return command
}

func (c *configs) execute(command *cobra.Command, _ []string) error {
	u := newUsage(command)
	c.check(u)
	action := u.action(map[string][]string{"describe": {"all"}, "alter": {"add-config", "add-config-file", "delete-config", "dry-run"}})
	if err := c.parseEntity(u); err != nil {
		return err
	}
	if action == "alter" {
		c.parseChange(u)
	}
	if err := u.err(); err != nil {
		return err
	}
	if action == "describe" {
		return c.run(command.Context(), c.describe)
	}
	if c.file != "" {
		var err error
		if c.change.Set, err = readFile(c.app, c.file, readProperties); err != nil {
			return err
		}
		if len(c.change.Set) == 0 {
			return fmt.Errorf("%s has no settings; write one name=value a line", c.file)
		}
	}
	for _, key := range c.change.Delete {
		if _, set := c.change.Set[key]; set {
			u.fault("%s is both added and deleted; choose one", key)
		}
	}
	if err := u.err(); err != nil {
		return err
	}
	if c.selection.Type == client.Users && len(c.change.Set) > 0 && !c.options.DryRun {
		if err := c.allowFirstUser(command.Context()); err != nil {
			return err
		}
	}
	return c.run(command.Context(), c.alter)
}

// allowFirstUser is for brokers that log in to each other by SCRAM, and so need a user before any has started.
func (c *configs) allowFirstUser(ctx context.Context) error {
	options, err := c.target.options()
	if err != nil {
		return err
	}
	c.properties = options.Properties // standard input cannot be read again
	if options.ZooKeeper == "" || c.pinned.ClusterID != "" {
		return nil
	}
	wasEmpty, err := client.PrepareZooKeeper(ctx, options)
	if wasEmpty {
		c.say("Warning: no broker has ever started in ZooKeeper at %s. If one should have, check the address and its chroot.", options.ZooKeeper)
	}
	return err
}

// parseEntity returns an error for what is good usage in Kafka, but cannot be done here.
func (c *configs) parseEntity(u *usage) error {
	for _, flag := range slices.Sorted(maps.Keys(entityShortcuts)) {
		if u.exclusive(flag, "entity-type", "entity-name", "entity-default"); !u.has(flag) {
			continue
		}
		if c.types = append(c.types, entityShortcuts[flag]); strings.HasSuffix(flag, "-defaults") {
			c.selection.Default = true
		} else {
			c.names = append(c.names, u.flags.Lookup(flag).Value.String())
		}
	}
	for _, name := range c.types {
		c.selection.Type = client.EntityType(name)
		if reason, absent := absentEntityTypes[c.selection.Type]; absent {
			return fmt.Errorf("%s have no settings: %s", name, reason)
		}
	}
	u.exclusive("entity-name", "entity-default")
	if len(c.names) > 0 {
		c.selection.Name = c.names[0]
	}
	id, idErr := strconv.ParseUint(strings.TrimSpace(c.selection.Name), 10, 31)
	switch kind := c.selection.Type; {
	case len(c.types) != 1 || len(c.names) > 1:
		u.fault("name one entity: give --entity-type, or one of --topic, --broker, --broker-defaults and --user")
	case kind != client.Topics && kind != client.Brokers && kind != client.Users:
		u.fault("--entity-type must be topics, brokers or users, not %q", kind)
	case len(c.names) > 0 && strings.TrimSpace(c.selection.Name) == "" && u.has("entity-name"):
		u.fault("--entity-name is empty; give it a value, or leave it out")
	case kind == client.Users && c.selection.Default:
		return errors.New("the defaults of users are quotas: " + noQuotas)
	case kind == client.Topics && c.selection.Default:
		u.fault("topics take their defaults from the brokers; use --broker-defaults")
	case kind == client.Brokers && c.selection.Name != "" && idErr != nil:
		u.fault("a broker is named by its id, not %q", c.selection.Name)
	case kind == client.Brokers && c.selection.Name != "":
		c.selection.Name = strconv.FormatUint(id, 10)
	}
	return nil
}

// addedConfig is the next key=value of --add-config. Brackets hold a value with commas together.
var addedConfig = regexp.MustCompile(`(?s)^\s*([^=,\s][^=,]*?)\s*=\s*(?:\[(.*?)\]|([^,\[\]]*?))\s*(?:,\s*|$)`)

func (c *configs) parseChange(u *usage) {
	u.exclusive("add-config", "add-config-file")
	if len(c.names) == 0 && !c.selection.Default {
		u.fault("--alter needs --entity-name, or --entity-default for all brokers")
	}
	c.change.Set = map[string]string{}
	for _, rest := range c.additions {
		for rest != "" {
			match := addedConfig.FindStringSubmatch(rest)
			if match == nil { // the text may hold a password, so it is not quoted
				u.fault("--add-config: item %d is not key=value; put a value with commas in brackets, as cleanup.policy=[compact,delete]", len(c.change.Set)+1)
				return
			}
			if _, repeated := c.change.Set[match[1]]; repeated {
				u.fault("--add-config sets %s twice; keep one", match[1])
			}
			c.change.Set[match[1]], rest = strings.TrimSpace(match[2]+match[3]), rest[len(match[0]):]
		}
	}
	c.change.Delete = slices.Compact(slices.Sorted(slices.Values(split(strings.Join(c.deletions, ","), ","))))
	if len(c.change.Set)+len(c.change.Delete) == 0 && c.file == "" {
		u.fault("--alter needs settings in --add-config, --add-config-file or --delete-config")
	}
}

func (c *configs) describe(ctx context.Context, cluster *client.Cluster) error {
	described, err := admin.DescribeConfigs(ctx, cluster, c.selection)
	if described.Entities == nil {
		return err
	}
	return both(err, c.print(render.Configs(described, c.selection.Inherited, cluster.ViaZooKeeper())))
}

func (c *configs) alter(ctx context.Context, cluster *client.Cluster) error {
	change, err := admin.AlterConfigs(ctx, cluster, client.Entity{Type: c.selection.Type, Name: c.selection.Name}, c.change, c.options)
	if change.Type == "" {
		return err
	}
	for _, name := range change.NotSet {
		c.say("Warning: %s was not set, so there is nothing to delete.", name)
	}
	return both(err, c.printChange(render.Reconfiguration(change, cluster.ViaZooKeeper()), change.Warnings))
}
