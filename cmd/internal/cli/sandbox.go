package cli

import (
	"fmt"
	"log/slog"
	"math"
	"strings"

	"github.com/mitchellh/go-homedir"
	"github.com/spf13/cobra"

	"klamm/daemon"
)

func sandboxCommand(a *app) *cobra.Command {
	var options daemon.SandboxOptions
	logs := logging{level: logLevel{slog.LevelWarn}}
	command := &cobra.Command{
		Use:   "sandbox",
		Short: "Run a whole cluster in this process, to try things out",
		Long: `Run brokers and a single-node stand-in for ZooKeeper in this process, on loopback.
Its data is kept across restarts. Once it serves, it prints a line that starts with "ready"
and gives the flags that reach it.`,
		Example: `  klamm sandbox
  klamm sandbox --brokers 5 --dir /tmp/trial --port 0 --zookeeper-port 0`,
		RunE: func(command *cobra.Command, _ []string) error {
			u := newUsage(command)
			u.atLeast("brokers", int64(options.Brokers), 0)
			if options.Port < 0 || options.Port > math.MaxUint16+1-max(options.Brokers, 1) {
				u.fault("--port %d leaves no room for %d brokers between 1 and 65535", options.Port, options.Brokers)
			}
			if options.ZooKeeperPort < 0 || options.ZooKeeperPort > math.MaxUint16 {
				u.fault("--zookeeper-port must be between 0 and 65535")
			}
			err := u.err()
			if err != nil {
				return err
			}
			if options.Dir, err = homedir.Expand(options.Dir); err != nil {
				return err
			}
			options.Log, options.Ready = logs.to(a.Stderr), a.announce
			surviveClosedOutput()
			options.Version = a.Version
			return daemon.RunSandbox(command.Context(), options)
		},
	}
	flags := command.Flags()
	flags.IntVar(&options.Brokers, "brokers", 3, "the `number` of brokers; 0 runs the store alone")
	flags.StringVar(&options.Dir, "dir", "~/.klamm/sandbox", "the `folder` for its data")
	flags.IntVar(&options.Port, "port", 9092, "the first broker's `port`, which the others count up from; 0 takes free ones")
	flags.IntVar(&options.ZooKeeperPort, "zookeeper-port", 2181, "the store's `port`; 0 takes a free one")
	logs.addFlags(command)
	return command
}

func (a *app) announce(bootstrapServers []string, zooKeeper string) {
	line := "ready"
	if len(bootstrapServers) > 0 {
		line += " --bootstrap-server " + strings.Join(bootstrapServers, ",")
	}
	if _, err := fmt.Fprintln(a.Stdout, line, "--zookeeper", zooKeeper); err != nil {
		a.say("Warning: the sandbox is ready, but could not say so: %v", err)
	}
}
