package testbed

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"
)

// The test binary runs itself as the parent that is killed.
const parentVariable = "TESTBED_ACT_AS_PARENT"

func TestChildDiesWithItsParent(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	if os.Getenv(parentVariable) != "" {
		command := exec.Command("sh", "-c", "echo started; exec sleep 120")
		command.Stdout = os.Stdout
		child, err := Start(command)
		must(err)
		must(child.Wait(t.Context()))
		return
	}

	reader, writer, err := os.Pipe()
	must(err)
	defer reader.Close()
	must(reader.SetDeadline(time.Now().Add(time.Minute)))
	command := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	command.Env, command.Stdout = append(os.Environ(), parentVariable+"=1"), writer
	parent, err := Start(command)
	must(err)
	defer parent.Kill()
	must(writer.Close())
	if line, err := bufio.NewReader(reader).ReadString('\n'); line != "started\n" {
		t.Fatalf("the child said %q: %v", line, err)
	}

	parent.Kill()
	_, err = io.ReadAll(reader) // The pipe ends only when the child, which holds it too, is gone.
	must(err)
}
