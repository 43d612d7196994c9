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
	"strings"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/config"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/textfile"
)

// Config is a broker's settings, checked and ready to run.
type Config struct {
	// Version is the release that the broker reports as its own.
	Version string

	broker *config.Broker
}

// LoadConfig reads a server.properties file, or standard input if path is "-",
// and lays overrides over it. The error lists every fault.
func LoadConfig(path string, overrides map[string]string) (*Config, error) {
	properties, err := readProperties(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the broker's settings: %w", err)
	}
	maps.Copy(properties, overrides)
	loaded, err := NewConfig(properties)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return loaded, nil
}

// NewConfig is LoadConfig for properties that come from elsewhere than one file.
func NewConfig(properties map[string]string) (*Config, error) {
	broker, faults := loadSettings(properties)
	if len(faults) > 0 {
		return nil, errors.Join(faults...)
	}
	return &Config{broker: broker}, nil
}

// loadSettings makes every decision about a start that the properties, and the stores that they name, allow. Both
// LoadConfig and CheckConfig rest on it, so they cannot disagree. The broker is filled as far as the properties are sound.
func loadSettings(properties map[string]string) (_ *config.Broker, faults []error) {
	faults, broker := config.Audit(properties)
	if _, err := auth.LoadFile(config.NewLive(broker), slog.New(slog.DiscardHandler)); err != nil {
		for fault := range strings.SplitSeq(err.Error(), "\n") {
			faults = append(faults, errors.New(fault))
		}
	}
	if strings.TrimSpace(properties["zookeeper.connect"]) == "" {
		faults = append(faults, errors.New("zookeeper.connect is not set; name the ZooKeeper servers, or try Klamm without any by running `klamm sandbox`"))
	} else if err := zkclient.CheckConnect(properties["zookeeper.connect"]); err != nil {
		faults = append(faults, fmt.Errorf("zookeeper.connect: %w", err))
	}
	return broker, faults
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
	for _, change := range settings.BehaviourChanges() {
		log.Warn("ignoring a setting that Kafka would act on", "effect", change)
	}
	for _, unknown := range settings.Unknown() {
		log.Warn("ignoring an unknown setting", "setting", unknown.String())
	}
}

// ConfigFinding is something wrong with a broker's settings.
type ConfigFinding struct {
	// Code is invalid (the broker would not start), incomplete (it starts only if its overrides in ZooKeeper make up for
	// this), unknown-setting, impossible-pair, or ignored-setting
	// (no fault of the file, but the broker would not behave as Kafka does with it).
	Code    string `json:"code"`
	Message string `json:"message"`
}

// CheckConfig lists everything that is wrong with a broker's properties. A finding is invalid exactly if LoadConfig
// would fail. It opens the key stores and trust stores, but no log directory, port or connection.
func CheckConfig(properties map[string]string) []ConfigFinding {
	findings := []ConfigFinding{}
	broker, faults := loadSettings(properties)
	for _, fault := range faults {
		findings = append(findings, ConfigFinding{"invalid", fault.Error()})
	}
	if _, err := auth.Load(config.NewLive(broker), slog.New(slog.DiscardHandler)); err != nil && len(faults) == 0 {
		for fault := range strings.SplitSeq(err.Error(), "\n") {
			findings = append(findings, ConfigFinding{"incomplete", fault + "; ZooKeeper may hold what is missing, which klamm preflight checks"})
		}
	}
	for _, unknown := range broker.Unknown() {
		findings = append(findings, ConfigFinding{"unknown-setting", fmt.Sprintf("%s is no setting, and would be ignored", unknown)})
	}
	for _, contradiction := range broker.Contradictions() {
		findings = append(findings, ConfigFinding{"impossible-pair", contradiction})
	}
	for _, change := range broker.BehaviourChanges() {
		findings = append(findings, ConfigFinding{"ignored-setting", change})
	}
	return findings
}
