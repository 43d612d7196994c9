package cli

import (
	"fmt"
	"maps"

	"github.com/spf13/cobra"
)

// brokerSettings is the flags of the commands that take a broker's settings: an operand FILE, the environment and overrides.
type brokerSettings struct {
	*app
	fromEnvironment bool
	overrides       []string
}

// addFlags also sets which operands the command takes.
func (s *brokerSettings) addFlags(command *cobra.Command) {
	command.Flags().BoolVar(&s.fromEnvironment, "from-env", false, "lay KAFKA_* variables over FILE, which may then be left out")
	command.Flags().StringArrayVar(&s.overrides, "override", nil, "replace a setting, as `key=value`; may be repeated")
	command.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 1 || len(args) == 0 && !s.fromEnvironment {
			return fmt.Errorf("give one settings file, such as server.properties, not %d; with --from-env it may be left out", len(args))
		}
		return nil
	}
}

// properties turns a command line into a broker's properties: the file's, then the environment's, then the overrides.
// It starts by reporting the faults in u.
func (s *brokerSettings) properties(u *usage, args []string) (properties map[string]string, err error) {
	properties, overrides := map[string]string{}, u.settings("override", s.overrides)
	if err := u.err(); err != nil {
		return nil, err
	}
	if len(args) > 0 {
		if properties, err = readFile(s.app, args[0], readProperties); err != nil {
			return nil, err
		}
	}
	if s.fromEnvironment {
		return withEnvironment(properties, s.Environ(), overrides, imageSecretsDir)
	}
	maps.Copy(properties, overrides)
	return properties, nil
}

// source names where the properties came from, for a message.
func (s *brokerSettings) source(args []string) string {
	switch {
	case !s.fromEnvironment:
		return args[0]
	case len(args) == 0:
		return "the environment"
	default:
		return args[0] + " with the environment"
	}
}

// flags gives another process the same settings.
func (s *brokerSettings) flags() (flags []string) {
	if s.fromEnvironment {
		flags = append(flags, "--from-env")
	}
	for _, override := range s.overrides {
		flags = append(flags, "--override", override)
	}
	return flags
}
