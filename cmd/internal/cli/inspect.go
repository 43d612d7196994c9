package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"klamm/cmd/internal/render"
	"klamm/daemon/logdir"
	"klamm/inspect"
)

func inspectCommand(a *app) *cobra.Command {
	command := offlineCommand(a, "inspect", "Describe, verify or repair a log directory, with no broker running",
		func(ctx context.Context, path string) error {
			report, err := withBar(ctx, a, "Reading", path, inspect.Describe)
			if err != nil {
				return err
			}
			return a.print(render.DirectoryContents(report))
		})
	command.Example = `  klamm inspect /var/lib/kafka
  klamm inspect verify /var/lib/kafka/orders-0
  klamm inspect repair /var/lib/kafka --execute`
	command.AddCommand(inspectVerifyCommand(a), inspectRepairCommand(a))
	return command
}

func inspectVerifyCommand(a *app) *cobra.Command {
	return offlineCommand(a, "verify", "Check every batch, index, checkpoint and snapshot; exit 3 if any is damaged",
		func(ctx context.Context, path string) error {
			report, err := withBar(ctx, a, "Verifying", path, inspect.Verify)
			if err == nil {
				err = a.print(render.DirectoryVerification(report))
			}
			if err == nil && len(report.Findings) > 0 {
				err = exitError{fmt.Errorf("%s is damaged; `klamm inspect repair` shows what a repair would do", path), exitNotYet}
			}
			return err
		})
}

func inspectRepairCommand(a *app) *cobra.Command {
	var execute, dryRun bool
	repair := func(ctx context.Context, path string, progress logdir.Progress) (logdir.Repairs, error) {
		return inspect.Repair(ctx, path, execute && !dryRun, progress)
	}
	command := offlineCommand(a, "repair", "Show how damage would be repaired and which offsets would be lost; --execute does it",
		func(ctx context.Context, path string) error {
			report, err := withBar(ctx, a, "Working", path, repair)
			if err == nil {
				err = a.print(render.DirectoryRepairs(report))
			}
			if err == nil && len(report.Unrepaired) > 0 {
				err = exitError{fmt.Errorf("some of the damage in %s cannot be repaired; the report says why", path), exitNotYet}
			}
			return err
		})
	command.Flags().BoolVar(&execute, "execute", false, "make the changes, keeping the originals")
	command.Flags().BoolVar(&dryRun, "dry-run", false, "change nothing, even with --execute")
	return command
}

// offlineCommand takes one path: a log directory, a partition's folder or a segment.
func offlineCommand(a *app, name, short string, run func(ctx context.Context, path string) error) *cobra.Command {
	command := &cobra.Command{
		Use:   name + " DIR",
		Short: short,
		Long:  short + ".\n\nDIR is a log directory of Klamm's or Kafka's, a partition's folder or a segment.",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || strings.TrimSpace(args[0]) == "" {
				return errors.New("give one log directory, partition folder or segment")
			}
			return nil
		},
		PreRun: func(*cobra.Command, []string) { a.started = true },
		RunE:   func(command *cobra.Command, args []string) error { return run(command.Context(), args[0]) },
	}
	a.addOutputFlag(command)
	return command
}

// withBar shows the progress of the work, if there is a terminal to show it on.
func withBar[T any](ctx context.Context, a *app, label, path string, work func(context.Context, string, logdir.Progress) (T, error)) (T, error) {
	var progress logdir.Progress
	if isTerminal(a.Stderr) {
		update, finish := render.BytesBar(a.Stderr, label)
		defer finish()
		progress = update
	}
	result, err := work(ctx, path, progress)
	return result, interruption(err)
}

// interruption keeps an offline command from being reported as one that a cluster carries on with.
func interruption(err error) error {
	if errors.Is(err, context.Canceled) {
		return errors.New(strings.ReplaceAll(err.Error(), context.Canceled.Error(), "interrupted"))
	}
	return err
}
