package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/mitchellh/go-homedir"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

// contextNamePattern is compiled when needed, since that would slow the start of every command.
var contextNamePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\pL\pN][\pL\pN._-]*$`) })

type contexts struct {
	target
	dryRun, replace bool
}

func contextCommand(a *app) *cobra.Command {
	c := &contexts{target: target{app: a}}
	command := &cobra.Command{
		Use:   "context",
		Short: "Name clusters, and pin each name to its cluster's id",
		Long: `A context is a name for a cluster's address, kept in ~/.klamm/contexts.json along with the cluster's id.
A command that runs under a context refuses to act if another cluster answers.`,
		Example: `  klamm context add prod --bootstrap-server kafka1:9092 --command-config prod.properties
  klamm health --context prod
  klamm context use prod`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unknown action %q; use add, use, unset, list or remove", args[0])
			}
			return nil
		},
		RunE: c.list,
	}
	a.addOutputFlag(command)
	action := func(use, short string, args cobra.PositionalArgs, run func(*cobra.Command, []string) error) *cobra.Command {
		sub := &cobra.Command{Use: use, Short: short, Args: args, RunE: run, PreRun: func(*cobra.Command, []string) { a.started = true }}
		if a.addOutputFlag(sub); use != "list" {
			sub.Flags().BoolVar(&c.dryRun, "dry-run", false, "check and show the change, but do not make it")
		}
		command.AddCommand(sub)
		return sub
	}
	flags := action("add NAME", "Connect to a cluster, and remember its address and id", oneOperand("context name"), c.add).Flags()
	flags.StringVar(&c.bootstrapServers, "bootstrap-server", "", "brokers to connect to, as `host:port,...`")
	flags.StringVar(&c.zooKeeper, "zookeeper", "", "go through ZooKeeper instead, as `host:port,.../chroot`")
	flags.StringVar(&c.commandConfig, "command-config", "", "`file` of client properties; only its path is stored")
	flags.BoolVar(&c.replace, "replace", false, "let a name that is pinned to one cluster stand for another")
	flags.Var(&c.timeout, "timeout", "how long to wait for the cluster, as 5s or in milliseconds")
	action("use NAME", "Make a context the default", oneOperand("context name"), c.use).ValidArgsFunction = a.completeContexts
	action("unset", "Have no default context", noArguments, c.unset)
	action("list", "List the contexts", noArguments, c.list)
	action("remove NAME", "Forget a context", oneOperand("context name"), c.remove).ValidArgsFunction = a.completeContexts
	return command
}

func oneOperand(what string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("give one %s, not %d", what, len(args))
		}
		return nil
	}
}

func (a *app) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	book, err := a.readContexts()
	if err != nil {
		cobra.CompDebugln(err.Error(), false)
	}
	return book.names(), cobra.ShellCompDirectiveNoFileComp
}

// add keeps what a context of that name has, where no flag replaces it.
func (c *contexts) add(command *cobra.Command, args []string) error {
	book, err := c.readContexts()
	if err != nil {
		return err
	}
	u, name := newUsage(command), args[0]
	added, unknown := book.find(name)
	if unknown != nil || u.has("bootstrap-server") || u.has("zookeeper") {
		u.oneOf("bootstrap-server", "zookeeper")
		added.BootstrapServers, added.ZooKeeper = c.bootstrapServers, c.zooKeeper
	}
	if !contextNamePattern().MatchString(name) {
		u.fault("%q cannot name a context; use letters, digits, '.', '_' and '-'", name)
	}
	if c.commandConfig == "-" {
		u.fault("--command-config must name a file, because a context stores only the path")
	}
	if err := u.err(); err != nil {
		return err
	}
	if c.commandConfig != "" {
		if added.CommandConfig, err = homedir.Expand(c.commandConfig); err == nil {
			added.CommandConfig, err = filepath.Abs(added.CommandConfig)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", c.commandConfig, err)
		}
	}
	added.Name = name
	options, err := c.optionsFor(added)
	if err != nil {
		return err
	}
	cluster, err := client.Connect(command.Context(), options)
	if err != nil {
		return err
	}
	defer cluster.Close()
	if added.ClusterID, err = clusterID(command.Context(), cluster, options.ConnectTimeout); err != nil {
		return err
	}
	return c.change(func(book *contextBook) error {
		if old, unknown := book.find(name); unknown == nil && old.ClusterID != added.ClusterID && !c.replace {
			return fmt.Errorf("context %s is cluster %s, but %s is cluster %s; choose another name, or add --replace", name, old.ClusterID, added.address(), added.ClusterID)
		}
		book.remove(name)
		book.Contexts = append(book.Contexts, added)
		slices.SortFunc(book.Contexts, func(a, b namedCluster) int { return cmp.Compare(a.Name, b.Name) })
		return nil
	})
}

func clusterID(ctx context.Context, cluster *client.Cluster, patience time.Duration) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	response, err := cluster.Request(ctx, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}})
	if err != nil {
		return "", fmt.Errorf("asking for the cluster's id: %w", err)
	}
	if id := response.(*kmsg.MetadataResponse).ClusterID; id != nil && *id != "" {
		return *id, nil
	}
	return "", errors.New("the cluster has no id yet; it gets one when its first broker starts")
}

func (c *contexts) use(_ *cobra.Command, args []string) error {
	for _, variable := range []string{"KLAMM_CONTEXT", "KLAMM_BOOTSTRAP_SERVER", "KLAMM_ZOOKEEPER"} {
		if c.Getenv(variable) != "" {
			c.say("Warning: $%s is set, and comes before the default context.", variable)
		}
	}
	return c.change(func(book *contextBook) error {
		_, err := book.find(args[0])
		book.Current = args[0]
		return err
	})
}

func (c *contexts) unset(*cobra.Command, []string) error {
	return c.change(func(book *contextBook) error {
		book.Current = ""
		return nil
	})
}

func (c *contexts) remove(_ *cobra.Command, args []string) error {
	return c.change(func(book *contextBook) error {
		if _, err := book.find(args[0]); err != nil {
			c.say("Warning: there is no context %q to remove.", args[0])
		}
		if book.remove(args[0]); book.Current == args[0] {
			book.Current = ""
			c.say("Warning: that was the default context; without it, commands go to %s.", defaultBootstrapServer)
		}
		return nil
	})
}

func (c *contexts) list(*cobra.Command, []string) error {
	book, err := c.readContexts()
	if err != nil {
		return err
	}
	return c.show(book)
}

func (c *contexts) change(change func(*contextBook) error) (err error) {
	var book contextBook
	if !c.dryRun {
		book, err = c.changeContexts(change)
	} else if book, err = c.readContexts(); err == nil {
		err = change(&book)
	}
	if err != nil {
		return err
	}
	if c.dryRun {
		c.say("Dry run: the contexts would be these.")
	}
	return c.show(book)
}

func (c *contexts) show(book contextBook) error {
	var rows [][]string
	for _, known := range book.Contexts {
		mark := ""
		if known.Name == book.Current {
			mark = "*"
		}
		rows = append(rows, []string{mark, known.Name, known.ClusterID, known.address(), known.CommandConfig})
	}
	return c.print(render.Contexts(book, rows))
}
