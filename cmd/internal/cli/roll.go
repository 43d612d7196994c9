package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"klamm/admin"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

type roll struct {
	target
	options admin.RollOptions
	restart string
	abort   bool
}

func rollCommand(a *app) *cobra.Command {
	r := &roll{target: target{app: a, wait: true}}
	command := &cobra.Command{
		Use:   "roll",
		Short: "Restart every broker, one at a time and only while that is safe",
		Long: `Restart every broker: sick ones first, the controller last, each under
maintenance. The command is run with sh -c, and finds the broker in
KLAMM_BROKER_ID and KLAMM_BROKER_HOST. It may return before the broker is back.
If the roll is interrupted, run it again to carry on.`,
		Example: `  klamm brokers roll --restart 'ssh "$KLAMM_BROKER_HOST" sudo systemctl restart klamm'
  klamm brokers roll --restart 'kubectl delete pod "kafka-$KLAMM_BROKER_ID"' --by-rack
  klamm brokers roll --abort`,
		Args: noArguments,
		RunE: r.execute,
	}
	flags := command.Flags()
	flags.StringVar(&r.restart, "restart", "", "the shell `command` that restarts one broker")
	flags.BoolVar(&r.options.ByRack, "by-rack", false, "restart a whole rack at a time")
	flags.BoolVar(&r.abort, "abort", false, "forget a roll that has not ended, and end its maintenance")
	addChangeFlags(command, &r.options.Reason, &r.options.DryRun)
	r.addFlags(command)
	return command
}

func (r *roll) execute(command *cobra.Command, _ []string) error {
	u := newUsage(command)
	r.check(u)
	u.action(map[string][]string{"restart": {"by-rack", "reason"}, "abort": nil})
	if _, isFile := r.Stderr.(*os.File); !isFile {
		r.Stderr = &sharedWriter{out: r.Stderr}
	}
	r.options.Restart, r.options.Report = r.runRestart, func(step string) { r.say("%s", step) }
	return r.runIfSound(command.Context(), u, func(ctx context.Context, cluster *client.Cluster) error {
		id, err := clusterID(ctx, cluster, defaultTimeout)
		if err != nil {
			return err
		}
		r.options.Fallback = rollFile{r.app, id}
		act := admin.Roll
		if r.abort {
			act = admin.AbortRoll
		}
		result, err := act(ctx, cluster, r.options)
		if result.Restarted == nil {
			return err
		}
		if len(result.AtRisk) > 0 {
			err = answeredNo(err, "a restart would stop writes; "+wayToSafety(result.AtRisk, "ID"))
		}
		return both(r.print(render.Roll(result, r.abort)), err)
	})
}

// runRestart leaves the command running at a timeout: killing it between a stop and a start would leave the broker down.
func (r *roll) runRestart(ctx context.Context, broker int32, host string) error {
	command := exec.Command("sh", "-c", r.restart) //nolint:noctx // see above
	command.Env = append(r.Environ(), fmt.Sprint("KLAMM_BROKER_ID=", broker), "KLAMM_BROKER_HOST="+host)
	command.Stdout, command.Stderr = r.Stderr, r.Stderr
	command.WaitDelay = time.Second // A broker that it starts in the background may keep its output open.
	ended := make(chan error, 1)
	go func() { ended <- command.Run() }()
	select {
	case err := <-ended:
		if errors.Is(err, exec.ErrWaitDelay) {
			return nil
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// sharedWriter lets commands that run side by side write to something that is no file.
type sharedWriter struct {
	mu  sync.Mutex
	out io.Writer
}

func (w *sharedWriter) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.out.Write(data)
}
