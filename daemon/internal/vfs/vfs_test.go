package vfs

import (
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"
)

func must[Value any](value Value, err error) Value {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

// listing names everything below dir, with each file's contents.
func listing(fsys FS, dir string) string {
	var parts []string
	for _, entry := range must(fsys.ReadDir(dir)) {
		if path := filepath.Join(dir, entry.Name()); entry.IsDir() {
			parts = append(parts, entry.Name()+"{"+listing(fsys, path)+"}")
		} else {
			parts = append(parts, entry.Name()+"="+string(must(ReadFile(fsys, path))))
		}
	}
	return strings.Join(parts, " ")
}

func wantListing(t *testing.T, fsys FS, want string) {
	t.Helper()
	if got := listing(fsys, "/"); got != want {
		t.Fatalf("the disk holds %q, want %q", got, want)
	}
}

func withFile(fsys FS, path string, action func(File) error) error {
	file, err := fsys.OpenWritable(path)
	if err != nil {
		return err
	}
	return errors.Join(action(file), file.Close())
}

func writeText(file File, text string, position int64) error {
	_, err := file.WriteAt([]byte(text), position)
	return err
}

func TestMemoryBehavesLikeOS(t *testing.T) {
	paths := rapid.SampledFrom([]string{"a", "b", "a/a", "a/b", "b/a", "a/a/a"})
	rapid.Check(t, func(r *rapid.T) {
		memory, root := NewMemory(), t.TempDir()
		wantError(t, memory.MkdirAll(root), nil)
		for range 12 {
			path, other := filepath.Join(root, paths.Draw(r, "path")), filepath.Join(root, paths.Draw(r, "other"))
			position := rapid.Int64Range(0, 8).Draw(r, "position")
			action := rapid.SampledFrom([]func(FS) error{
				func(fsys FS) error { return fsys.MkdirAll(path) },
				func(fsys FS) error {
					return withFile(fsys, path, func(f File) error { return writeText(f, "text", position) })
				},
				func(fsys FS) error { return withFile(fsys, path, func(f File) error { return f.Truncate(position) }) },
				func(fsys FS) error { return fsys.Rename(path, other) },
				func(fsys FS) error { return fsys.Remove(path) },
				func(fsys FS) error { return fsys.RemoveAll(path) },
				func(fsys FS) error {
					return withFile(fsys, path, func(f File) error {
						_, err := f.ReadAt(make([]byte, 2), position)
						return err
					})
				},
			}).Draw(r, "action")
			got, want := action(memory), action(OS)
			if (got == nil) != (want == nil) || errors.Is(got, io.EOF) != errors.Is(want, io.EOF) {
				r.Fatalf("Memory gave %v and OS gave %v", got, want)
			}
		}
		if got, want := listing(memory, root), listing(OS, root); got != want {
			r.Fatalf("Memory holds %q and OS holds %q", got, want)
		}
	})
}

func TestBothFileSystems(t *testing.T) {
	for name, fsys := range map[string]FS{"OS": OS, "Memory": NewMemory()} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "new", "dir")
			path := filepath.Join(dir, "file")
			wantError(t, MkdirAllSynced(fsys, dir), nil)
			_, err := fsys.Open(path)
			wantError(t, err, fs.ErrNotExist)

			lock := must(fsys.Lock(path))
			_, err = fsys.Lock(path)
			wantError(t, err, ErrLocked)
			wantError(t, lock.Close(), nil)
			wantError(t, must(fsys.Lock(path)).Close(), nil)

			file := must(fsys.Open(path))
			wantError(t, writeText(file, "read only", 0), syscall.EBADF)
			wantError(t, file.Close(), nil)
			_, err = file.ReadAt(make([]byte, 1), 0)
			wantError(t, err, fs.ErrClosed)

			if total, usable, err := fsys.Space(dir); err != nil || usable <= 0 || usable > total {
				t.Errorf("Space gave %d of %d bytes, error %v", usable, total, err)
			}
		})
	}
}

func TestLockExcludesTheKindThatJavaTakes(t *testing.T) {
	path := filepath.Join(t.TempDir(), ".lock")
	lock, java := must(OS.Lock(path)), must(os.OpenFile(path, os.O_RDWR, 0))
	defer java.Close()
	tryLock := func() error {
		return syscall.FcntlFlock(java.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK})
	}
	wantError(t, tryLock(), syscall.EAGAIN)
	wantError(t, lock.Close(), nil)
	wantError(t, tryLock(), nil)
	_, err := OS.Lock(path)
	wantError(t, err, ErrLocked)
}

func TestOSFilesOfferTheirDescriptor(t *testing.T) {
	file := must(OS.OpenWritable(filepath.Join(t.TempDir(), "file")))
	defer file.Close()
	if _, ok := file.(syscall.Conn); !ok {
		t.Error("sendfile needs a syscall.Conn")
	}
}

func TestCrashKeepsOnlyWhatWasSynced(t *testing.T) {
	disk := NewMemory()
	wantError(t, MkdirAllSynced(disk, "/d"), nil)
	file := must(disk.OpenWritable("/d/f"))
	wantError(t, errors.Join(writeText(file, "synced", 0), file.Sync()), nil)
	wantListing(t, disk.Crash(), "d{}")

	wantError(t, errors.Join(disk.SyncDir("/d"), writeText(file, "ED, more", 4), disk.Rename("/d/f", "/d/g")), nil)
	wantListing(t, disk.Crash(), "d{f=synced}")
	wantListing(t, disk.Kill(), "d{g=syncED, more}")
	wantListing(t, disk.Kill().Crash(), "d{f=synced}")

	wantError(t, errors.Join(file.Truncate(5), file.Sync(), disk.SyncDir("/d"), disk.RemoveAll("/d")), nil)
	wantListing(t, disk.Crash(), "d{g=syncE}")
}

func TestCrashTornCutsAnywhereInTheUnsyncedPart(t *testing.T) {
	disk, random := NewMemory(), rand.New(rand.NewPCG(1, 2))
	wantError(t, ReplaceFile(disk, "/f", []byte("ab")), nil)
	wantError(t, withFile(disk, "/f", func(f File) error { return writeText(f, "cd", 2) }), nil)
	seen := map[string]bool{}
	for range 100 {
		seen[listing(disk.CrashTorn(random), "/")] = true
	}
	if len(seen) != 3 || !seen["f=ab"] || !seen["f=abc"] || !seen["f=abcd"] {
		t.Errorf("crashes left %v", seen)
	}
}

func TestReplaceFileIsAtomicAtEveryWrite(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for failing := 1; ; failing++ {
		disk := NewMemory()
		wantError(t, ReplaceFile(disk, "/f", []byte("old")), nil)
		disk.FailFromWrite(failing)
		err := ReplaceFile(disk, "/f", []byte("the new"))
		if disk.OpenFiles() != 0 {
			t.Fatalf("a failure at write %d leaks a file", failing)
		}
		if err == nil {
			wantListing(t, disk.Crash(), "f=the new")
			return
		}
		wantError(t, err, ErrInjected)
		for range 20 {
			if got := string(must(ReadFile(disk.CrashTorn(random), "/f"))); got != "old" && got != "the new" {
				t.Fatalf("a crash at write %d left %q", failing, got)
			}
		}
		disk.SetFault(nil)
		wantError(t, ReplaceFile(disk, "/f", []byte("x")), nil)
		wantListing(t, disk.Crash(), "f=x")
	}
}

func TestAMemoryVolumeTakesWhatFits(t *testing.T) {
	disk := NewMemory()
	disk.SetCapacity("/small", 10)
	if err := errors.Join(disk.MkdirAll("/small"), ReplaceFile(disk, "/small/a", make([]byte, 6)), ReplaceFile(disk, "/b", make([]byte, 20))); err != nil {
		t.Fatal(err)
	}
	if err := ReplaceFile(disk, "/small/c", make([]byte, 6)); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("a file that does not fit gave %v", err)
	}
	file, err := disk.OpenWritable("/small/a")
	if err != nil {
		t.Fatal(err)
	}
	if count, err := file.WriteAt(make([]byte, 9), 3); count != 7 || !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("a write beyond the capacity stored %d bytes and gave %v", count, err)
	}
	if total, usable, err := disk.Kill().Space("/small/a"); total != 10 || usable != 0 || err != nil {
		t.Errorf("the volume has %d of %d bytes free: %v", usable, total, err)
	}
}
