package auth

import (
	"fmt"
	"os"
	"os/user"
	"regexp"
	"slices"
	"strings"
)

// JVM is the options that Kafka's Java process would have been started with. The zero JVM has none.
type JVM struct{ options []JVMOption }

// JVMOption is one word of a variable such as KAFKA_OPTS.
type JVMOption struct {
	Variable string
	// Name is a system property's name. Of any other option, such as -javaagent:x.jar=8080, it is the part before any "=".
	Name       string
	IsProperty bool
	value      string // may be a password
}

// jvmVariables is in the order in which Java sees them; a later option wins. Kafka's scripts split theirs at every
// space. Java reads the others itself, and knows quotes.
var jvmVariables = []struct {
	name               string
	quotes, brokerOnly bool
}{
	{name: "JAVA_TOOL_OPTIONS", quotes: true},
	{name: "JDK_JAVA_OPTIONS", quotes: true},
	{name: "KAFKA_HEAP_OPTS"},
	{name: "KAFKA_JVM_PERFORMANCE_OPTS"},
	{name: "KAFKA_JMX_OPTS"},
	{name: "KAFKA_LOG4J_OPTS"},
	{name: "KAFKA_OPTS"},
	{name: "EXTRA_ARGS", brokerOnly: true},
	{name: "_JAVA_OPTIONS", quotes: true},
}

var (
	quotedOption = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|\S)+`)
	quotedPart   = regexp.MustCompile(`"([^"]*)"|'([^']*)'`)
)

// BrokerJVM reads this process's environment as kafka-server-start would.
func BrokerJVM() JVM { return readJVM(os.Getenv, true) }

// CommandJVM reads this process's environment as Kafka's other scripts would.
func CommandJVM() JVM { return readJVM(os.Getenv, false) }

func readJVM(getenv func(string) string, broker bool) JVM {
	var j JVM
	for _, variable := range jvmVariables {
		if variable.brokerOnly && !broker {
			continue
		}
		words := strings.Fields(getenv(variable.name))
		if variable.quotes {
			words = quotedOption.FindAllString(getenv(variable.name), -1)
		}
		for _, word := range words {
			if variable.quotes {
				word = quotedPart.ReplaceAllString(word, "$1$2")
			}
			j.add(variable.name, word)
		}
	}
	return j
}

// RunningJVM is the options of a Java process, from those on its command line and from its environment.
// A script has put its own variables on the command line already.
func RunningJVM(options []string, getenv func(string) string) JVM {
	only := func(variables ...string) JVM {
		return readJVM(func(name string) string {
			if slices.Contains(variables, name) {
				return getenv(name)
			}
			return ""
		}, true)
	}
	j := only("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS")
	for _, word := range options {
		j.add("Kafka's command line", word)
	}
	j.options = append(j.options, only("_JAVA_OPTIONS").options...)
	return j
}

func (j *JVM) add(variable, word string) {
	option := JVMOption{Variable: variable}
	word, option.IsProperty = strings.CutPrefix(word, "-D")
	option.Name, option.value, _ = strings.Cut(word, "=")
	j.options = append(j.options, option)
}

// Options lists every option, whether or not Klamm honours it.
func (j JVM) Options() []JVMOption { return slices.Clone(j.options) }

// Property looks up a system property, which is given as -Dname=value. It is a Properties.
func (j JVM) Property(name string) (value string, set bool) {
	for _, option := range slices.Backward(j.options) {
		if option.IsProperty && option.Name == name {
			return option.value, true
		}
	}
	return "", false
}

// honouredProperties is the system properties that Klamm acts on as Java would.
var honouredProperties = []string{
	jaasFileProperty, kerberosFileProperty, zooKeeperSASLProperty, zooKeeperSectionProperty, zooKeeperServiceProperty, zooKeeperCanonicalProperty,
}

// Honoured reports whether Klamm acts on the option as Java would.
func (o JVMOption) Honoured() bool {
	return o.IsProperty && slices.Contains(honouredProperties, o.Name)
}

// propertyReference matches ${{...}} too, which Java leaves as it is.
var propertyReference = regexp.MustCompile(`(?s)\$\{\{.*?(?:\}\}|$)|\$\{[^}]*\}`)

// expand replaces each ${name} by that system property. Its error does not quote the name, which may be part of a password.
func (j JVM) expand(text string) (_ string, err error) {
	return propertyReference.ReplaceAllStringFunc(text, func(reference string) string {
		if strings.HasPrefix(reference, "${{") {
			return reference
		}
		name := reference[2 : len(reference)-1]
		value, set := j.Property(name)
		if !set {
			value, set = builtInProperty(name)
		}
		if !set {
			err = fmt.Errorf("it has a ${...} that names no system property; set that with -D in %s", kafkaOpts)
		}
		return value
	}), err
}

const kafkaOpts = "KAFKA_OPTS"

// builtInProperty has those of Java's own properties that do not describe Java itself.
func builtInProperty(name string) (value string, set bool) {
	switch name {
	case "/", "file.separator":
		return string(os.PathSeparator), true
	case "java.io.tmpdir":
		return "/tmp", true
	case "user.dir":
		folder, err := os.Getwd()
		return folder, err == nil
	case "user.home", "user.name":
		account, err := user.Current()
		if err != nil {
			return "", false
		}
		if name == "user.home" {
			return account.HomeDir, true
		}
		return account.Username, true
	}
	return "", false
}
