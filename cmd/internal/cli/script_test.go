package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/twmb/franz-go/pkg/kgo"
)

// TestScripts runs each script in testdata by both routes, each time on a new sandbox.
//
//	klamm ARGS          runs a command, which must exit 0; a closing "< FILE" is its input
//	exits CODE ARGS     runs a command, which must exit with CODE
//	eventually RE ARGS  runs a command until its output matches
//	fill TOPIC MIB      writes that much to the topic's partition 0
//	[zookeeper]         is true on that route
func TestScripts(t *testing.T) {
	for route, variable := range map[string]string{"zookeeper": "KLAMM_ZOOKEEPER", "bootstrap-server": "KLAMM_BOOTSTRAP_SERVER"} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			testscript.Run(t, testscript.Params{
				Dir: "testdata",
				Setup: func(env *testscript.Env) error {
					addresses, err := startSandbox(env)
					env.Setenv(variable, addresses["--"+route])
					env.Setenv("BROKERS", addresses["--bootstrap-server"])
					return err
				},
				Condition: func(name string) (bool, error) { return name == route, nil },
				Cmds: map[string]func(*testscript.TestScript, bool, []string){
					"klamm":      func(ts *testscript.TestScript, _ bool, args []string) { runScripted(ts, "0", args) },
					"exits":      func(ts *testscript.TestScript, _ bool, args []string) { runScripted(ts, args[0], args[1:]) },
					"fill":       fill,
					"eventually": runUntil,
				},
			})
		})
	}
}

// startSandbox returns the flags on the sandbox's ready line, and their values.
func startSandbox(env *testscript.Env) (map[string]string, error) {
	ctx, stop := context.WithCancel(context.Background())
	ready, stdout := io.Pipe()
	dir := filepath.Join(env.WorkDir, "sandbox")
	log, err := os.Create(dir + ".log")
	if err != nil {
		stop()
		return nil, err
	}
	exited := make(chan int)
	go func() {
		code := Run(ctx, Process{Args: []string{"klamm", "sandbox", "--dir", dir, "--port", "0", "--zookeeper-port", "0"}, Stdout: stdout, Stderr: log})
		_ = stdout.Close()
		exited <- code
	}()
	env.Defer(func() {
		stop()
		code := <-exited
		said, err := os.ReadFile(log.Name())
		if err := errors.Join(err, log.Close()); err != nil || code != exitDone {
			env.T().Fatal("the sandbox exited with ", code, ": ", err, "\n", string(said))
		}
	})
	line, err := bufio.NewReader(ready).ReadString('\n')
	words := strings.Fields(line)
	if len(words) != 5 || words[0] != "ready" {
		return nil, errors.Join(errors.New("the sandbox said "+line), err)
	}
	return map[string]string{words[1]: words[2], words[3]: words[4]}, nil
}

func runScripted(ts *testscript.TestScript, wantCode string, args []string) {
	stdin := io.Reader(strings.NewReader(""))
	if last := len(args) - 1; last > 0 && args[last-1] == "<" {
		file, err := os.Open(ts.MkAbs(args[last]))
		ts.Check(err)
		defer file.Close()
		stdin, args = file, args[:last-1]
	}
	code := Run(context.Background(), Process{Args: append([]string{"klamm"}, args...), Stdin: stdin, Stdout: ts.Stdout(), Stderr: ts.Stderr(), Getenv: ts.Getenv})
	if strconv.Itoa(code) != wantCode {
		ts.Fatalf("exit code %d, want %s", code, wantCode)
	}
}

func runUntil(ts *testscript.TestScript, _ bool, args []string) {
	wanted := regexp.MustCompile(args[0])
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		var output strings.Builder
		Run(context.Background(), Process{Args: append([]string{"klamm"}, args[1:]...), Stdout: &output, Stderr: &output, Getenv: ts.Getenv})
		if wanted.MatchString(output.String()) {
			fmt.Fprint(ts.Stdout(), output.String())
			return
		}
		if time.Now().After(deadline) {
			ts.Fatalf("no match in:\n%s", &output)
		}
	}
}

func fill(ts *testscript.TestScript, _ bool, args []string) {
	sizeMiB, err := strconv.Atoi(args[1])
	ts.Check(err)
	producer, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(ts.Getenv("BROKERS"), ",")...), kgo.DefaultProduceTopic(args[0]),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()))
	ts.Check(err)
	defer producer.Close()
	records := make([]*kgo.Record, sizeMiB*16)
	for i := range records {
		records[i] = kgo.SliceRecord(make([]byte, 64<<10))
	}
	ts.Check(producer.ProduceSync(context.Background(), records...).FirstErr())
}
