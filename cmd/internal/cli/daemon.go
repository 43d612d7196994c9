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
	"syscall"

	"github.com/mitchellh/go-homedir"
	"github.com/spf13/cobra"

	"klamm/daemon"
)

func daemonCommand(a *app) *cobra.Command {
	var overrides []string
	var background bool
	logs := logging{level: logLevel{slog.LevelInfo}}
	command := &cobra.Command{
		Use:   "daemon FILE",
		Short: "Run a broker",
		Long: `Run a broker with the settings in FILE, a server.properties that names zookeeper.connect.
It logs to stderr. On SIGTERM, SIGINT or SIGHUP it hands its leaderships to other brokers and exits.`,
		Example: `  klamm daemon server.properties
  klamm daemon server.properties --override broker.id=2 --override log.dirs=/data/klamm`,
		Args: oneOperand("settings file, such as server.properties"),
		RunE: func(command *cobra.Command, args []string) error {
			u := newUsage(command)
			settings := u.settings("override", overrides)
			if err := u.err(); err != nil {
				return err
			}
			path, err := homedir.Expand(args[0])
			if err != nil {
				return err
			}
			config, err := daemon.LoadConfig(path, settings)
			if err != nil {
				return err
			}
			if background {
				return a.detach(path, overrides, logs)
			}
			surviveClosedOutput()
			return daemon.Run(command.Context(), config, logs.to(a.Stderr))
		},
	}
	addOverrideFlag(command, &overrides)
	command.Flags().BoolVar(&background, "daemon", false, "run in the background, logging to kafkaServer.out in $LOG_DIR or ~/.klamm/logs")
	logs.addFlags(command)
	return command
}

func addOverrideFlag(command *cobra.Command, overrides *[]string) {
	command.Flags().StringArrayVar(overrides, "override", nil, "replace a setting, as `key=value`; may be repeated")
}

// surviveClosedOutput keeps a line of the log from killing a broker. The hang-up that stops `klamm daemon | tee`
// ends tee first, and the broker has yet to sync its logs.
func surviveClosedOutput() { signal.Ignore(syscall.SIGPIPE) }

// detach starts the broker in a session of its own, as kafka-server-start.sh -daemon does.
func (a *app) detach(path string, overrides []string, logs logging) (err error) {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := homedir.Expand(cmp.Or(a.Getenv("LOG_DIR"), "~/.klamm/logs"))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return fmt.Errorf("%w; set LOG_DIR to a folder for the broker's output", err)
	}
	output, err := os.OpenFile(filepath.Join(dir, "kafkaServer.out"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return fmt.Errorf("%w; set LOG_DIR to a folder for the broker's output", err)
	}
	defer func() { err = errors.Join(err, output.Close()) }()
	broker := &exec.Cmd{
		Path: self, Args: []string{"klamm", "daemon", "--log-level", logs.level.String(), "--log-format", logs.format.String()},
		Stdout: output, Stderr: output, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	for _, override := range overrides {
		broker.Args = append(broker.Args, "--override", override)
	}
	broker.Args = append(broker.Args, "--", path)
	if err := broker.Start(); err != nil {
		return err
	}
	a.say("Started the broker as process %d; it logs to %s.", broker.Process.Pid, output.Name())
	return broker.Process.Release()
}
