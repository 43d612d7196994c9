package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"klamm/cmd/internal/render"
	"klamm/daemon"
	"klamm/daemon/client"
)

type serverStop struct {
	brokerSettings
	nodeID       int32
	role         string
	wait, dryRun bool
}

func serverStopCommand(a *app) *cobra.Command {
	s := &serverStop{brokerSettings: brokerSettings{app: a}}
	command := &cobra.Command{
		Use:   "kafka-server-stop [FILE]",
		Short: "Ask a broker on this machine to stop",
		Long: `Send SIGTERM, or the signal in $SIGNAL, to the broker that holds the lock on the
log directories in FILE. Without FILE, send it to every broker on this machine,
Klamm's or Kafka's, as Kafka's script does.`,
		Example: `  klamm kafka-server-stop /etc/kafka/server.properties --wait`,
		RunE:    s.execute,
	}
	s.addFlags(command)
	command.Args = cobra.MaximumNArgs(1)
	flags := command.Flags()
	flags.Int32Var(&s.nodeID, "node-id", 0, "stop only the broker with this `id`")
	flags.BoolVar(&s.wait, "wait", false, "return once the log directories are free")
	flags.BoolVar(&s.dryRun, "dry-run", false, "show what would be stopped")
	flags.StringVar(&s.role, "process-role", "broker", "")
	hide(flags, "process-role")
	a.addOutputFlag(command)
	return command
}

func (s *serverStop) execute(command *cobra.Command, args []string) error {
	u := newUsage(command)
	name := strings.ToUpper(cmp.Or(s.Getenv("SIGNAL"), "TERM"))
	signal := unix.SignalNum("SIG" + strings.TrimPrefix(name, "SIG"))
	if number, err := strconv.ParseUint(name, 10, 6); err == nil {
		signal = syscall.Signal(number)
	}
	if signal == 0 {
		u.fault("$SIGNAL is %q, which is no signal; use one such as TERM", name)
	}
	if s.role != "broker" {
		u.fault("--process-role %s belongs to KRaft; here every process is a broker", s.role)
	}
	properties, err := s.properties(u, args)
	if err != nil {
		return err
	}
	if len(args) == 0 && len(s.overrides) == 0 && !s.fromEnvironment {
		properties = nil
	}
	brokers, err := daemon.RunningBrokers(properties)
	if err != nil {
		return err
	}
	brokers = slices.DeleteFunc(brokers, func(broker daemon.RunningBroker) bool { return u.has("node-id") && broker.ID != s.nodeID })
	if len(brokers) == 0 {
		return errors.New("No kafka server to stop. One of another user is found only by that user, or by root") //nolint:staticcheck // Scripts look for Kafka's words.
	}
	if !s.dryRun {
		if err := s.stop(command.Context(), brokers, signal); err != nil {
			return err
		}
	}
	return s.print(render.Stopping(brokers, s.dryRun))
}

func (s *serverStop) stop(ctx context.Context, brokers []daemon.RunningBroker, signal syscall.Signal) error {
	signalled := map[int]bool{} // A sandbox is several brokers, and a second signal would end it at once.
	for _, broker := range brokers {
		if signalled[broker.PID] {
			continue
		}
		signalled[broker.PID] = true
		if err := syscall.Kill(broker.PID, signal); err != nil && !errors.Is(err, syscall.ESRCH) {
			return fmt.Errorf("cannot signal process %d, which uses %s: %w; run this as its user", broker.PID, broker.LogDir, err)
		}
	}
	if !s.wait {
		return nil
	}
	return client.Poll(ctx, func() (bool, error) {
		for _, broker := range brokers {
			// A process that is exiting may still have the lock, and no longer show that.
			holders, err := daemon.RunningBrokers(map[string]string{"log.dirs": broker.LogDir})
			if err != nil || len(holders) > 0 && holders[0].PID == broker.PID {
				return false, nil //nolint:nilerr // as above
			}
		}
		return true, nil
	})
}
