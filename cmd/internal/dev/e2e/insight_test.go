package e2e

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"klamm/admin"
	"klamm/cmd/internal/dev/testbed"
	"klamm/daemon/client"
)

func (c cluster) awaitEvent(summary string, args ...string) (found client.Event) {
	c.t.Helper()
	eventually(c.t, func() error {
		all := parse[client.EventList](c.t, c.run("events", append(args, "--output", "json")...)).Events
		if at := slices.IndexFunc(all, func(e client.Event) bool { return strings.Contains(e.Summary, summary) }); at >= 0 {
			found = all[at]
			return nil
		}
		return fmt.Errorf("no %q among %+v", summary, all)
	})
	return found
}

func (c cluster) onTerminal(environment []string, name string, args ...string) *testbed.Terminal {
	c.t.Helper()
	command := c.command(name, args...)
	command.Env = append(command.Environ(), environment...)
	terminal, err := testbed.StartOnTerminal(command, 80, 24)
	must(c.t, err)
	c.t.Cleanup(terminal.Close)
	return terminal
}

// TestAnIncidentIsSeenAndExplained loses a cluster a broker at a time, the controller first, under a running dashboard.
func TestAnIncidentIsSeenAndExplained(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, settings{"zookeeper.session.timeout.ms": "30000"})
	controller := c.znodes().controller()
	second, third := c.others(controller)[0], c.others(controller)[1]
	topic := c.createTopic(ids{controller, second, third}, ids{second, controller, third}, ids{controller, third, second})
	c.awaitEvent("first leaders")
	top, followed := c.via(viaZooKeeper).onTerminal([]string{"NO_COLOR=yes"}, "top"), c.onTerminal(nil, "events", "--follow", "--kind", "broker,controller")
	shows := func(terminal *testbed.Terminal, texts ...string) {
		t.Helper()
		must(t, terminal.Await(patiently(t), texts...))
	}
	shows(top, "3/3 brokers", "created topic")
	shows(followed, "became the controller")

	c.kill(controller)
	failure := c.awaitEvent(fmt.Sprintf("broker %d stopped answering", controller), "--broker", fmt.Sprint(controller))
	equal(t, "partitions in the one event", len(failure.Partitions), 3)
	why := parse[admin.Explanation](t, c.run("why", topic+"-0", "--output", "json"))
	equal(t, "the change", []int32{why.LeaderChange.From, why.LeaderChange.To, *why.LeaderChange.Cause.Broker}, ids{controller, second, controller})
	equal(t, "passed over", why.LeaderChange.PassedOver, []client.PassedOver{{Broker: controller, Obstacle: "down"}})
	equal(t, "obstacles", []string{why.Obstacles[0].Keeps, why.Obstacles[1].Keeps}, []string{"in-sync", "leading"})
	dead := parse[admin.BrokerList](t, c.run("brokers", "--output", "json")).Brokers[controller]
	equal(t, "the dead broker", fmt.Sprint(dead.Live, dead.Replicas, dead.Leaders, dead.SizeBytes.Known(), " ", *dead.Address), "false 3 0 false "+c.Brokers[controller].Address)
	shows(top, "2/3 brokers", "stopped answering", "out of sync")
	shows(followed, "stopped answering")

	// The remedies work.
	c.start(controller)
	for _, obstacle := range why.Obstacles {
		_, command, _ := strings.Cut(obstacle.Remedy, "klamm ")
		words := strings.Fields(strings.Replace(command, "health", "health --ignore leader-skew,full-disk", 1))
		execute(t, c.tools.Command(words[0], words[1:]...)).exits(0)
	}
	c.awaitEvent("elected preferred leaders")
	contains(t, c.run("why", topic+"-0"), "asked for by User:ANONYMOUS", "every replica is in sync")

	must(t, c.Brokers[controller].Pause())
	shows(top, "silent ", "does not answer")
	must(t, top.Type("p/"+topic+"-2\r\r"))
	shows(top, "Why "+topic+"-2", "is led by broker")

	archive := filepath.Join(t.TempDir(), "bundle.tar.gz")
	contains(t, c.try("bundle", "--out", archive, "--timeout", "6s").exits(1).stderr, "groups.json is incomplete")
	files := readArchive(t, archive)
	contains(t, files["events.json"], "stopped answering")
	contains(t, files["assignments.json"], topic)

	c.kill(0, 1, 2)
	contains(t, c.via(viaZooKeeper).try("events").exits(0).stderr, "only the last few")
	contains(t, execute(t, c.tools.Command("events", "--log-dir", c.Brokers[third].LogDir)).exits(0).stdout, "stopped answering")
	shows(followed, "Waiting for the cluster")

	must(t, top.Type("q"))
	must(t, top.Wait(patiently(t)))
	if colour := regexp.MustCompile(`\x1b\[[0-9;]*\b[349][0-8]\b[0-9;]*m`).FindString(top.Raw()); colour != "" {
		t.Errorf("under NO_COLOR it wrote %q", colour)
	}
}

func readArchive(t *testing.T, path string) map[string]string {
	t.Helper()
	file, err := os.Open(path)
	must(t, err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	must(t, err)
	files := map[string]string{}
	for archive := tar.NewReader(unzipped); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		must(t, err)
		data, err := io.ReadAll(archive)
		must(t, err)
		files[filepath.Base(header.Name)] = string(data)
	}
}
