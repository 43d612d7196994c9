package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/mitchellh/go-homedir"
	"github.com/spf13/cobra"

	"klamm/daemon"
)

func daemonCommand(a *app) *cobra.Command {
	settings := brokerSettings{app: a}
	var background bool
	logs := logging{level: logLevel{slog.LevelInfo}}
	command := &cobra.Command{
		Use:   "daemon [FILE]",
		Short: "Run a broker",
		Long: `Run a broker with the settings in FILE, a server.properties that names zookeeper.connect.
It logs to stderr. On SIGTERM, SIGINT or SIGHUP it hands its leaderships to other brokers and exits.`,
		Example: `  klamm daemon server.properties
  klamm daemon server.properties --override broker.id=2 --override log.dirs=/data/klamm
  KAFKA_ZOOKEEPER_CONNECT=zk:2181 KAFKA_LOG_DIRS=/data/klamm klamm daemon --from-env`,
		RunE: func(command *cobra.Command, args []string) error {
			u := newUsage(command)
			if background && slices.Contains(args, "-") {
				u.fault("--daemon needs the settings in a file, not on standard input")
			}
			properties, err := settings.properties(u, args)
			if err != nil {
				return err
			}
			config, err := daemon.NewConfig(properties)
			if err != nil {
				return fmt.Errorf("%s: %w", settings.source(args), err)
			}
			if background {
				return a.detach(slices.Concat(
					[]string{"daemon", "--log-level", logs.level.String(), "--log-format", logs.format.String()}, settings.flags(), []string{"--"}, args,
				), "kafkaServer", "the broker")
			}
			surviveClosedOutput()
			log := logs.to(a.Stderr)
			defer a.tuneProcess(command.Context(), log)()
			config.Version = a.Version
			return daemon.Run(command.Context(), config, log)
		},
	}
	settings.addFlags(command)
	command.Flags().BoolVar(&background, "daemon", false, "run in the background, logging to kafkaServer.out in $LOG_DIR or ~/.klamm/logs")
	logs.addFlags(command)
	return command
}

// surviveClosedOutput keeps a line of the log from killing a broker. The hang-up that stops `klamm daemon | tee`
// ends tee first, and the broker has yet to sync its logs.
func surviveClosedOutput() { signal.Ignore(syscall.SIGPIPE) }

// detach runs a command line in a session of its own, as -daemon does in Kafka's scripts. Its output goes to outputName.out.
func (a *app) detach(args []string, outputName, what string) (err error) {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := homedir.Expand(cmp.Or(a.Getenv("LOG_DIR"), "~/.klamm/logs"))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return fmt.Errorf("%w; set LOG_DIR to a folder for the output of %s", err, what)
	}
	output, err := os.OpenFile(filepath.Join(dir, outputName+".out"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return fmt.Errorf("%w; set LOG_DIR to a folder for the output of %s", err, what)
	}
	defer func() { err = errors.Join(err, output.Close()) }()
	child := &exec.Cmd{
		Path: self, Args: append([]string{"klamm"}, args...),
		Stdout: output, Stderr: output, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := child.Start(); err != nil {
		return err
	}
	a.say("Started %s as process %d; it logs to %s.", what, child.Process.Pid, output.Name())
	return child.Process.Release()
}
