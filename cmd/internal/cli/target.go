package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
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
	timeout                                    timeout
	wait                                       bool // lifts the default timeout
}

// addFlags adds the flags of every command that talks to a cluster.
func (t *target) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&t.bootstrapServers, "bootstrap-server", "", "brokers to connect to, as `host:port,...` (default: $KLAMM_BOOTSTRAP_SERVER, $KLAMM_ZOOKEEPER or "+defaultBootstrapServer+")")
	flags.StringVar(&t.zooKeeper, "zookeeper", "", "go through ZooKeeper instead, as `host:port,.../chroot`")
	flags.StringVar(&t.commandConfig, "command-config", "", "`file` of client properties")
	flags.Var(&t.timeout, "timeout", "how long to wait, as 30s or in milliseconds (default: 30s, or no limit with --wait)")
	t.addOutputFlag(command)
	t.offerNames(command)
}

func (t *target) check(u *usage) { u.exclusive("bootstrap-server", "zookeeper") }

func (t *target) options() (client.Options, error) {
	servers, zooKeeper := t.bootstrapServers, t.zooKeeper
	if servers == "" && zooKeeper == "" {
		servers, zooKeeper = t.Getenv("KLAMM_BOOTSTRAP_SERVER"), t.Getenv("KLAMM_ZOOKEEPER")
	}
	options := client.Options{ConnectTimeout: min(cmp.Or(time.Duration(t.timeout), connectTimeoutMax), connectTimeoutMax)}
	if servers == "" && zooKeeper != "" {
		options.ZooKeeper = zooKeeper
	} else {
		options.BootstrapServers = split(cmp.Or(servers, defaultBootstrapServer), ",")
	}
	var err error
	if t.commandConfig != "" {
		options.Properties, err = readFile(t.app, t.commandConfig, readProperties)
	}
	return options, err
}

// run connects, and calls work with a context that ends at the timeout.
func (t *target) run(ctx context.Context, work func(context.Context, *client.Cluster) error) error {
	options, err := t.options()
	if err != nil {
		return err
	}
	cluster, err := client.Connect(ctx, options)
	if err != nil {
		return err
	}
	defer cluster.Close()
	limit := cmp.Or(time.Duration(t.timeout), defaultTimeout)
	if t.timeout != 0 || !t.wait {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	err = work(ctx, cluster)
	if errors.Is(err, context.DeadlineExceeded) && exitCode(err) == exitFailed {
		address := cmp.Or(options.ZooKeeper, strings.Join(options.BootstrapServers, ","))
		return both(err, fmt.Errorf("%w: no answer from %s within %s; a change may still take effect, and running the command again is safe", client.ErrUnreachable, address, limit))
	}
	return err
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
