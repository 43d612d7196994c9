package cli

import (
	"context"
	"io"

	"github.com/mitchellh/go-homedir"
	"github.com/spf13/cobra"

	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

func backupCommand(a *app) *cobra.Command {
	t := &target{app: a}
	var out string
	var logDirs []string
	command := &cobra.Command{
		Use:   "backup",
		Short: "Write the cluster's metadata, or the manifest of a broker's disks, for restore",
		Long: `Write assignments, settings, ACLs, users, quotas and broker states to a file that
only its owner can read. It holds no record. Through a broker it works even
while ZooKeeper is gone.

With --log-dir it reads a stopped broker's disks instead, and writes the small
manifest that lets klamm restore run on another machine.`,
		Example: `  klamm backup --out cluster.backup
  klamm backup --log-dir /data/1 --log-dir /data/2 --out broker-3.manifest`,
		RunE: func(command *cobra.Command, _ []string) error {
			u := newUsage(command)
			t.check(u)
			u.require("out")
			u.exclusive("log-dir", "bootstrap-server", "zookeeper", "context")
			logDirs = u.paths(logDirs)
			write := func(contents func(io.Writer) (client.Backup, error)) error {
				var written client.Backup
				err := writeNewFile(out, func(file io.Writer) (err error) {
					written, err = contents(file)
					return err
				})
				if err != nil {
					return err
				}
				return a.printChange(render.Backup(written, out), written.Warnings)
			}
			if len(logDirs) > 0 && u.err() == nil {
				return write(func(file io.Writer) (client.Backup, error) {
					return client.WriteManifest(command.Context(), logDirs, file)
				})
			}
			return t.runIfSound(command.Context(), u, func(ctx context.Context, cluster *client.Cluster) error {
				return write(func(file io.Writer) (client.Backup, error) { return cluster.WriteBackup(ctx, file) })
			})
		},
	}
	command.Flags().StringVar(&out, "out", "", "the `file` to write, which must not exist")
	command.Flags().StringArrayVar(&logDirs, "log-dir", nil, "write the manifest of this `directory` of a stopped broker; may be repeated")
	t.addFlags(command)
	return command
}

func restoreCommand(a *app) *cobra.Command {
	t := &target{app: a}
	var options client.RestoreOptions
	command := &cobra.Command{
		Use:   "restore SOURCE...",
		Short: "Rebuild a lost ZooKeeper from the brokers' disks",
		Long: `Rebuild a lost ZooKeeper. A source is a stopped broker's log directory, a manifest
of one, or a backup; give every broker's. Without --execute it only shows what is
known, inferred and lost. It writes only to an empty chroot, and changes no log.`,
		Example: `  klamm restore --zookeeper zk1:2181/kafka broker-*.manifest
  klamm restore --zookeeper zk1:2181/kafka --execute broker-*.manifest`,
		Args: cobra.ArbitraryArgs,
		RunE: func(command *cobra.Command, args []string) error {
			u := newUsage(command)
			u.require("zookeeper")
			sources := u.paths(args)
			if len(sources) == 0 {
				u.fault("give each broker's log directories, or manifests of them")
			}
			if u.has("lost-acls") && options.LostACLs != "none" && options.LostACLs != "closed" {
				u.fault("--lost-acls is none or closed, not %q", options.LostACLs)
			}
			if err := u.err(); err != nil {
				return err
			}
			to, err := t.optionsFor(namedCluster{ZooKeeper: t.zooKeeper})
			if err != nil {
				return err
			}
			restoration, err := client.Restore(command.Context(), to, sources, options)
			if restoration.ClusterID == "" {
				return err
			}
			return both(a.print(render.Restoration(restoration, err == nil)), err)
		},
	}
	flags := command.Flags()
	flags.StringVar(&t.zooKeeper, "zookeeper", "", "the empty ZooKeeper to write to, as `host:port,.../chroot`")
	flags.BoolVar(&options.Execute, "execute", false, "write it")
	flags.BoolVar(&options.AllowMissingDisks, "allow-missing-disks", false, "go on although not every broker's disks are among the sources")
	flags.StringVar(&options.LostACLs, "lost-acls", "", "if no source has the ACLs: `none|closed`, where closed shuts out all but super users")
	complete(command, "lost-acls", "none", "closed")
	flags.StringVar(&t.zooKeeperConfig, "zk-tls-config-file", "", "`file` of zookeeper.ssl.*, zookeeper.digest.* and zookeeper.set.acl properties")
	a.addOutputFlag(command)
	return command
}

// paths spells out each ~.
func (u *usage) paths(given []string) (paths []string) {
	for _, path := range given {
		expanded, err := homedir.Expand(path)
		if paths = append(paths, expanded); err != nil {
			u.fault("%s: %v", path, err)
		}
	}
	return paths
}
