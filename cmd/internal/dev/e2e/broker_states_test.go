package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"klamm/admin"
	"klamm/reassign"
)

var minISR2 = settings{"min.insync.replicas": "2"}

func (c cluster) stateOf(broker int32) admin.BrokerSummary {
	c.t.Helper()
	brokers := parse[admin.BrokerList](c.t, c.run("brokers", "--output", "json")).Brokers
	return brokers[slices.IndexFunc(brokers, func(b admin.BrokerSummary) bool { return b.ID == broker })]
}

func (c cluster) leaders(topic string) (leaders ids) {
	c.t.Helper()
	for _, p := range c.partitions(topic) {
		leaders = append(leaders, p.Leader)
	}
	return leaders
}

func TestMaintenanceIsAReservationThatEverythingHonours(t *testing.T) {
	byBothRoutes(t, func(t *testing.T, route route) {
		c := newCluster(t, 3, smallInternalTopics).via(route)
		held := c.znodes().controller()
		id, other := fmt.Sprint(held), c.others(held)[0]
		topic := c.createTopicWith(minISR2, append(ids{held}, c.others(held)...))
		loose := c.createTopic(c.others(held))

		contains(t, c.run("brokers", "maintain", id, "--dry-run"), "would be in maintenance")
		c.run("brokers", "maintain", id, "--wait", "--for", "2h", "--reason", "new\x1b[2Jkernel")
		equal(t, "leader and controller", []bool{c.leaders(topic)[0] == held, c.znodes().controller() == held}, []bool{false, false})
		contains(t, c.run("brokers"), "is in maintenance until ", "by User:", `new\u001b[2Jkernel`)
		contains(t, c.try("brokers", "maintain", fmt.Sprint(other)).exits(3).stderr, "held for broker "+id)
		c.try("safe-to-stop", fmt.Sprint(other)).exits(3)
		c.run("elect", "--wait")
		contains(t, c.run("why", topic+"-0"), "was in maintenance", "brokers activate "+id)
		contains(t, c.try("topics", "--create", "--topic", "wide", "--partitions", "1", "--replication-factor", "3").exits(1).stderr, "in maintenance")
		contains(t, c.reassign(planFile(t, loose, held), "--execute").exits(1).stderr, "takes no new replicas")

		c.stop(held)
		contains(t, c.run("reassign", "--generate", "--topic", topic, "--output", "table"), "changes nothing")
		queued := begin(t, c.command("brokers", "maintain", fmt.Sprint(other), "--wait"))
		c.start(held)
		c.run("brokers", "activate", id, "--wait")
		equal(t, "leader", c.leaders(topic)[0], held)
		queued().exits(0)
		equal(t, "states", []string{c.stateOf(held).State, c.stateOf(other).State}, []string{"active", "maintenance"})
		equal(t, "who ended it", c.awaitEvent("broker "+id+" is now active", "--kind", "state").Actor.Principal, "User:ANONYMOUS")
	})
}

func TestARetirementIsCheckedFirstAndCanBeTakenBack(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0, smallInternalTopics)
	for _, rack := range []string{"a", "b", "b"} {
		c.add(settings{"broker.rack": rack})
	}
	c.start(0, 1, 2)
	topic := c.createTopic(ids{0, 1})
	sent := c.produce(topic, numbered("m", 300, 10_000))
	contains(t, c.try("brokers", "retire", "0").exits(1).stderr, "fewer racks", "--force")
	contains(t, c.try("brokers", "retire", "1", "2").exits(1).stderr, "replication factor 2 is larger")
	contains(t, c.try("brokers", "replace", "0", "1").exits(1).stderr, "both hold 1 partition")
	contains(t, c.try("brokers", "retire", "9").exits(1).stderr, "not running and holds no partition")
	contains(t, c.run("brokers", "retire", "1", "--dry-run"), "1 replica to copy (2.9 MiB)")
	equal(t, "states", []string{c.stateOf(0).State, c.stateOf(1).State}, []string{"active", "active"})

	slow := parse[reassign.Retirement](t, c.run("brokers", "retire", "1", "--throttle", "1", "--output", "json"))
	waiting := begin(t, c.command("brokers", "retire", "1", "--wait", "--timeout", "1s"))
	contains(t, waiting().exits(3).stderr, "the retirement carries on")
	c.run("reassign", "--cancel", slow.Job)
	equal(t, "state", c.stateOf(1).State, "cordoned")
	c.awaitAssignment(topic, ids{0, 1})

	c.run("brokers", "retire", "1", "--throttle", "1")
	contains(t, c.run("brokers", "retire", "1", "--throttle", "none", "--wait"), "is retired")
	equal(t, "assignment", c.assignment(topic), []ids{{0, 2}})
	c.awaitNoThrottles(topic)
	c.holds(topic, sent)
}

// roll starts a rolling restart whose command only leaves a file for the test to act on, and then does what follows.
func (c cluster) roll(dir, follows string, args ...string) (*exec.Cmd, func() outcome) {
	restart := fmt.Sprintf(`echo "$KLAMM_BROKER_HOST" >> %s/"$KLAMM_BROKER_ID"; %s`, dir, follows)
	command := c.command("brokers", append([]string{"roll", "--restart", restart}, args...)...)
	command.Env = append(os.Environ(), "HOME="+dir)
	return command, begin(c.t, command)
}

// awaitAsked waits until a restart has been asked for so many times.
func awaitAsked(t *testing.T, dir string, broker int32, times int) {
	t.Helper()
	eventually(t, func() error {
		asked, err := os.ReadFile(filepath.Join(dir, strconv.Itoa(int(broker))))
		return errors.Join(err, differs("requests", string(asked), strings.Repeat("127.0.0.1\n", times)))
	})
}

func TestARollCarriesOnAndNeverRestartsTwice(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, smallInternalTopics)
	aRollCarriesOn(c, true)
}

// aRollCarriesOn needs three brokers.
func aRollCarriesOn(c cluster, keepsStates bool) {
	t, dir, controller := c.t, c.t.TempDir(), c.znodes().controller()
	order := append(c.others(controller), controller)
	topic := c.createTopicWith(minISR2, ids{0, 1, 2}, ids{1, 2, 0}, ids{2, 0, 1})
	if keepsStates {
		c.run("brokers", "cordon", fmt.Sprint(order[0]))
	}
	sent := c.writeThrough(topic, func() {
		_, failed := c.roll(dir, "exit 7")
		contains(t, failed().exits(1).stderr, fmt.Sprintf("restarts broker %d failed: exit status 7", order[0]), "roll --abort")

		command, interrupted := c.roll(dir, "")
		awaitAsked(t, dir, order[0], 2)
		must(t, command.Process.Signal(os.Interrupt))
		interrupted().exits(1)

		_, resumed := c.roll(dir, "", "--output", "json")
		for i, id := range order {
			awaitAsked(t, dir, id, 2-min(i, 1))
			c.stop(id)
			if !keepsStates { // Only its absence can prove the restart.
				eventually(t, func() error {
					progress, err := filepath.Glob(filepath.Join(dir, ".klamm", "roll-*.json"))
					return errors.Join(err, differs("seen down", c.route == viaZooKeeper || strings.Contains(readFile(t, progress[0]), `"seen_down":true`), true))
				})
			}
			c.start(id)
		}
		result := parse[admin.RollResult](t, resumed().exits(0).stdout)
		equal(t, "restarted", result.Restarted, order)
	})
	awaitAsked(t, dir, order[0], 2)
	equal(t, "leaders", c.leaders(topic), ids{0, 1, 2})
	c.holds(topic, sent)
	if keepsStates {
		equal(t, "states", []string{c.stateOf(order[0]).State, c.stateOf(order[1]).State}, []string{"cordoned", "active"})
	}
}

func TestARollTakesSickRacksFirstAndRefusesWhatWouldStopWrites(t *testing.T) {
	t.Parallel()
	c, dir := newCluster(t, 0, smallInternalTopics).via(viaZooKeeper), t.TempDir()
	for _, rack := range []string{"a", "b", "c", "c"} {
		c.start(c.add(settings{"broker.rack": rack}).ID)
	}
	c.createTopic(ids{0, 1, 2}, ids{3, 1, 0})
	c.stop(3)
	contains(t, c.run("brokers", "roll", "--restart", "false", "--dry-run"), "Would restart: 3, then 1, then 2, then 0.")
	command, interrupted := c.roll(dir, "", "--by-rack")
	awaitAsked(t, dir, 2, 1)
	awaitAsked(t, dir, 3, 1)
	must(t, command.Process.Signal(os.Interrupt))
	contains(t, interrupted().exits(1).stdout, "Left to restart: 2 and 3, then 1, then 0.")
	equal(t, "state", c.stateOf(2).Reason, "rolling restart")
	contains(t, c.run("brokers", "roll", "--abort"), "is aborted")
	equal(t, "state", c.stateOf(2).State, "active")

	lone := c.createTopic(ids{1})
	contains(t, c.try("brokers", "roll", "--restart", "false").exits(3).stdout, "Never: "+lone+"-0 would be offline")
	contains(t, c.run("brokers", "roll", "--abort"), "No rolling restart")
}
