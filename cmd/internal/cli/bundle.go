package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/mitchellh/go-homedir"
	"github.com/spf13/cobra"

	"klamm/admin"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

func bundleCommand(a *app) *cobra.Command {
	t := &target{app: a}
	var out string
	command := &cobra.Command{
		Use:   "bundle",
		Short: "Write one archive of the cluster's state and history, for a post-mortem",
		Long: "Write one archive of health, brokers, assignments, settings, jobs, groups, events and load. It holds no secret and no record.\n" +
			"If some part cannot be read, the archive has the rest and the exit code is 1.",
		Example: `  klamm bundle
  klamm bundle --out incident.tar.gz`,
		RunE: func(command *cobra.Command, _ []string) error {
			u := newUsage(command)
			t.check(u)
			path := cmp.Or(out, "klamm-bundle-"+time.Now().Format("20060102-150405")+".tar.gz")
			return t.runIfSound(command.Context(), u, func(ctx context.Context, cluster *client.Cluster) error {
				var bundle admin.Bundle
				err := writeNewFile(path, func(file io.Writer) (err error) {
					bundle, err = admin.WriteBundle(ctx, cluster, file)
					return err
				})
				if err != nil {
					return err
				}
				err = a.print(render.Bundle(bundle, path))
				for _, name := range slices.Sorted(maps.Keys(bundle.Incomplete)) {
					err = both(err, fmt.Errorf("%s is incomplete: %s", name, bundle.Incomplete[name]))
				}
				return err
			})
		},
	}
	command.Flags().StringVar(&out, "out", "", "the `file` to write, which must not exist (default: klamm-bundle-TIME.tar.gz)")
	t.addFlags(command)
	return command
}

// writeNewFile makes a file that only its owner can read, or none. It never replaces one.
func writeNewFile(path string, write func(io.Writer) error) error {
	path, err := homedir.Expand(path)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already; remove it, or choose another name with --out", path)
	} else if err != nil {
		return err
	}
	if err := errors.Join(write(file), file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
