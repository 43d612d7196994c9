// Demo takes a sandbox through an operator's day, printing each command. `make demo` runs it.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"klamm/cmd/internal/dev/testbed"
)

const (
	topic       = "orders"
	recordCount = 3000
	planFile    = "plan.json"
	plan        = `{"version":1,"partitions":[{"topic":"orders","partition":0,"replicas":[2,0]}]}`
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: demo PATH-OF-KLAMM")
		os.Exit(2)
	}
	if err := run(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(binary string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()

	if binary, err = filepath.Abs(binary); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "klamm-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	sandbox, err := testbed.NewSandbox(testbed.Klamm(binary), dir)
	if err != nil {
		return err
	}
	explain("Start three brokers and their coordination store, in one process.")
	fmt.Println("$ klamm sandbox", strings.Join(sandbox.Args, " "))
	if err := sandbox.Start(ctx); err != nil {
		return err
	}
	defer sandbox.Kill()
	fmt.Println(sandbox.ReadyLine)

	if err := (demo{testbed.Klamm(binary), dir, sandbox.Bootstrap}).tour(ctx); err != nil {
		return fmt.Errorf("%w\nThe sandbox's log ends:\n%s", err, testbed.Tail(sandbox.OutputPath, 20))
	}
	explain("That is all. `bin/klamm sandbox` starts a cluster that keeps its data.")
	return sandbox.Stop(ctx)
}

type demo struct {
	klamm     testbed.Klamm
	dir       string
	bootstrap string
}

func (d demo) tour(ctx context.Context) error {
	fmt.Println("$ export KLAMM_BOOTSTRAP_SERVER=" + d.bootstrap)
	const describe = "kafka-topics --describe --topic " + topic
	steps := []struct {
		purpose string
		do      func(context.Context) error
	}{
		{"Create a topic of three partitions, each on two brokers.",
			d.commands("kafka-topics --create --topic "+topic+" --replica-assignment 0:1,1:2,2:0", describe)},
		{"Write a file to it. Each line has a key, which chooses the partition.", d.write},
		{"Plan to move partition 0 from brokers 0 and 1 to brokers 2 and 0.", d.savePlan},
		{"Move it. The new replica is copied before the old one is dropped.",
			d.commands("kafka-reassign-partitions --execute --reassignment-json-file "+planFile+" --throttle 10000000 --wait", describe)},
		{"Broker 0 still leads partition 0, but broker 2 now comes first. Hand over to it.",
			d.commands("preferred-leader-election --topic "+topic, describe)},
		{"See what each broker stores.", d.commands("kafka-log-dirs --describe")},
		{"Read the topic from its start, as a consumer group.", d.read},
	}
	for _, step := range steps {
		explain(step.purpose)
		if err := step.do(ctx); err != nil {
			return err
		}
	}
	return nil
}

func explain(text string) { fmt.Printf("\n# %s\n", text) }

// commands returns the step that shows and runs klamm command lines.
func (d demo) commands(lines ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		for _, line := range lines {
			fmt.Println("$ klamm", line)
			if err := d.execute(ctx, strings.Fields(line)); err != nil {
				return fmt.Errorf("klamm %s: %w", line, err)
			}
		}
		return nil
	}
}

// execute runs one command line, which may end in "< FILE" or "> FILE".
func (d demo) execute(ctx context.Context, words []string) (err error) {
	stdin, stdout := io.Reader(nil), os.Stdout
	if last := len(words) - 1; last > 0 && (words[last-1] == "<" || words[last-1] == ">") {
		file, openErr := os.OpenFile(filepath.Join(d.dir, words[last]), os.O_RDWR|os.O_CREATE, 0o644)
		if openErr != nil {
			return openErr
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		if words[last-1] == "<" {
			stdin = file
		} else {
			stdout = file
		}
		words = words[:last-1]
	}
	command := d.klamm.Command(words[0], words[1:]...)
	command.Dir, command.Stdin, command.Stdout, command.Stderr = d.dir, stdin, stdout, os.Stderr
	command.Env = append(command.Environ(), "KLAMM_BOOTSTRAP_SERVER="+d.bootstrap, "KLAMM_ZOOKEEPER=")
	process, err := testbed.Start(command)
	if err != nil {
		return err
	}
	return process.Wait(ctx)
}

func (d demo) savePlan(context.Context) error {
	fmt.Printf("$ echo '%s' > %s\n", plan, planFile)
	return os.WriteFile(filepath.Join(d.dir, planFile), []byte(plan), 0o644)
}
