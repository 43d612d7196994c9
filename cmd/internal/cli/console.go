package cli

import (
	"context"
	"errors"
	"io"
	"maps"
	"strings"
	"time"

	"github.com/magiconair/properties"
	"github.com/spf13/pflag"

	"klamm/daemon/client"
	"klamm/daemon/textfile"
)

// consoleFlags is what the console producer and consumer have in common. Each has two sets of
// properties, the client's and the line format's, and each set comes from a file and from flags.
type consoleFlags struct {
	target
	clientFile, formatFile   string
	clientPairs, formatPairs []string
}

func (c *consoleFlags) addPropertyFlags(flags *pflag.FlagSet, role, format string) {
	flags.StringArrayVar(&c.formatPairs, "property", nil, "set a property of the "+format+", as `key=value`; may be repeated")
	flags.StringVar(&c.formatFile, format+"-config", "", "`file` of the "+format+"'s properties")
	flags.StringArrayVar(&c.clientPairs, role+"-property", nil, "set a property of the "+role+", as `key=value`; may be repeated")
	flags.StringVar(&c.clientFile, role+".config", "", "`file` of the "+role+"'s properties")
}

// load finds the cluster and both sets of properties. A flag wins over a file.
func (c *consoleFlags) load(u *usage, role string) (options client.Options, format map[string]string, err error) {
	u.exclusive(role+".config", "command-config")
	settings, format := u.settings(role+"-property", c.clientPairs), map[string]string{}
	for _, pair := range c.formatPairs {
		key, value, _ := strings.Cut(pair, "=")
		format[strings.TrimSpace(key)] = value // a separator may be a space
	}
	if err := u.err(); err != nil {
		return options, nil, err
	}
	if c.formatFile != "" {
		fromFile, err := readFile(c.app, c.formatFile, readFormatProperties)
		if err != nil {
			return options, nil, err
		}
		format = overlay(fromFile, format)
	}
	if c.clientFile != "" {
		c.commandConfig = c.clientFile
	}
	if options, err = c.options(); err != nil {
		return options, nil, err
	}
	options.Properties = overlay(overlay(map[string]string{"client.id": "console-" + role}, options.Properties), settings)
	named := c.bootstrapServers != "" || u.has("zookeeper") || u.has("context")
	if servers := options.Properties["bootstrap.servers"]; servers != "" && !named {
		options.BootstrapServers, options.ZooKeeper = split(servers, ","), ""
	}
	return options, format, nil
}

func overlay(under, over map[string]string) map[string]string {
	maps.Copy(under, over)
	return under
}

// readFormatProperties keeps an escaped tab or space, which readProperties would trim away.
func readFormatProperties(r io.Reader) (map[string]string, error) {
	text, err := textfile.Read(r)
	if err != nil {
		return nil, err
	}
	loaded, err := (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes(text)
	if err != nil {
		return nil, err
	}
	return loaded.Map(), nil
}

// stream connects, and calls work with no limit on its time. If patience is not zero, it keeps
// trying to connect for that long, as Kafka's clients do.
func (c *consoleFlags) stream(ctx context.Context, options client.Options, patience time.Duration, work func(*client.Cluster) error) error {
	if patience > 0 {
		options.ConnectTimeout = min(options.ConnectTimeout, patience)
	}
	connecting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	cluster, err := c.connect(ctx, options)
	if errors.Is(err, client.ErrUnreachable) && connecting.Err() == nil {
		cluster, err = c.awaitCluster(connecting, options, err)
	}
	if err != nil {
		return err
	}
	defer cluster.Close()
	return work(cluster)
}
