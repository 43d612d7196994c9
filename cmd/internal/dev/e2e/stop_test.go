package e2e

import (
	"context"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"klamm/cmd/internal/dev/testbed"
)

// underShell is a distribution whose commands a line of shell starts, as "$@".
type underShell struct {
	testbed.Distribution
	script string
}

func (u underShell) Command(name string, args ...string) *exec.Cmd {
	return exec.Command("sh", append([]string{"-c", u.script, "sh"}, u.Distribution.Command(name, args...).Args...)...)
}

func stoppedCleanly(t *testing.T, broker *testbed.Broker) {
	t.Helper()
	_, err := os.Stat(filepath.Join(broker.LogDir, ".kafka_cleanshutdown"))
	must(t, err)
}

func TestHangUpIsACleanStopThoughTheLogsReaderIsGone(t *testing.T) {
	t.Parallel()
	if signal.Ignored(syscall.SIGHUP) { // The suite runs under nohup. A signal that is handled is not ignored by children.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	c := newCluster(t, 0)
	broker, pipe := c.add(), filepath.Join(t.TempDir(), "pipe")
	must(t, syscall.Mkfifo(pipe, 0o600))
	reader, err := os.OpenFile(pipe, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	must(t, err)
	broker.Distribution = underShell{klamm(t), `exec "$@" 2>'` + pipe + `'`}
	c.start(0)
	must(t, reader.Close())
	must(t, broker.Signal(syscall.SIGHUP))
	must(t, broker.Wait(patiently(t)))
	stoppedCleanly(t, broker)
}

func TestHangUpIsIgnoredUnderNohup(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 0)
	broker := c.add()
	broker.Distribution = underShell{klamm(t), `exec nohup "$@"`}
	c.start(0)
	must(t, broker.Signal(syscall.SIGHUP))
	topic := c.createTopic(ids{0})
	c.holds(topic, c.produce(topic, []string{"still served"}))
	lacks(t, readFile(t, broker.OutputPath), "shutting down")
}

func TestStopDoesNotWaitForZooKeeper(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]syscall.Signal{"dead": syscall.SIGKILL, "silent": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			zooKeeper, err := startZooKeeper(t, t.TempDir())
			must(t, err)
			t.Cleanup(zooKeeper.Kill)
			// Any of these waits would outlast the test's patience.
			c := newClusterOn(t, zooKeeper.Address, 2, endlessSessions, settings{"controller.socket.timeout.ms": "600000", "controlled.shutdown.max.retries": "1000"})
			c.produce(c.createTopic(ids{0, 1}, ids{1, 0}), numbered("m", 10, 0))
			must(t, zooKeeper.Signal(fault))
			for _, broker := range c.Brokers {
				must(t, broker.Signal(syscall.SIGTERM))
			}
			promised, cancel := context.WithTimeout(t.Context(), 15*time.Second)
			defer cancel()
			for _, broker := range c.Brokers {
				must(t, broker.Wait(promised))
				stoppedCleanly(t, broker)
			}
		})
	}
}
