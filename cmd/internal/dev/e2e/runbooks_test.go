package e2e

import (
	"bufio"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"klamm/admin"
	"klamm/daemon/client"
)

// runbookSite stands in for the operator's own steps: it asks the test to take them. How full
// the test machine's disk is says nothing about a runbook.
const runbookSite = `
start_broker() { echo "start $1" >&3; read -r done <&4; }
stop_broker() { echo "stop $1" >&3; read -r done <&4; }
klamm() { if [ "$1" = health ]; then set -- "$@" --ignore full-disk; fi; "$KLAMM" "$@"; }
`

const restartByTheTest = `for verb in stop start; do echo "$verb $KLAMM_BROKER_ID" >&3; read -r done <&4; done`

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// runbooks are the commands of the manual's page, by heading.
type runbooks map[string]string

func readRunbooks(t *testing.T, page string) runbooks {
	books := runbooks{}
	for _, section := range strings.Split(readFile(t, filepath.Join(repositoryRoot(t), "docs", page)), "\n## ")[1:] {
		heading, _, _ := strings.Cut(section, "\n")
		for _, block := range shellBlock.FindAllStringSubmatch(section, -1) {
			books[heading] += block[1]
		}
	}
	return books
}

// follow runs a runbook, and strikes it off. It returns the operator's steps that were taken.
func (books runbooks) follow(c cluster, heading, dir string, variables ...string) (steps []string) {
	t := c.t
	t.Helper()
	script, found := books[heading]
	if delete(books, heading); !found {
		t.Fatalf("there is no runbook %q", heading)
	}
	requests, requestsEnd, err := os.Pipe()
	must(t, err)
	defer requests.Close()
	repliesEnd, replies, err := os.Pipe()
	must(t, err)
	defer replies.Close()
	deadline, _ := patiently(t).Deadline()
	must(t, requests.SetReadDeadline(deadline))

	shell := exec.Command("sh", "-euc", runbookSite+script)
	shell.Dir, shell.ExtraFiles = dir, []*os.File{requestsEnd, repliesEnd}
	shell.Env = slices.Concat(os.Environ(), variables, []string{"KLAMM=" + string(klamm(t)), "KLAMM_BOOTSTRAP_SERVER=" + c.Bootstrap()})
	finish := begin(t, shell)
	must(t, requestsEnd.Close())
	must(t, repliesEnd.Close())
	for lines := bufio.NewScanner(requests); lines.Scan(); {
		var verb string
		var broker int32
		_, err := fmt.Sscan(lines.Text(), &verb, &broker)
		must(t, err)
		map[string]func(...int32){"start": c.start, "stop": c.stop}[verb](broker)
		steps = append(steps, lines.Text())
		_, err = fmt.Fprintln(replies)
		must(t, err)
	}
	finish().exits(0)
	return steps
}

func TestRunbooks(t *testing.T) {
	t.Parallel()
	books, dir := readRunbooks(t, "runbooks.md"), t.TempDir()
	c := newCluster(t, 3, settings{"offsets.topic.replication.factor": "1", "offsets.topic.num.partitions": "4"})
	topic := c.createTopicWith(settings{"min.insync.replicas": "2"}, ids{0, 1, 2}, ids{1, 2, 0}, ids{2, 0, 1}, ids{0, 2, 1})
	c.createOffsetsTopic()
	held := func(broker int32) (count int) {
		for _, replicas := range slices.Concat(c.assignment(topic), c.assignment("__consumer_offsets")) {
			if slices.Contains(replicas, broker) {
				count++
			}
		}
		return count
	}

	c.writeThrough(topic, func() {
		contains(t, c.try("health").exits(3).stdout, "--topic __consumer_offsets --replication-factor 3")
		books.follow(c, "Raise the replication factor of `__consumer_offsets`", dir)
		equal(t, "replicas of each broker", []int{held(0), held(1), held(2)}, []int{8, 8, 8})

		var restarts []string
		controller := c.znodes().controller()
		for _, id := range append(c.others(controller), controller) {
			restarts = append(restarts, fmt.Sprint("stop ", id), fmt.Sprint("start ", id))
		}
		equal(t, "steps", books.follow(c, "Restart every broker", dir, "RESTART="+restartByTheTest), restarts)
		equal(t, "steps", books.follow(c, "Work on one machine", dir, "ID=1"), []string{"stop 1", "start 1"})

		must(t, c.add().Settings.WriteFile(filepath.Join(dir, "server.properties")))
		books.follow(c, "Add a broker", dir, "ID=3")
		equal(t, "replicas of each broker", []int{held(0), held(1), held(2), held(3)}, []int{6, 6, 6, 6})

		eventually(t, func() error {
			clients := parse[admin.Overview](t, c.run("top", "--once", "--output", "json")).Clients
			return differs("the writer is seen", slices.ContainsFunc(clients, func(c client.Usage) bool { return c.ClientID == "kgo" && c.BytesIn > 0 }), true)
		})
		books.follow(c, "Find and limit a flooding tenant", dir, "TENANT=ANONYMOUS", "CLIENT=kgo")
		contains(t, c.run("configs", "--describe", "--user", "ANONYMOUS", "--client", "kgo"), "producer_byte_rate=5000000")

		before := c.assignment(topic)
		plan := filepath.Join(dir, "mistake.json")
		c.run("reassign", "--generate", "--topic", topic, "--drain", "0", "--out", plan)
		job := parse[struct{ Job string }](t, c.run("reassign", "--execute", "--reassignment-json-file", plan, "--wait", "--output", "json")).Job
		books.follow(c, "Undo a move", dir, "JOB="+job)
		c.awaitAssignment(topic, before...)

		c.add()
		moved := held(3)
		equal(t, "steps", books.follow(c, "Replace a broker", dir, "OLD=3", "NEW=4"), []string{"start 4", "stop 3"})
		equal(t, "replicas of the old and the new", []int{held(3), held(4)}, []int{0, moved})
		equal(t, "steps", books.follow(c, "Retire a broker", dir, "ID=4"), []string{"stop 4"})
		equal(t, "replicas of the retired broker", held(4), 0)
	})
	equal(t, "runbooks that were not followed", slices.Sorted(maps.Keys(books)), nil)
}
