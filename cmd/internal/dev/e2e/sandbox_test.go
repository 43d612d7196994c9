package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"klamm/cmd/internal/dev/testbed"
)

func startSandbox(t *testing.T) *testbed.Sandbox {
	t.Helper()
	sandbox, err := testbed.NewSandbox(klamm(t), t.TempDir())
	must(t, err)
	t.Cleanup(func() {
		sandbox.Kill()
		reviewOutput(t, sandbox.OutputPath)
	})
	must(t, sandbox.Start(patiently(t)))
	return sandbox
}

func TestSandboxKeepsItsDataAcrossRestarts(t *testing.T) {
	t.Parallel()
	sandbox := startSandbox(t)
	addresses := strings.Split(sandbox.Bootstrap, ",")
	equal(t, "brokers", len(addresses), 3)
	run := func(name string, args ...string) string {
		return execute(t, klamm(t).Command(name, args...)).exits(0).stdout
	}
	run("topics", "--bootstrap-server", sandbox.Bootstrap, "--create", "--topic", "kept", "--partitions", "1", "--replication-factor", "3")
	execute(t, sandbox.Command()).exits(1) // Its folder and ports are in use.

	c, seeds := cluster{t: t, Cluster: &testbed.Cluster{}}, kgo.SeedBrokers(addresses...)
	sent := c.produce("kept", numbered("first", 100, 0), seeds)
	for _, stop := range []func(){
		func() {
			must(t, sandbox.Signal(os.Interrupt))
			must(t, sandbox.Wait(patiently(t)))
		},
		func() { sandbox.Kill() },
	} {
		stop()
		must(t, sandbox.Start(patiently(t)))
		equal(t, "topics", run("topics", "--zookeeper", sandbox.ZooKeeper, "--list"), "kept\n")
		sent = slices.Concat(sent, c.produce("kept", numbered("next", 100, 0), seeds))
		sameValues(t, valuesOf(c.poll(c.consumer("kept", seeds), len(sent))), sent)
	}
	must(t, sandbox.Stop(patiently(t)))
}
