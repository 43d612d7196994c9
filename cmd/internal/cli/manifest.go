package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"klamm/admin/manifest"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

func exportCommand(a *app) *cobra.Command {
	t := &target{app: a}
	var options manifest.ExportOptions
	var schema bool
	command := &cobra.Command{
		Use:   "export",
		Short: "Write the cluster's topics, ACLs, quotas, users and defaults as YAML",
		Example: `  klamm export > cluster.yaml
  klamm export --owner shop
  klamm export --schema > klamm.schema.json`,
		RunE: func(command *cobra.Command, _ []string) error {
			u := newUsage(command)
			t.check(u)
			u.exclusive("schema", "owner")
			if schema && u.err() == nil {
				text, err := manifest.Schema()
				if err == nil {
					_, err = fmt.Fprintf(a.Stdout, "%s\n", text)
				}
				return err
			}
			return t.runIfSound(command.Context(), u, func(ctx context.Context, cluster *client.Cluster) error {
				exported, err := manifest.Export(ctx, cluster, options)
				if err != nil {
					return err
				}
				return a.printChange(render.Exported(exported), exported.Warnings)
			})
		},
	}
	command.Flags().StringVar(&options.Owner, "owner", "", "only what the owner of this `name` has")
	command.Flags().BoolVar(&schema, "schema", false, "write the files' JSON Schema instead, for editors")
	t.addFlags(command)
	return command
}

// declared is what diff and apply share.
type declared struct {
	target
	owner   string
	options manifest.Options
	release bool
}

func (d *declared) addFlags(command *cobra.Command) {
	command.Args = cobra.ArbitraryArgs
	command.Flags().StringVar(&d.owner, "owner", "", "the `name` of the owner of the files that name none")
	command.Flags().BoolVar(&d.options.Prune, "prune", false, "delete what the files' owners have and no longer declare")
	command.Flags().BoolVar(&d.options.SetPasswords, "set-passwords", false, "set every password again, since none can be compared")
	d.target.addFlags(command)
}

func (d *declared) withFiles(command *cobra.Command, u *usage, args []string, work func(context.Context, *client.Cluster, *manifest.Manifest) error) error {
	d.check(u)
	paths := u.paths(args)
	if len(paths) == 0 {
		u.fault("give the files or folders that declare the cluster")
	}
	if err := u.err(); err != nil {
		return err
	}
	files, err := manifest.Read(paths, manifest.ReadOptions{Owner: d.owner, Stdin: d.Stdin, Getenv: d.Getenv})
	if err != nil {
		return err
	}
	return d.run(command.Context(), func(ctx context.Context, cluster *client.Cluster) error { return work(ctx, cluster, files) })
}

func (d *declared) coloured() bool { return d.Getenv("NO_COLOR") == "" && d.Getenv("TERM") != "dumb" }

func diffCommand(a *app) *cobra.Command {
	d := &declared{target: target{app: a}}
	command := &cobra.Command{
		Use:   "diff PATH...",
		Short: "Show how the cluster differs from its files; exits 3 if it does",
		Example: `  klamm diff cluster/
  klamm diff cluster/ --prune`,
		RunE: func(command *cobra.Command, args []string) error {
			return d.withFiles(command, newUsage(command), args, func(ctx context.Context, cluster *client.Cluster, files *manifest.Manifest) error {
				difference, err := manifest.Diff(ctx, cluster, files, d.options)
				if err != nil {
					return err
				}
				if len(difference.Changes) > 0 {
					err = answeredNo(nil, "the cluster differs from the files")
				}
				return both(a.printChange(render.Difference(difference, d.coloured()), difference.Warnings), err)
			})
		},
	}
	d.addFlags(command)
	return command
}

func applyCommand(a *app) *cobra.Command {
	d := &declared{target: target{app: a}}
	command := &cobra.Command{
		Use:   "apply PATH...",
		Short: "Make the cluster as its files say",
		Long: `Make topics, ACLs, quotas, users and defaults as the files say. Everything is
checked before the first write. Nothing is deleted without --prune, and no change
that can cost records is made without --allow-destructive.`,
		Example: `  klamm apply cluster/
  klamm apply strimzi-topics/ --owner platform --adopt
  klamm apply cluster/ --prune --throttle 50MB/s --wait`,
		RunE: func(command *cobra.Command, args []string) error {
			u := newUsage(command)
			u.rate("throttle", d.options.BytesPerSecond)
			u.exclusive("release", "prune", "adopt", "allow-destructive", "set-passwords", "throttle", "wait")
			d.wait = !d.release // Each step has a limit of its own, but for the copying that a later one may need.
			return d.withFiles(command, u, args, d.apply)
		},
	}
	flags := command.Flags()
	flags.BoolVar(&d.options.Adopt, "adopt", false, "take over objects that have no owner")
	flags.BoolVar(&d.release, "release", false, "only give up the files' objects, so that another owner can adopt them")
	flags.BoolVar(&d.options.AllowDestructive, "allow-destructive", false, "delete topics with records, shorten retention and change clean-up policies")
	flags.Var((*byteRate)(&d.options.BytesPerSecond), "throttle", "limit each broker's copying for a new replication factor, as bytes a second or 50MB/s")
	flags.BoolVar(&d.options.Wait, "wait", false, "return once the new replicas are in sync")
	flags.BoolVar(&d.options.DryRun, "dry-run", false, "check and show the steps, but take none")
	d.addFlags(command)
	return command
}

func (d *declared) apply(ctx context.Context, cluster *client.Cluster, files *manifest.Manifest) (err error) {
	var result manifest.Application
	if d.release {
		result, err = manifest.Release(ctx, cluster, files, d.options.DryRun)
	} else {
		progress := render.NewProgress(d.Stderr, isTerminal(d.Stderr))
		d.options.Report = progress.Show
		result, err = manifest.Apply(ctx, cluster, files, d.options)
		progress.Close()
	}
	if result.Changes == nil {
		return err
	}
	if err != nil && len(result.Done)+len(result.NotDone) == 0 {
		err = both(err, errors.New("nothing was changed"))
	}
	return both(d.printChange(render.Application(result, err == nil, d.coloured()), result.Warnings), err)
}
