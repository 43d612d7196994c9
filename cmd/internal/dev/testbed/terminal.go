package testbed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"

	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"
)

// Terminal is a program on a pseudo-terminal, with an emulator at the other end.
type Terminal struct {
	*Process
	user    *os.File
	copying sync.WaitGroup

	mu       sync.Mutex
	emulator *vt.Emulator
	raw      strings.Builder
}

// StartOnTerminal starts a command on a terminal of that size.
func StartOnTerminal(command *exec.Cmd, width, height uint16) (*Terminal, error) {
	user, program, err := pty.Open()
	if err != nil {
		return nil, err
	}
	t := &Terminal{user: user, emulator: vt.NewEmulator(int(width), int(height))}
	command.Stdin, command.Stdout, command.Stderr, command.Env = program, program, program, append(command.Environ(), "TERM=xterm-256color")
	if err = pty.Setsize(user, &pty.Winsize{Cols: width, Rows: height}); err == nil {
		t.Process, err = Start(command)
	}
	if err = errors.Join(err, program.Close()); err != nil {
		return nil, errors.Join(err, user.Close())
	}
	// Each copy ends with an error, which says only that the other side has closed.
	t.copying.Go(func() { _, _ = io.Copy(user, t.emulator) })
	t.copying.Go(func() {
		_, _ = io.Copy(t, user)
		_ = t.emulator.InputPipe().(io.Closer).Close()
	})
	return t, nil
}

// Write takes the program's output.
func (t *Terminal) Write(output []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.raw.Write(output)
	return t.emulator.Write(output)
}

// Screen is the text that shows now.
func (t *Terminal) Screen() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.emulator.String()
}

// Raw is all that the program has written, control sequences included.
func (t *Terminal) Raw() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.raw.String()
}

// Type sends keys.
func (t *Terminal) Type(keys string) error {
	_, err := t.user.WriteString(keys)
	return err
}

// Await returns once the screen shows all the texts.
func (t *Terminal) Await(ctx context.Context, texts ...string) error {
	return Until(ctx, func() error {
		screen := t.Screen()
		for _, text := range texts {
			if !strings.Contains(screen, text) {
				return fmt.Errorf("no %q on the screen:\n%s", text, screen)
			}
		}
		return nil
	})
}

// Close ends the program, if it still runs.
func (t *Terminal) Close() {
	t.Kill()
	t.copying.Wait()
	_ = t.user.Close() // Nothing is buffered in it.
}
