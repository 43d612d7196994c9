package e2e

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"klamm/cmd/internal/dev/testbed"
)

// route is how a command reaches a cluster.
type route string

const (
	viaZooKeeper route = "zookeeper"
	viaBootstrap route = "bootstrap-server"
)

func (c cluster) via(route route) cluster {
	c.route = route
	return c
}

// byBothRoutes runs a test twice, side by side.
func byBothRoutes(t *testing.T, test func(*testing.T, route)) {
	t.Parallel()
	for _, route := range []route{viaZooKeeper, viaBootstrap} {
		t.Run(string(route), func(t *testing.T) {
			t.Parallel()
			test(t, route)
		})
	}
}

// command prepares a command aimed at the cluster.
func (c cluster) command(name string, args ...string) *exec.Cmd {
	target := c.Bootstrap()
	if c.route == viaZooKeeper {
		target = c.ZooKeeper
	}
	return c.tools.Command(name, append([]string{"--" + string(c.route), target}, args...)...)
}

// run runs a command that must succeed, and returns its standard output.
func (c cluster) run(name string, args ...string) string {
	c.t.Helper()
	return c.try(name, args...).exits(0).stdout
}

func (c cluster) try(name string, args ...string) outcome {
	c.t.Helper()
	return execute(c.t, c.command(name, args...))
}

// outcome is what a command did.
type outcome struct {
	t              *testing.T
	commandLine    string
	code           int
	stdout, stderr string
}

// execute runs any program to its end. A stack trace fails the test.
func execute(t *testing.T, command *exec.Cmd) outcome {
	t.Helper()
	return begin(t, command)()
}

// begin starts a program, and returns the function that waits for it.
func begin(t *testing.T, command *exec.Cmd) func() outcome {
	t.Helper()
	var stdout, stderr strings.Builder
	command.Stdout, command.Stderr = &stdout, &stderr
	process, err := testbed.Start(command)
	must(t, err)
	t.Cleanup(process.Kill)
	return func() outcome {
		t.Helper()
		err := process.Wait(patiently(t))
		if _, exited := errors.AsType[*exec.ExitError](err); (err != nil && !exited) || crash.MatchString(stderr.String()) {
			t.Fatalf("%s: %v\n%s%s", command, err, &stdout, &stderr)
		}
		return outcome{t, command.String(), command.ProcessState.ExitCode(), stdout.String(), stderr.String()}
	}
}

func (o outcome) exits(code int) outcome {
	o.t.Helper()
	if o.code != code {
		o.t.Fatalf("%s\nexit code %d, want %d\n%s%s", o.commandLine, o.code, code, o.stdout, o.stderr)
	}
	return o
}

// refused is for input that may as well be called bad usage (2) as refused (1).
func (o outcome) refused() outcome {
	o.t.Helper()
	if o.code == 2 {
		return o
	}
	return o.exits(1)
}

func withInput(command *exec.Cmd, input string) *exec.Cmd {
	command.Stdin = strings.NewReader(input)
	return command
}

// file saves text in a temporary file and returns its path.
func file(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "input")
	must(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

// parse decodes text that must be exactly one JSON document.
func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

// lastDocument decodes the last line of JSON among lines of prose.
func lastDocument[T any](t *testing.T, text string) T {
	t.Helper()
	line, _, _ := strings.Cut(text[strings.LastIndex(text, "\n{")+1:], "\n")
	return parse[T](t, line)
}

// plan is a reassignment file.
type plan struct {
	Version    int    `json:"version"`
	Partitions []move `json:"partitions"`
}

type move struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Replicas  ids    `json:"replicas"`
}

func planText(t *testing.T, moves ...move) string {
	t.Helper()
	text, err := json.Marshal(plan{1, moves})
	must(t, err)
	return string(text)
}

// planFile saves a plan that moves partition 0 of the topic.
func planFile(t *testing.T, topic string, replicas ...int32) string {
	t.Helper()
	return file(t, planText(t, move{topic, 0, replicas}))
}

// reassign runs kafka-reassign-partitions on a plan file.
func (c cluster) reassign(planPath string, args ...string) outcome {
	c.t.Helper()
	return c.try("kafka-reassign-partitions", append([]string{"--reassignment-json-file", planPath}, args...)...)
}
