package cli

import (
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"klamm/admin"
	"klamm/cmd/internal/render"
	"klamm/cmd/internal/top"
	"klamm/daemon/client"
)

// watchSilenceMax is how soon a command that keeps watching turns from a silent broker to another.
const watchSilenceMax = 3 * time.Second

func topCommand(a *app) *cobra.Command {
	t := &target{app: a}
	var once bool
	command := &cobra.Command{
		Use:   "top",
		Short: "Watch health, traffic, disks, jobs, lag and events on one screen",
		Long:  "Watch health, traffic, disks, jobs, lag and events on one screen. It only reads. Press ? there for the keys.",
		Example: `  klamm top
  klamm top --once --output json | jq '.clients | max_by(.bytes_in_per_second)'`,
		RunE: func(command *cobra.Command, _ []string) error {
			u := newUsage(command)
			t.check(u)
			u.needs("output", "once")
			if input, isFile := a.Stdin.(*os.File); !once && (!isFile || !term.IsTerminal(int(input.Fd())) || !isTerminal(a.Stdout)) {
				u.fault("top needs a terminal; add --once to print what it would show")
			}
			if !once {
				t.wait, t.silenceMax = true, watchSilenceMax
			}
			return t.runIfSound(command.Context(), u, func(ctx context.Context, cluster *client.Cluster) error {
				if !once {
					return top.Run(ctx, top.Options{Cluster: cluster, TargetFlags: t.asFlags(), In: a.Stdin, Out: a.Stdout, Environ: a.Environ()})
				}
				overview, err := admin.Survey(ctx, cluster, admin.HealthOptions{TargetFlags: t.asFlags()})
				if err != nil {
					return err
				}
				return a.print(render.Overview(overview))
			})
		},
	}
	command.Flags().BoolVar(&once, "once", false, "print it as tables or JSON, and exit")
	t.addFlags(command)
	return command
}
