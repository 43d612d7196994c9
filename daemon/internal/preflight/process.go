package preflight

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/storage"
)

// process is the running broker's, as Linux shows it.
type process struct {
	args        []string
	environment map[string]string
	sockets     int
}

func readProcess(pid int) (p process, _ error) {
	dir := filepath.Join("/proc", strconv.Itoa(pid))
	commandLine, err := os.ReadFile(filepath.Join(dir, "cmdline"))
	if err != nil {
		return p, err
	}
	environment, err := os.ReadFile(filepath.Join(dir, "environ"))
	if err != nil {
		return p, err
	}
	p.args, p.environment = strings.Split(string(commandLine), "\x00"), map[string]string{}
	for entry := range strings.SplitSeq(string(environment), "\x00") {
		name, value, _ := strings.Cut(entry, "=")
		p.environment[name] = value
	}
	descriptors, err := os.ReadDir(filepath.Join(dir, "fd"))
	for _, descriptor := range descriptors {
		// One that has been closed meanwhile is no socket any more.
		if target, _ := os.Readlink(filepath.Join(dir, "fd", descriptor.Name())); strings.HasPrefix(target, "socket:") {
			p.sockets++
		}
	}
	return p, err
}

// jvm is false if the process is not Kafka's, as when Klamm has taken over already.
func (p process) jvm() (auth.JVM, bool) {
	main := slices.Index(p.args, "kafka.Kafka")
	if main < 1 {
		return auth.JVM{}, false
	}
	return auth.RunningJVM(p.args[1:main], func(name string) string { return p.environment[name] }), true
}

// checkProcess holds this process's environment, which the daemon is taken to share, against that of the running broker.
func (t *takeover) checkProcess() {
	running, err := t.runningProcess()
	own := auth.BrokerJVM()
	options := own.Options()
	if err != nil {
		t.unchecked("Kafka's process", err, whileItRuns+", as Kafka's user and in its container")
	} else if theirs, isKafka := running.jvm(); isKafka {
		options = slices.Concat(theirs.Options(), options)
		t.checkSameProperties(theirs, own)
		t.note("Klamm logs to stderr, and reads no log4j configuration.")
	}
	if limit := t.settings.Broker().Descriptors.Connections; running.sockets > limit {
		t.change("open-files", fmt.Sprintf("the broker has %d connections, and under this shell's limit on open files Klamm would keep %d", running.sockets, limit),
			"raise the limit with ulimit -n, and give the daemon the same, as LimitNOFILE does in a systemd unit")
	}
	var seen []string
	for _, option := range options {
		if !option.Honoured() && !slices.Contains(seen, option.Name) {
			seen = append(seen, option.Name)
			t.checkIgnoredOption(option)
		}
	}
}

// checkSameProperties shows no value, since some are passwords.
func (t *takeover) checkSameProperties(theirs, own auth.JVM) {
	var differing []string
	for _, option := range slices.Concat(theirs.Options(), own.Options()) {
		theirValue, _ := theirs.Property(option.Name)
		ownValue, _ := own.Property(option.Name)
		if flag := "-D" + option.Name; option.Honoured() && theirValue != ownValue && !slices.Contains(differing, flag) {
			differing = append(differing, flag)
		}
	}
	if len(differing) > 0 {
		t.change("environment", "Kafka's process and this one differ in "+strings.Join(differing, ", "),
			"give preflight, and later the daemon, the KAFKA_OPTS that Kafka was started with")
	}
}

// guardedProperties begin the system properties that decide whom Java trusts or where it connects.
var guardedProperties = []string{
	"zookeeper.", "javax.net.ssl.", "javax.security.", "java.security.", "sun.security.krb5.", "jdk.tls.", "org.apache.kafka.",
	"http.proxy", "https.proxy", "socksProxy", "jdk.net.hosts.file", "com.sun.net.ssl.checkRevocation",
}

// harmlessProperties are among those, and change nothing that a client or an operator relies on.
var harmlessProperties = []string{
	"java.security.egd", "java.security.debug", "sun.security.krb5.debug", "jdk.tls.ephemeralDHKeySize",
	"jdk.tls.rejectClientInitiatedRenegotiation", "zookeeper.clientCnxnSocket",
}

func (t *takeover) checkIgnoredOption(option auth.JVMOption) {
	const monitor = "move its dashboards and alerts to Klamm's metrics (klamm.http.address), then take the option out of "
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(option.Name, prefix) }
	switch {
	case option.Name == "com.sun.management.jmxremote.port":
		t.change("jmx", "JMX is served on a port, and Klamm has no JMX", monitor+option.Variable+", or unset JMX_PORT")
	case slices.ContainsFunc([]string{"-javaagent:", "-agentlib:", "-agentpath:"}, hasPrefix):
		t.change("java-agent", fmt.Sprintf("Klamm cannot load the agent %s", option.Name), "if it exports metrics, "+monitor+option.Variable)
	case option.IsProperty && slices.ContainsFunc(guardedProperties, hasPrefix) && !slices.Contains(harmlessProperties, option.Name):
		t.change("java-property", fmt.Sprintf("Klamm does not act on -D%s", option.Name),
			"make the same choice with a broker setting if there is one, then take the option out of "+option.Variable)
	}
}

// runningProcess finds the broker by the lock that it holds on its log directories.
func (t *takeover) runningProcess() (process, error) {
	for _, dir := range t.settings.Broker().LogDirs {
		if pid, err := storage.LockHolder(dir); err != nil {
			return process{}, err
		} else if pid != 0 {
			return readProcess(pid)
		}
	}
	return process{}, errors.New("no process is using the log directories")
}
