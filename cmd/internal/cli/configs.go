package cli

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"klamm/admin"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

type configs struct {
	target
	entity               entityFlags
	additions, deletions []string
	file                 string
	selection            admin.ConfigSelection
	change               client.ConfigChange
	options              client.ConfigureOptions
}

func configsCommand(a *app) *cobra.Command {
	c := &configs{target: target{app: a}}
	command := &cobra.Command{
		Use:     "kafka-configs",
		Aliases: []string{"configs"},
		Short:   "Describe and change the settings of topics and brokers, quotas and passwords",
		Example: `  klamm configs --describe --topic orders --all
  klamm configs --alter --topic orders --add-config 'retention.ms=86400000,cleanup.policy=[compact,delete]'
  klamm configs --alter --broker-defaults --delete-config min.insync.replicas --dry-run
  klamm configs --alter --user alice --add-config 'SCRAM-SHA-512=[password=secret]'
  klamm configs --alter --client-defaults --add-config producer_byte_rate=10485760
  klamm configs --alter --broker-logger 1 --add-config root=DEBUG`,
		RunE: c.execute,
	}
	flags := command.Flags()
	flags.Bool("describe", false, "show settings")
	flags.Bool("alter", false, "change settings")
	c.entity.addFlags(command)
	flags.BoolVar(&c.selection.Inherited, "all", false, "also show the settings that are not overridden")
	flags.StringArrayVar(&c.additions, "add-config", nil, "set overrides, as `k1=v1,k2=[a,b]`")
	flags.StringVar(&c.file, "add-config-file", "", "set the overrides in this properties `file`")
	flags.StringArrayVar(&c.deletions, "delete-config", nil, "remove the overrides of these `keys`, as k1,k2")
	flags.BoolVar(&c.options.DryRun, "dry-run", false, "check and show the change, but do not make it")
	flags.Bool("force", false, "")
	hide(flags, "force")
	c.addFlags(command)
	return command
}

func (c *configs) execute(command *cobra.Command, _ []string) error {
	u := newUsage(command)
	c.check(u)
	action := u.action(map[string][]string{"describe": {"all"}, "alter": {"add-config", "add-config-file", "delete-config", "dry-run"}})
	if err := c.entity.parse(u, &c.selection); err != nil {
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

// addedConfig is the next key=value of --add-config. Brackets hold a value with commas together.
var addedConfig = regexp.MustCompile(`(?s)^\s*([^=,\s][^=,]*?)\s*=\s*(?:\[(.*?)\]|([^,\[\]]*?))\s*(?:,\s*|$)`)

func (c *configs) parseChange(u *usage) {
	u.exclusive("add-config", "add-config-file")
	for part := &c.selection; part != nil; part = part.Clients {
		if part.Name == "" && !part.Default {
			u.fault("--alter needs --entity-name or --entity-default for each --entity-type")
			break
		}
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
	for _, warning := range described.Warnings {
		c.say("Warning: %s.", strings.TrimSuffix(warning, "."))
	}
	return both(err, c.print(render.Configs(described, c.selection.Inherited, cluster.ViaZooKeeper())))
}

func (c *configs) alter(ctx context.Context, cluster *client.Cluster) error {
	entity := client.Entity{Type: c.selection.Type, Name: c.selection.Name}
	if c.selection.Clients != nil {
		entity.Client = &c.selection.Clients.Name
	}
	change, err := admin.AlterConfigs(ctx, cluster, entity, c.change, c.options)
	if change.Type == "" {
		return err
	}
	for _, name := range change.NotSet {
		c.say("Warning: %s was not set, so there is nothing to delete.", name)
	}
	return both(err, c.printChange(render.Reconfiguration(change, cluster.ViaZooKeeper()), change.Warnings))
}
