package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/go-multierror"

	"klamm/daemon/textfile"
)

// This file reads a broker's settings from KAFKA_* variables, as Apache Kafka's container image does.
// No error quotes a value, which may be a password.

const (
	settingPrefix   = "KAFKA_"
	imageSecretsDir = "/etc/kafka/secrets"
)

// notSettings are meant for Java, its logging or Kafka's shell scripts.
var notSettings = strings.Fields(`KAFKA_VERSION KAFKA_HOME KAFKA_DEBUG
	KAFKA_OPTS KAFKA_HEAP_OPTS KAFKA_JVM_PERFORMANCE_OPTS KAFKA_GC_LOG_OPTS KAFKA_JMX_OPTS KAFKA_JMX_HOSTNAME KAFKA_JMX_PORT
	KAFKA_LOG4J_OPTS KAFKA_LOG4J_ROOT_LOGLEVEL KAFKA_LOG4J_LOGGERS KAFKA_TOOLS_LOG4J_LOGLEVEL`)

var (
	// serviceLink matches NAME=VALUE for what Kubernetes sets in every pod for a Service named kafka or kafka-*.
	// Only its value tells KAFKA_PORT=tcp://10.0.0.1:9092 from the setting port.
	serviceLink = regexp.MustCompile(`^\w*_(SERVICE_(HOST|PORT(_\w+)?)=|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?=|PORT=(tcp|udp|sctp)://)`)
	// reference is a shell's ${...}, with what precedes any colon, or the $(NAME) that Kubernetes leaves when it lacks NAME.
	reference         = regexp.MustCompile(`\$\{(?:([^{}:$]*):)?|\$\([A-Za-z_]\w*\)`)
	escapeOrLineBreak = regexp.MustCompile(`(?s)\\\r\n|\\.|[\r\n]`)
	listenerHost      = regexp.MustCompile(`://[^,]*:`)
	separators        = strings.NewReplacer("___", "-", "__", "_", "_", ".")
)

// variable is one entry of the environment.
type variable struct{ name, value string }

// withEnvironment lays the settings in environ, and then the overrides, over a file's. Its error lists every fault.
func withEnvironment(file map[string]string, environ []string, overrides map[string]string, secretsDir string) (map[string]string, error) {
	variables, err := settingVariables(environ)
	faults := multierror.Append(nil, err)
	maps.DeleteFunc(variables, func(setting string, _ variable) bool { _, overridden := overrides[setting]; return overridden })
	settings, properties := slices.Sorted(maps.Keys(variables)), maps.Clone(file)
	for _, setting := range settings {
		properties[setting], err = variables[setting].decode()
		faults = multierror.Append(faults, err)
	}
	faults = multierror.Append(faults, readSecretFiles(properties, secretsDir))
	maps.Copy(properties, overrides)
	for _, setting := range settings {
		faults = multierror.Append(faults, variables[setting].checkResolved(split(properties["config.providers"], ",")))
	}
	// A container does not own the address under which it is known, so it listens on all that it has.
	if _, advertised := variables["advertised.listeners"]; advertised && properties["listeners"] == "" {
		properties["listeners"] = listenerHost.ReplaceAllString(properties["advertised.listeners"], "://0.0.0.0:")
	}
	return properties, faults.ErrorOrNil()
}

// settingVariables picks the variables that are settings, by the name of the setting.
func settingVariables(environ []string) (_ map[string]variable, faults error) {
	variables := map[string]variable{}
	for _, entry := range slices.Sorted(slices.Values(environ)) {
		name, value, _ := strings.Cut(entry, "=")
		rest, ours := strings.CutPrefix(name, settingPrefix)
		if !ours || rest == "" || slices.Contains(notSettings, name) || serviceLink.MatchString(entry) {
			continue
		}
		setting := separators.Replace(strings.ToLower(rest))
		if earlier, taken := variables[setting]; taken && earlier.value != value {
			faults = both(faults, fmt.Errorf("%s and %s give %s different values; remove one of them", earlier.name, name, setting))
		}
		variables[setting] = variable{name, value}
	}
	return variables, faults
}

// decode reads the value's backslashes as in a properties file, since Kafka's image pastes it into one.
// A line break, which would end the value there, is kept.
func (v variable) decode() (string, error) {
	line := escapeOrLineBreak.ReplaceAllStringFunc(v.value, func(found string) string {
		switch found {
		case "\n":
			return `\n`
		case "\r":
			return `\r`
		}
		return strings.ReplaceAll(strings.Replace(found, "\r\n", "\n", 1), "\r", "\n")
	})
	entry, err := textfile.Properties([]byte("value=" + line))
	if err != nil {
		return "", fmt.Errorf(`%s has \u without four hexadecimal digits; write a plain backslash as \\`, v.name)
	}
	return entry["value"], nil
}

// checkResolved refuses a reference that was meant to be replaced before the start. Those to config providers are the loader's.
func (v variable) checkResolved(providers []string) error {
	for _, found := range reference.FindAllStringSubmatch(v.value, -1) {
		if opening := found[0][1:2]; !slices.Contains(providers, found[1]) {
			return fmt.Errorf(`%s has a $%s that nothing has replaced, and that names none of config.providers; `+
				`give the value itself, or write $\%[2]s if these characters are meant`, v.name, opening)
		}
	}
	return nil
}

// readSecretFiles follows the image's own settings, which name files in its folder of secrets. They count only when
// a TLS listener is advertised, and those of the trust store only when clients are asked for certificates.
func readSecretFiles(properties map[string]string, dir string) (faults error) {
	if !strings.Contains(properties["advertised.listeners"], "SSL://") {
		return nil
	}
	stores := []string{"ssl.key", "ssl.keystore"}
	if asked := properties["ssl.client.auth"]; asked == "required" || asked == "requested" {
		stores = append(stores, "ssl.truststore")
	}
	for _, store := range stores {
		if name := properties[store+".filename"]; name != "" {
			delete(properties, store+".filename")
			properties[store+".location"] = filepath.Join(dir, name)
		}
		if name := properties[store+".credentials"]; name != "" {
			delete(properties, store+".credentials")
			password, err := readPassword(filepath.Join(dir, name))
			if properties[store+".password"] = password; err != nil {
				// The name is left out, in case it is the password itself.
				faults = both(faults, fmt.Errorf("%s.credentials must name a file in %s that holds the password: %w", store, dir, withoutPath(err)))
			}
		}
	}
	return faults
}

func readPassword(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }() // only read
	text, err := textfile.Read(file)
	return strings.TrimSpace(string(text)), err
}

func withoutPath(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return err
}
