package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
)

// Sandbox is `klamm sandbox` on ports that it keeps across restarts.
type Sandbox struct {
	*Process
	Args       []string // what follows `klamm sandbox`
	OutputPath string

	// Start fills these in from the line that the sandbox prints.
	ReadyLine, Bootstrap, ZooKeeper string

	klamm Klamm
}

var readyLine = regexp.MustCompile(`(?m)^(ready --bootstrap-server (\S+) --zookeeper (\S+))\n`)

// NewSandbox prepares a sandbox of three brokers with its files in dir.
func NewSandbox(klamm Klamm, dir string) (*Sandbox, error) {
	port, err := ReservePorts(4)
	return &Sandbox{
		Args:       []string{"--dir", filepath.Join(dir, "sandbox"), "--port", strconv.Itoa(port + 1), "--zookeeper-port", strconv.Itoa(port)},
		OutputPath: filepath.Join(dir, "sandbox.out"),
		klamm:      klamm,
	}, err
}

// Command prepares the sandbox's command line.
func (s *Sandbox) Command() *exec.Cmd { return s.klamm.Command("sandbox", s.Args...) }

// Start starts the sandbox and waits until it says that it is ready.
func (s *Sandbox) Start(ctx context.Context) error {
	earlier, err := os.ReadFile(s.OutputPath)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if s.Process, err = StartLogged(s.Command(), s.OutputPath); err != nil {
		return err
	}
	err = Until(ctx, func() error {
		if !s.Running() {
			return fmt.Errorf("the sandbox %w:\n%s", ErrExited, Tail(s.OutputPath, 20))
		}
		output, err := os.ReadFile(s.OutputPath)
		if err != nil {
			return err
		}
		match := readyLine.FindStringSubmatch(string(output[len(earlier):]))
		if match == nil {
			return errors.New("the sandbox has not said that it is ready")
		}
		s.ReadyLine, s.Bootstrap, s.ZooKeeper = match[1], match[2], match[3]
		return nil
	})
	if err != nil {
		s.Kill()
	}
	return err
}
