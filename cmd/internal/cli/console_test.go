package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"klamm/daemon"
)

// startOneBroker returns the address of a sandbox, which lasts as long as the test.
func startOneBroker(t *testing.T, dir string, port int) string {
	ready, stopped := make(chan string, 1), make(chan error, 1)
	go func() {
		stopped <- daemon.RunSandbox(t.Context(), daemon.SandboxOptions{Brokers: 1, Dir: dir, Port: port, Ready: func(brokers []string, _ string) { ready <- brokers[0] }})
	}()
	select {
	case address := <-ready:
		t.Cleanup(func() {
			if err := <-stopped; err != nil {
				t.Error(err)
			}
		})
		return address
	case err := <-stopped:
		t.Fatal(err)
		return ""
	}
}

// runAgainst expects the exit code. A command that has not ended after 30 s is interrupted, and has failed.
func runAgainst(t *testing.T, address string, code int, input, line string) outcome {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	got := run(ctx, map[string]string{"KLAMM_BOOTSTRAP_SERVER": address}, strings.NewReader(input), strings.Fields("klamm "+line)...)
	if got.code != code || ctx.Err() != nil {
		t.Fatalf("%s: want exit %d, got %+v and %v", line, code, got, ctx.Err())
	}
	return got
}

func TestConsoleProducerBatchesUpToBatchSize(t *testing.T) {
	dir := t.TempDir()
	address := startOneBroker(t, dir, 0)
	var input strings.Builder
	for i := range 2000 {
		width := 100
		if i%500 > 497 {
			width = 18000
		}
		fmt.Fprintf(&input, "%0*d\n", width, i)
	}
	for i, c := range []struct {
		flags   string
		sizeMax int
	}{
		{"", 16384},
		{"--max-partition-memory-bytes 1000 --batch-size 9000", 1000},
		{"--batch-size 900000", 20000},
		{"--request-required-acks 0", 20000},
	} {
		topic := "t" + strconv.Itoa(i)
		runAgainst(t, address, 0, "", "topics --create --config segment.bytes=20000 --topic "+topic)
		runAgainst(t, address, 0, input.String(), "produce --timeout 1000 --topic "+topic+" "+c.flags)
		if runAgainst(t, address, 0, "", "consume --from-beginning --max-messages 2000 --topic "+topic).stdout != input.String() {
			t.Errorf("%q: other records came back, or in another order", c.flags)
		}
		segments, err := filepath.Glob(dir + "/*/" + topic + "-0/*.log")
		if err != nil {
			t.Fatal(err)
		}
		dump := runOnFiles(t, 0, []string{"dump-log", "--files", strings.Join(segments, ",")})
		var largest int
		for _, batch := range regexp.MustCompile(` count: (\d+) .* size: (\d+) `).FindAllStringSubmatch(dump, -1) {
			if size, _ := strconv.Atoi(batch[2]); batch[1] != "1" {
				largest = max(largest, size)
			}
		}
		if largest > c.sizeMax || largest < c.sizeMax/2 {
			t.Errorf("%q: the largest batch of several records has %d bytes, want nearly %d", c.flags, largest, c.sizeMax)
		}
	}
}

func TestConsoleCommandsWaitForTheClusterAsLongAsTheyAreTold(t *testing.T) {
	for _, line := range []string{"consume --topic a --timeout 100", "produce --topic a --max-block-ms 100"} {
		address := nowhere(t)
		if got := runAgainst(t, address, exitUnreachable, "", line); !strings.Contains(got.stderr, address) {
			t.Errorf("%s: got %+v", line, got)
		}
	}
	for _, line := range []string{"consume --topic a --max-messages 0 --timeout 25s", "consume --topic a --max-messages 0 --timeout-ms 25000", "produce --topic a --max-block-ms 25000"} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		ended := make(chan outcome)
		go func() {
			ended <- run(t.Context(), nil, strings.NewReader(""), strings.Fields("klamm "+line+" --bootstrap-server "+listener.Addr().String())...)
		}()
		// The broker starts only once a first try has failed.
		first, err := listener.Accept()
		if err = cmp.Or(err, listener.Close()); err != nil || first.Close() != nil {
			t.Fatal(err)
		}
		startOneBroker(t, t.TempDir(), listener.Addr().(*net.TCPAddr).Port)
		if got := <-ended; got.code != exitDone {
			t.Errorf("%s: got %+v", line, got)
		}
	}
}
