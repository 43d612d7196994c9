package auth

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"klamm/daemon/textfile"
)

const (
	plainModule    = "org.apache.kafka.common.security.plain.PlainLoginModule"
	scramModule    = "org.apache.kafka.common.security.scram.ScramLoginModule"
	oauthModule    = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
	kerberosModule = "com.sun.security.auth.module.Krb5LoginModule"
)

const (
	jaasFileProperty = "java.security.auth.login.config"
	// jaasFileBytesMax has room for some 50,000 users.
	jaasFileBytesMax = 4 << 20
)

// ControlFlag says how a login module's failure bears on the others of its context.
type ControlFlag string

// The flags of JAAS.
const (
	Required   ControlFlag = "required"
	Requisite  ControlFlag = "requisite"
	Sufficient ControlFlag = "sufficient"
	Optional   ControlFlag = "optional"
)

// LoginModule is one entry of a JAAS configuration. The values of its options are secret.
type LoginModule struct {
	Class   string
	Flag    ControlFlag
	Options map[string]string
}

// JAASContext is the login modules of one sasl.jaas.config, or of one section of a JAAS file.
type JAASContext struct {
	// Origin names the setting, or the file, line and section, for errors. If there are no modules, it names every place that could have had them.
	Origin  string
	Modules []LoginModule
}

// Module finds the first module of one of the classes.
func (c JAASContext) Module(classes ...string) (_ LoginModule, found bool) {
	for _, module := range c.Modules {
		if slices.Contains(classes, module.Class) {
			return module, true
		}
	}
	return LoginModule{}, false
}

// Options joins the options of the modules of these classes. As in Kafka, the first module that has an option decides.
func (c JAASContext) Options(classes ...string) map[string]string {
	options := map[string]string{}
	for _, module := range slices.Backward(c.Modules) {
		for name, value := range module.Options {
			if slices.Contains(classes, module.Class) {
				options[name] = value
			}
		}
	}
	return options
}

// passwordOptions is the options for PLAIN or SCRAM. Kafka's brokers take either module for either mechanism.
func (c JAASContext) passwordOptions(mechanism Mechanism) (map[string]string, error) {
	if _, found := c.Module(plainModule, scramModule); !found {
		if mechanism == Plain {
			return nil, fmt.Errorf("it must begin with `%s required`", plainModule)
		}
		return nil, fmt.Errorf("it must begin with `%s required`", scramModule)
	}
	options := c.Options(plainModule, scramModule)
	if strings.EqualFold(options["tokenauth"], "true") {
		return nil, errors.New("delegation tokens are not supported; log in as a user")
	}
	return options, nil
}

// ServerContext finds the login modules of one mechanism on a listener. They serve the broker's logins to other brokers too.
func (j JVM) ServerContext(broker Properties, listener string, mechanism Mechanism) (JAASContext, error) {
	return j.context(broker, mechanismSetting(listener, mechanism, "sasl.jaas.config"), strings.ToLower(listener)+".KafkaServer", "KafkaServer")
}

// ClientContext finds the login modules of a command.
func (j JVM) ClientContext(client Properties) (JAASContext, error) {
	return j.context(client, "sasl.jaas.config", "KafkaClient")
}

// ZooKeeperContext finds the login modules for ZooKeeper. It has none if there is to be no SASL.
func (j JVM) ZooKeeperContext() (JAASContext, error) {
	if enabled, set := j.Property(zooKeeperSASLProperty); set && !strings.EqualFold(enabled, "true") {
		return JAASContext{}, nil
	}
	name, named := j.Property(zooKeeperSectionProperty)
	if !named {
		name = "Client"
	}
	return j.section(name)
}

// context prefers the setting to the JAAS file, which is then not read.
func (j JVM) context(p Properties, setting string, sections ...string) (JAASContext, error) {
	if text := p.get(setting); text != "" {
		module, err := parseJAASSetting(text)
		return JAASContext{setting, []LoginModule{module}}, within(setting, err)
	}
	found, err := j.section(sections...)
	if len(found.Modules) == 0 {
		found.Origin = fmt.Sprintf("%s (or %s)", setting, found.Origin)
	}
	return found, err
}

// section finds the first of these sections that has any modules.
func (j JVM) section(names ...string) (JAASContext, error) {
	last := names[len(names)-1]
	location, set := j.Property(jaasFileProperty)
	if !set {
		return JAASContext{Origin: fmt.Sprintf("%s in a JAAS file named in %s", last, kafkaOpts)}, nil
	}
	path, text, err := j.readJAASFile(location)
	if err != nil {
		return JAASContext{}, fmt.Errorf("cannot read the JAAS file that -D%s names: %w", jaasFileProperty, err)
	}
	sections, err := parseJAASFile(path, text, j)
	for _, name := range names {
		if len(sections[name].Modules) > 0 {
			return sections[name], nil
		}
	}
	return JAASContext{Origin: fmt.Sprintf("%s in %s", last, path)}, err
}

var remoteURL = regexp.MustCompile(`^(?i:https?|ftp|jar):`)

func (j JVM) readJAASFile(location string) (path, text string, err error) {
	// A second equals sign tells Java to read no other JAAS file. Klamm never does.
	if path, err = j.expand(strings.TrimPrefix(location, "=")); err != nil {
		return "", "", err
	}
	if remoteURL.MatchString(path) {
		return "", "", errors.New("it must be a path or a file: URL")
	}
	if escaped, isURL := strings.CutPrefix(path, "file:"); isURL {
		if path, err = url.PathUnescape(strings.TrimPrefix(strings.TrimPrefix(escaped, "//localhost"), "//")); err != nil {
			return "", "", err
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return "", "", err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	limited := &io.LimitedReader{R: file, N: jaasFileBytesMax + 1}
	content, err := textfile.Read(limited)
	if limited.N == 0 {
		err = fmt.Errorf("it is over %d MiB; check that it is the right file", jaasFileBytesMax>>20)
	}
	return path, string(content), within(path, err)
}
