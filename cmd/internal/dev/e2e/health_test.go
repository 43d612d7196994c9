package e2e

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"klamm/cmd/internal/dev/testbed"
)

// plansAndChecksUseWhatBrokersKnow needs three brokers, and leaves them as they were.
func plansAndChecksUseWhatBrokersKnow(c cluster) {
	t := c.t
	topic := c.createTopicWith(settings{"min.insync.replicas": "2", "leader.replication.throttled.replicas": "0:0"}, ids{0, 1})
	c.produce(topic, numbered("m", 100, 10_000))

	proposal := parse[struct {
		Changes     plan
		BytesToCopy int `json:"bytes_to_copy"`
	}](t, c.run("reassign", "--generate", "--topic", topic, "--drain", "1", "--max-bytes", "1GB", "--output", "json"))
	equal(t, "replicas", proposal.Changes.Partitions[0].Replicas, ids{0, 2})
	equal(t, "bytes to copy", proposal.BytesToCopy, len(c.storedBytes(0, topic)))

	contains(t, c.try("safe-to-stop", "1", "--wait").exits(3).stdout, "Never: "+topic+"-0 would be in sync only on broker 0;")
	report := c.try("health").exits(3).stdout
	contains(t, report, "leftover-throttle: topic "+topic)
	lacks(t, report, "silent-broker")
	lacks(t, report, "no-controller")

	add := c.command("context", "add", "mine")
	list := c.tools.Command("topics", "--list", "--context", "mine")
	add.Env = append(os.Environ(), "HOME="+t.TempDir())
	list.Env = add.Env
	execute(t, add).exits(0)
	contains(t, execute(t, list).exits(0).stdout, topic)
	c.run("topics", "--delete", "--topic", topic)
}

func TestPlansAndChecksUseWhatBrokersKnow(t *testing.T) {
	byBothRoutes(t, func(t *testing.T, route route) { plansAndChecksUseWhatBrokersKnow(shared(t).via(route)) })
}

// Without fast failover, for a while after a crash the broker is still registered, and still in every ISR.
func TestSafeToStopSeesACrashAtOnceAndWaitsForRecovery(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, settings{"klamm.fast.failover.enable": "false"}).via(viaZooKeeper)
	topic := c.createTopicWith(settings{"min.insync.replicas": "2"}, ids{0, 1, 2})
	c.run("safe-to-stop", "0")
	c.kill(2)
	contains(t, c.try("safe-to-stop", "0").exits(3).stdout, "Not yet: "+topic+"-0")
	contains(t, c.try("health").exits(3).stdout, "under-replicated", "brokers retire 2 --wait --zookeeper "+c.ZooKeeper)
	answer := begin(t, c.command("safe-to-stop", "0", "--wait"))
	c.start(2)
	answer().exits(0)
}

func TestHealthStaysYesThroughOrdinaryMoves(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, smallInternalTopics)
	topic := c.createTopic(slices.Repeat([]ids{{0, 1}, {1, 0}}, 6)...)
	c.produce(topic, numbered("m", 100, 10_000))
	moves := exec.Command("sh", "-euc", `for drained in 0 1 2 0; do
		"$KLAMM" reassign --generate --drain $drained --out plan.json
		"$KLAMM" reassign --execute --reassignment-json-file plan.json --max-moves-per-broker 1 --throttle 2MB/s --elect --wait
	done; touch done`)
	moves.Dir, moves.Env = t.TempDir(), append(os.Environ(), "KLAMM="+string(klamm(t)), "KLAMM_BOOTSTRAP_SERVER="+c.Bootstrap())
	finish := begin(t, moves)
	eventually(t, func() error {
		c.run("health", "--ignore", "full-disk")
		_, err := os.Stat(filepath.Join(moves.Dir, "done"))
		return err
	})
	finish().exits(0)
}

func TestHealthWaitsForBrokersThatDoNotListenYet(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0, smallInternalTopics)
	address := c.add().Address
	health := func(flags ...string) *exec.Cmd {
		return c.tools.Command("health", append(flags, "--bootstrap-server", address)...)
	}
	execute(t, health()).exits(4)
	contains(t, execute(t, health("--wait", "--timeout", "200ms")).exits(4).stderr, "Waiting for the cluster", address)
	answer := begin(t, health("--wait", "--ignore", "full-disk"))
	c.start(0)
	answer().exits(0)
}

// An older copy of ZooKeeper names a leader whose log has a later epoch.
func TestALeaderThatRefusesItsRoleIsOffline(t *testing.T) {
	t.Parallel()
	address, err := testbed.ReserveAddress()
	must(t, err)
	c := newCluster(t, 1, smallInternalTopics, settings{"klamm.http.address": address})
	topic, z := c.createTopic(ids{0}), c.znodes()
	c.restart(0, nil)
	c.awaitLeader(topic, 0)
	path := "/brokers/topics/" + topic + "/partitions/0/state"
	older := z.text(path)
	for range 3 {
		c.restart(0, nil)
		c.produce(topic, numbered("m", 1, 0))
	}
	c.stop(0)
	z.set(path, older)
	c.start(0)
	c.awaitFinding("offline", "raise leader_epoch")
	get := func(route string) string {
		response, err := http.Get("http://" + address + route)
		must(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		must(t, err)
		return string(body)
	}
	contains(t, get("/readyz"), "cannot serve", topic)
	contains(t, get("/metrics"), "klamm_offline_partitions 1")

	z.set(path, regexp.MustCompile(`"leader_epoch":\d+`).ReplaceAllString(z.text(path), `"leader_epoch":100`))
	z.delete("/controller")
	c.awaitNoFinding("offline")
	c.holds(topic, slices.Repeat(numbered("m", 1, 0), 3))
}
