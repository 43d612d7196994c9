package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"
)

const terminalWidth = 80

// TestOnATerminal runs the scripts in testdata/terminal. They have the commands of TestScripts, and these:
//
//	terminal CODE ANSWER NAME ARGS   runs a command on a terminal where ANSWER is typed; stdout is the screen
//	join GROUP TOPIC                 keeps a member in the group until the script ends
func TestOnATerminal(t *testing.T) {
	for route, variable := range map[string]string{"zookeeper": "KLAMM_ZOOKEEPER", "bootstrap-server": "KLAMM_BOOTSTRAP_SERVER"} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			testscript.Run(t, testscript.Params{
				Dir: "testdata/terminal",
				Setup: func(env *testscript.Env) error {
					addresses, err := startSandbox(env)
					env.Setenv(variable, addresses["--"+route])
					env.Setenv("BROKERS", addresses["--bootstrap-server"])
					return err
				},
				Condition: func(name string) (bool, error) { return name == route, nil },
				Cmds: map[string]func(*testscript.TestScript, bool, []string){
					"klamm":    func(ts *testscript.TestScript, _ bool, args []string) { runScripted(ts, "0", args) },
					"exits":    func(ts *testscript.TestScript, _ bool, args []string) { runScripted(ts, args[0], args[1:]) },
					"fill":     fill,
					"terminal": runOnTerminal,
					"join":     joinGroup,
				},
			})
		})
	}
}

func openTerminal(ts *testscript.TestScript) (user, program *os.File) {
	user, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	ts.Check(err)
	ts.Check(unix.IoctlSetPointerInt(int(user.Fd()), unix.TIOCSPTLCK, 0))
	ts.Check(unix.IoctlSetWinsize(int(user.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: terminalWidth}))
	number, err := unix.IoctlGetInt(int(user.Fd()), unix.TIOCGPTN)
	ts.Check(err)
	program, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	ts.Check(err)
	return user, program
}

func runOnTerminal(ts *testscript.TestScript, _ bool, args []string) {
	user, program := openTerminal(ts)
	defer user.Close()
	_, err := fmt.Fprintln(user, args[1])
	ts.Check(err)
	shown := make(chan string)
	go func() {
		screen, _ := io.ReadAll(user) // the end of a terminal's output is an error
		shown <- strings.ReplaceAll(string(screen), "\r", "")
	}()
	code := Run(context.Background(), Process{Args: args[2:], Stdin: program, Stdout: program, Stderr: program, Getenv: ts.Getenv})
	ts.Check(program.Close())
	screen := <-shown
	fmt.Fprint(ts.Stdout(), screen)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
	for line := range strings.SplitSeq(screen, "\n") {
		if !slices.Contains(args, "--delete") && utf8.RuneCountInString(line) > terminalWidth { // a deletion prints no table
			ts.Fatalf("this line wraps: %q", line)
		}
	}
}

func joinGroup(ts *testscript.TestScript, _ bool, args []string) {
	assigned := make(chan struct{}, 1)
	consumer, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(ts.Getenv("BROKERS"), ",")...), kgo.ConsumerGroup(args[0]), kgo.ConsumeTopics(args[1]),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) {
			select {
			case assigned <- struct{}{}:
			default:
			}
		}))
	ts.Check(err)
	ts.Defer(consumer.Close)
	select {
	case <-assigned:
	case <-time.After(time.Minute):
		ts.Fatalf("no partitions were assigned")
	}
}
