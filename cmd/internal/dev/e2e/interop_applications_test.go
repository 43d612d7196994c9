//go:build interop

package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"klamm/cmd/internal/dev/testbed"
)

// kafkaWith is a release with more jars on its classpath, from those that `make jars` fetches for applications.
func kafkaWith(t *testing.T, series string, artifacts ...string) testbed.Kafka {
	t.Helper()
	release := kafka(t, series)
	for _, artifact := range artifacts {
		jars, err := filepath.Glob(filepath.Join(repositoryRoot(t), ".cache", "applications", kafka(t, "4").Version, artifact+"-*.jar"))
		must(t, err)
		equal(t, "jars of "+artifact, len(jars), 1)
		release.Classpath += string(filepath.ListSeparator) + jars[0]
	}
	return release
}

// launch starts a program that runs until it is stopped, and shows what it said if the test fails.
func launch(t *testing.T, command *exec.Cmd) *testbed.Process {
	t.Helper()
	outputPath := filepath.Join(t.TempDir(), "output")
	process, err := testbed.StartLogged(command, outputPath)
	must(t, err)
	t.Cleanup(func() {
		if process.Kill(); t.Failed() {
			t.Logf("the output of %s ends:\n%s", command, testbed.Tail(outputPath, 60))
		}
	})
	return process
}

func TestStreamsCountsExactlyOnceThroughACrash(t *testing.T) {
	const wordCount, rounds, repeatsPerRound = 50, 40, 10
	c := newCluster(t, 3, settings{"min.insync.replicas": "2"})
	everywhere := []ids{{0, 1, 2}, {1, 2, 0}, {2, 0, 1}}
	input, output := c.createTopic(everywhere...), c.createTopic(everywhere...)
	stateDir := t.TempDir()
	streams := launch(t, kafkaWith(t, "4", "kafka-streams", "rocksdbjni").Java("testdata/WordCount.java", c.Bootstrap(), input, output, stateDir))

	reader := c.client(eager, kgo.ConsumeTopics(output), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	counts, counted, positions := map[string]int{}, 0, map[int32]int64{}
	read := func() {
		t.Helper()
		for _, record := range c.poll(reader, 1) {
			if positions[record.Partition] = record.Offset + 1; !record.Attrs.IsControl() {
				word := string(record.Key)
				counts[word]++
				counted++
				equal(t, "the next count of "+word, string(record.Value), strconv.Itoa(counts[word]))
			}
		}
	}

	// The input stays a few rounds ahead of the counts, so the crash finds work under way.
	const perRound, lead = wordCount * repeatsPerRound, 4
	round := slices.Repeat(numbered("word", wordCount, 0), repeatsPerRound)
	for i := range rounds {
		c.deal(input, len(everywhere), round)
		if i == rounds/2 {
			c.kill(c.coordinatorOfTransactions())
		}
		for counted < (i-lead)*perRound {
			read()
		}
	}
	for counted < rounds*perRound {
		read()
	}

	// Nothing more may follow.
	must(t, streams.Stop(patiently(t)))
	ends, err := c.admin().ListEndOffsets(patiently(t), output)
	must(t, errors.Join(err, ends.Error()))
	ends.Each(func(end kadm.ListedOffset) {
		for positions[end.Partition] < end.Offset {
			read()
		}
	})
	equal(t, "words", len(counts), wordCount)
	for word, count := range counts {
		equal(t, "the total of "+word, count, rounds*repeatsPerRound)
	}
}

// coordinatorOfTransactions finds the broker whose loss hurts the cluster's one transactional producer most.
func (c cluster) coordinatorOfTransactions() int32 {
	c.t.Helper()
	listed, err := c.admin().ListTransactions(patiently(c.t), nil, nil)
	must(c.t, err)
	equal(c.t, "transactional ids", len(listed), 1)
	return listed.Sorted()[0].Coordinator
}

func TestConnectResumesAfterARestart(t *testing.T) {
	c, dir := shared(t), t.TempDir()
	topic := c.createTopic(ids{0, 1, 2})
	address, err := testbed.ReserveAddress()
	must(t, err)
	workerPath, sourcePath, sinkPath := filepath.Join(dir, "worker.properties"), filepath.Join(dir, "source"), filepath.Join(dir, "sink")
	must(t, settings{
		"bootstrap.servers":    c.Bootstrap(),
		"listeners":            "http://" + address,
		"group.id":             topic,
		"config.storage.topic": topic + "-configs",
		"offset.storage.topic": topic + "-offsets",
		"status.storage.topic": topic + "-status",
		"key.converter":        "org.apache.kafka.connect.storage.StringConverter",
		"value.converter":      "org.apache.kafka.connect.storage.StringConverter",
		"plugin.discovery":     "service_load", // scanning the jars takes longer than the test
	}.WriteFile(workerPath))
	startWorker := func() *testbed.Process {
		return launch(t, kafkaWith(t, "3.9", "connect-file").Java("org.apache.kafka.connect.cli.ConnectDistributed", workerPath))
	}
	var lines []string
	extendSource := func(prefix string) {
		t.Helper()
		added := numbered(prefix, 500, 0)
		source, err := os.OpenFile(sourcePath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
		must(t, err)
		_, err = source.WriteString(strings.Join(added, "\n") + "\n")
		must(t, errors.Join(err, source.Close()))
		lines = append(lines, added...)
	}
	awaitCopy := func() {
		t.Helper()
		eventually(t, func() error {
			copied, err := os.ReadFile(sinkPath)
			if err == nil && !strings.HasSuffix(string(copied), lines[len(lines)-1]+"\n") {
				err = fmt.Errorf("the sink has %d of %d lines", strings.Count(string(copied), "\n"), len(lines))
			}
			return err
		})
	}

	extendSource("first")
	worker := startWorker()
	for name, connector := range map[string]string{
		"source": fmt.Sprintf(`{"connector.class":"FileStreamSource","topic":%q,"file":%q}`, topic, sourcePath),
		"sink":   fmt.Sprintf(`{"connector.class":"FileStreamSink","topics":%q,"file":%q}`, topic, sinkPath),
	} {
		eventually(t, func() error { return putJSON(t, "http://"+address+"/connectors/"+topic+"-"+name+"/config", connector) })
	}
	awaitCopy()
	must(t, worker.Stop(patiently(t)))

	// The new worker knows of the connectors, and of how far they got, only from the brokers.
	extendSource("second")
	worker = startWorker()
	awaitCopy()
	must(t, worker.Stop(patiently(t)))
	c.holds(topic, lines)
	sameValues(t, strings.Fields(readFile(t, sinkPath)), lines)
}

func putJSON(t *testing.T, url, body string) error {
	request, err := http.NewRequestWithContext(patiently(t), http.MethodPut, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s: %s", response.Status, answer)
	}
	return err
}
