package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestServerStopFindsABrokerByItsLock(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	stop := func(args ...string) outcome { return execute(t, klamm(t).Command("kafka-server-stop", args...)) }
	// Without a file it is only ever a dry run here, since other tests' brokers are on this machine too.
	contains(t, stop("--dry-run", "--node-id", "1").exits(0).stdout, fmt.Sprintf("broker 1, process %d, on %s", c.Brokers[1].PID(), c.Brokers[1].LogDir))
	stop(c.Brokers[0].ConfigPath, "--node-id", "1").exits(1)

	stop(c.Brokers[0].ConfigPath, "--wait").exits(0)
	execute(t, c.tools.Command("inspect", "verify", c.Brokers[0].LogDir)).exits(0)
	must(t, c.Brokers[0].Wait(patiently(t)))
	readFile(t, filepath.Join(c.Brokers[0].LogDir, ".kafka_cleanshutdown"))
	equal(t, "whether the other runs", c.Brokers[1].Running(), true)
	contains(t, stop(c.Brokers[0].ConfigPath).exits(1).stderr, "No kafka server to stop")
}

// shellScript has each command once. Its last line fails.
const shellScript = `create /a
create /a/b '{"x": 1}'
get /a
get /a/b
set -v 0 /a/b -2
get /a/b
ls /a
ls -R /a
getAcl /a
delete /a/b
create -s /a/n- ""
deleteall /a
ls /a
`

func TestZooKeeperShell(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	shell := func(input string, args ...string) outcome {
		return execute(t, withInput(klamm(t).Command("zookeeper-shell", append([]string{c.ZooKeeper}, args...)...), input))
	}
	equal(t, "the sixth line", strings.Split(shell("", "ls", "/brokers/ids").exits(0).stdout, "\n")[5], "[0]")
	matches(t, shell("", "get", "-s", "/controller").exits(0).stdout, `"brokerid":0(?s).*ephemeralOwner = 0x[1-9a-f]`)
	ran := shell(shellScript).exits(1)
	matches(t, ran.stdout, `path:null\nCreated /a\nCreated /a/b\n(null)?\n{"x": 1}\n-2\n\[b\]\n/a\n/a/b\n'world,'anyone\n: cdrwa\nCreated /a/n-\d{10}\n$`)
	equal(t, "complaints", ran.stderr, "Error: Node does not exist: /a\nError: 1 of the commands failed\n")
	for words, fault := range map[string]string{
		"deleteall /": "everything", "delete /brokers": "not empty", "set /controller a b": "quote data", "ls brokers": "must start with /", "addauth digest a:b": "zkCli.sh",
	} {
		contains(t, shell("", strings.Fields(words)...).exits(1).stderr, fault)
	}
}
