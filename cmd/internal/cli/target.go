package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"strings"
	"time"

	"github.com/hashicorp/go-multierror"
	"github.com/mitchellh/go-homedir"
	"github.com/spf13/cobra"

	"klamm/daemon/client"
	"klamm/daemon/textfile"
)

const (
	defaultBootstrapServer = "localhost:9092"
	defaultTimeout         = 30 * time.Second
	connectTimeoutMax      = 8 * time.Second // so that "unreachable" is known within ten
)

// target is the flags that say which cluster a command is for, and how long it may take.
type target struct {
	*app
	bootstrapServers, zooKeeper, commandConfig string
	contextName, zooKeeperConfig               string
	properties                                 map[string]string // laid over the files'
	timeout                                    timeout
	wait                                       bool          // lifts the default timeout
	outlastsOutage                             bool          // with wait, a cluster that cannot be reached is waited for too
	silenceMax                                 time.Duration // unless zero, replaces connectTimeoutMax
	pinned                                     namedCluster  // set by options
}

// addFlags adds the flags of every command that talks to a cluster.
func (t *target) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&t.bootstrapServers, "bootstrap-server", "", "brokers to connect to, as `host:port,...` (default: $KLAMM_BOOTSTRAP_SERVER, $KLAMM_ZOOKEEPER, the current context or "+defaultBootstrapServer+")")
	flags.StringVar(&t.zooKeeper, "zookeeper", "", "go through ZooKeeper instead, as `host:port,.../chroot`")
	flags.StringVar(&t.contextName, "context", "", "act only on the cluster with this `name` (default: $KLAMM_CONTEXT); see klamm context")
	_ = command.RegisterFlagCompletionFunc("context", t.completeContexts) // as in complete
	flags.StringVar(&t.commandConfig, "command-config", "", "`file` of client properties")
	flags.StringVar(&t.zooKeeperConfig, "zk-tls-config-file", "", "`file` of zookeeper.ssl.* and zookeeper.digest.* properties")
	flags.Var(&t.timeout, "timeout", "how long to wait, as 30s or in milliseconds (default: 30s, or no limit with --wait)")
	t.addOutputFlag(command)
	t.offerNames(command)
}

func (t *target) check(u *usage) { u.exclusive("bootstrap-server", "zookeeper") }

// destination decides where to connect and, if a context applies, which cluster must be there.
// A context that is named is enforced even when the address comes from elsewhere.
func (t *target) destination() (namedCluster, error) {
	given := namedCluster{BootstrapServers: t.bootstrapServers, ZooKeeper: t.zooKeeper, CommandConfig: t.commandConfig}
	if given.address() == "" && t.contextName == "" {
		given.BootstrapServers, given.ZooKeeper = t.Getenv("KLAMM_BOOTSTRAP_SERVER"), t.Getenv("KLAMM_ZOOKEEPER")
	}
	name := cmp.Or(t.contextName, t.Getenv("KLAMM_CONTEXT"))
	if name == "" && given.address() != "" {
		return given, nil
	}
	book, err := t.readContexts()
	if name = cmp.Or(name, book.Current); err != nil || name == "" {
		return given, err
	}
	known, err := book.find(name)
	if given.address() != "" { // which gets none of the context's credentials
		given.Name, given.ClusterID = known.Name, known.ClusterID
		return given, err
	}
	known.CommandConfig = cmp.Or(t.commandConfig, known.CommandConfig)
	return known, err
}

// options say how to reach the cluster. Pass them to connect, which enforces the context.
func (t *target) options() (options client.Options, err error) {
	if t.pinned, err = t.destination(); err != nil {
		return options, err
	}
	return t.optionsFor(t.pinned)
}

func (t *target) optionsFor(to namedCluster) (options client.Options, err error) {
	options.ConnectTimeout = min(cmp.Or(time.Duration(t.timeout), connectTimeoutMax), cmp.Or(t.silenceMax, connectTimeoutMax))
	if to.BootstrapServers == "" && to.ZooKeeper != "" {
		options.ZooKeeper = to.ZooKeeper
	} else {
		options.BootstrapServers = split(cmp.Or(to.BootstrapServers, defaultBootstrapServer), ",")
	}
	options.Properties = map[string]string{}
	for _, path := range []string{to.CommandConfig, t.zooKeeperConfig} {
		if path == "" {
			continue
		}
		properties, err := readFile(t.app, path, readProperties)
		if err != nil {
			return options, err
		}
		maps.Copy(options.Properties, properties)
	}
	maps.Copy(options.Properties, t.properties)
	return options, nil
}

func addressIn(options client.Options) string {
	return cmp.Or(options.ZooKeeper, strings.Join(options.BootstrapServers, ","))
}

// connect refuses any cluster but the pinned one, if one is.
func (t *target) connect(ctx context.Context, options client.Options) (*client.Cluster, error) {
	cluster, err := client.Connect(ctx, options)
	if err != nil || t.pinned.ClusterID == "" {
		return cluster, err
	}
	id, err := clusterID(ctx, cluster, options.ConnectTimeout)
	if err == nil && id != t.pinned.ClusterID {
		err = fmt.Errorf("context %s is cluster %s, but %s is cluster %s; nothing was done. Check the address; if the context's "+
			"cluster was replaced on purpose, run: klamm context add %[1]s --replace", t.pinned.Name, t.pinned.ClusterID, addressIn(options), id)
	}
	if err != nil {
		cluster.Close()
		return nil, err
	}
	return cluster, nil
}

// run connects, and calls work with a context that ends at the timeout.
func (t *target) run(ctx context.Context, work func(context.Context, *client.Cluster) error) error {
	options, err := t.options()
	if err != nil {
		return err
	}
	limit, timed := cmp.Or(time.Duration(t.timeout), defaultTimeout), ctx
	if t.timeout != 0 || !t.wait {
		var cancel context.CancelFunc
		timed, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	cluster, err := t.connect(ctx, options) // which has its own limit, and then names the address
	if t.wait && t.outlastsOutage && errors.Is(err, client.ErrUnreachable) {
		t.say("Waiting for the cluster: %v", err)
		cluster, err = t.awaitCluster(timed, options, err)
	}
	if err != nil {
		return err
	}
	defer cluster.Close()
	err = work(timed, cluster)
	if errors.Is(err, context.DeadlineExceeded) && exitCode(err) == exitFailed {
		return exitError{both(err, fmt.Errorf("the cluster at %s answered, but did not finish within %s, and klamm health may say why; "+
			"a change may still take effect, and running the command again is safe", addressIn(options), limit)), exitUnreachable}
	}
	return err
}

// awaitCluster connects again and again. When time is up, it returns the last reason why it could not.
func (t *target) awaitCluster(ctx context.Context, options client.Options, outage error) (cluster *client.Cluster, err error) {
	err = client.Poll(ctx, func() (bool, error) {
		cluster, err = t.connect(ctx, options)
		if !errors.Is(err, client.ErrUnreachable) {
			return true, err
		}
		if ctx.Err() == nil { // otherwise it says only that the time ran out
			outage = err
		}
		return false, nil
	})
	if errors.Is(err, client.ErrPending) {
		return nil, outage
	}
	return cluster, err
}

// runIfSound is run, unless the command line has faults.
func (t *target) runIfSound(ctx context.Context, u *usage, work func(context.Context, *client.Cluster) error) error {
	if err := u.err(); err != nil {
		return err
	}
	return t.run(ctx, work)
}

// withClusterFaults adds to a file's own faults those that check finds in its sound entries,
// so that one run lists them all. Without a cluster at hand, the file's own are the answer.
func (t *target) withClusterFaults(ctx context.Context, fileFaults error, check func(context.Context, *client.Cluster) error) error {
	brief := *t
	brief.timeout = timeout(2 * time.Second)
	if err := brief.run(ctx, check); exitCode(err) == exitFailed {
		return both(fileFaults, err)
	}
	return fileFaults
}

// readFile reads a file that the user named, "-" being stdin. Every fault names the file.
func readFile[T any](a *app, path string, read func(io.Reader) (T, error)) (value T, err error) {
	input, name := a.Stdin, "standard input"
	if path != "-" {
		if name, err = homedir.Expand(path); err != nil {
			return value, fmt.Errorf("%s: %w", path, err)
		}
		file, err := os.Open(name)
		if err != nil {
			return value, err
		}
		defer func() { _ = file.Close() }() // only read
		input = file
	}
	value, err = read(input)
	return value, multierror.Prefix(err, name+":")
}

func readProperties(r io.Reader) (map[string]string, error) {
	text, err := textfile.Read(r)
	if err != nil {
		return nil, err
	}
	return textfile.Properties(text)
}
