package vfs

import (
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// TestHolderProcess is the other process of TestLockHolder. It holds a file until its input ends.
func TestHolderProcess(t *testing.T) {
	path := os.Getenv("HOLD_PATH")
	switch os.Getenv("HOLD_AS") {
	case "klamm":
		defer must(OS.Lock(path)).Close()
	case "java":
		file := must(os.Create(path))
		defer file.Close()
		wantError(t, syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}), nil)
	default:
		return
	}
	fmt.Println("holding")
	must(io.ReadAll(os.Stdin))
}

func TestLockHolder(t *testing.T) {
	for _, kind := range []string{"klamm", "java"} {
		t.Run(kind, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), ".lock")
			wantHolder := func(want int) {
				t.Helper()
				if pid, err := LockHolder(path); pid != want || err != nil {
					t.Fatalf("the holder is %d, with error %v; want %d", pid, err, want)
				}
			}
			wantHolder(0)
			_, err := os.Stat(path)
			wantError(t, err, fs.ErrNotExist)

			// This process has the file open, and holds another of the same name. Neither makes it the holder.
			defer must(OS.OpenWritable(path)).Close()
			defer must(OS.Lock(filepath.Join(t.TempDir(), ".lock"))).Close()
			wantHolder(0)

			holder := exec.Command(os.Args[0], "-test.run=^TestHolderProcess$")
			holder.Env = append(os.Environ(), "HOLD_AS="+kind, "HOLD_PATH="+path, "GORACE=atexit_sleep_ms=0")
			input, output := must(holder.StdinPipe()), must(holder.StdoutPipe())
			defer input.Close()
			wantError(t, holder.Start(), nil)
			must(bufio.NewReader(output).ReadString('\n'))
			wantHolder(holder.Process.Pid)
			_, err = OS.Lock(path)
			wantError(t, err, ErrLocked)

			wantError(t, input.Close(), nil)
			wantError(t, holder.Wait(), nil)
			wantHolder(0)
		})
	}
}
