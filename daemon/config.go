// Package daemon runs a Klamm broker, or a whole sandbox cluster, in this process.
//
// It wires the broker's parts together, starts and stops them in order, and keeps the broker registered from one
// ZooKeeper session to the next. It touches no log until the disks, the settings and ZooKeeper agree on which broker of
// which cluster this is. It takes no locks of its own.
package daemon

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/config"
	"klamm/daemon/textfile"
)

// Config is a broker's settings, checked and ready to run.
type Config struct{ broker *config.Broker }

// LoadConfig reads a server.properties file, or standard input if path is "-",
// and lays overrides over it. The error lists every fault.
func LoadConfig(path string, overrides map[string]string) (*Config, error) {
	properties, err := readProperties(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the broker's settings: %w", err)
	}
	maps.Copy(properties, overrides)
	broker, err := config.Parse(properties)
	if err == nil {
		_, err = auth.Load(config.NewLive(broker), slog.New(slog.DiscardHandler))
	}
	if err == nil && broker.ZooKeeperConnect == "" {
		err = errors.New("zookeeper.connect is not set; name the ZooKeeper servers, or try Klamm without any by running `klamm sandbox`")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &Config{broker}, nil
}

func readProperties(path string) (_ map[string]string, err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, file.Close()) }()
	}
	text, err := textfile.Read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	properties, err := textfile.Properties(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return properties, nil
}

func reportIgnoredSettings(settings *config.Broker, log *slog.Logger) {
	if unused := settings.Unused(); len(unused) > 0 {
		log.Info("these settings of Kafka's have no effect here", "settings", unused)
	}
	for _, unknown := range settings.Unknown() {
		log.Warn("ignoring an unknown setting", "setting", unknown.String())
	}
}
