//go:build interop

package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"klamm/cmd/internal/dev/testbed"
)

// python is the interpreter that Debian's python3-* packages install for.
const python = "/usr/bin/python3"

func TestKcat(t *testing.T) {
	t.Parallel()
	for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		t.Run(codec, func(t *testing.T) {
			c := shared(t)
			topic, sent := c.createTopic(ids{2, 0, 1}), numbered("m", 1000, 200)
			lines := strings.Join(sent, "\n") + "\n"
			execute(t, withInput(exec.Command("kcat", "-P", "-b", c.Bootstrap(), "-t", topic, "-X", "compression.type="+codec), lines)).exits(0)
			c.holds(topic, sent)
			// librdkafka silently stops compressing if it dislikes the versions that a broker advertises.
			equal(t, "stored compressed", len(c.storedBytes(2, topic)) < len(lines)/2, codec != "none")
			read := execute(t, exec.Command("kcat", "-C", "-e", "-q", "-b", c.Bootstrap(), "-t", topic, "-X", "check.crcs=true")).exits(0)
			sameValues(t, strings.Fields(read.stdout), sent)
		})
	}
}

func TestKafkaPythonOnDefaultSettings(t *testing.T) {
	t.Parallel()
	c, topic, sent := shared(t), uniqueName(t), numbered("m", 50, 0)
	script := exec.Command(python, "testdata/round_trip.py", c.Bootstrap(), topic)
	sameValues(t, strings.Fields(execute(t, withInput(script, strings.Join(sent, "\n"))).exits(0).stdout), sent)
	c.holds(topic, sent)
}

func TestZooKeeperClientsUseTheSandbox(t *testing.T) {
	t.Parallel()
	sandbox := startSandbox(t)
	equal(t, "what kazoo saw", execute(t, exec.Command(python, "testdata/kazoo_session.py", sandbox.ZooKeeper)).exits(0).stdout,
		`brokers 0 1 2
created /queue/item-0000000000
failed transaction RolledBackError BadVersionError
data first
after its session DELETED
`)

	zkCli := testbed.ZooKeeperJava("org.apache.zookeeper.ZooKeeperMain", "-server", sandbox.ZooKeeper)
	session := execute(t, withInput(zkCli, `ls /brokers/ids
create /note first
set /note second
get -s /note
deleteall /note
get /note
ls /brokers
quit
`))
	contains(t, session.stdout, "[0, 1, 2]\n", "second\n", "dataVersion = 1\n", "topics]\n")
	contains(t, session.stderr, "Created /note", "does not exist: /note")
}
