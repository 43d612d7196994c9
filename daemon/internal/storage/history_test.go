package storage

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

// host is a broker's machine, with what ZooKeeper would remember of it.
type host struct {
	*rig
	lastRun, lastIncarnation string
}

// newHost has run once, with a log in each directory, and is stopped.
func newHost(t *testing.T, dirs string) *host {
	h := &host{rig: &rig{t: t, disk: vfs.NewMemory(), settings: settings{"log.dirs": dirs}}}
	h.boot(true, true)
	h.fill(4)
	for i := range strings.Count(dirs, ",") {
		_, err := h.Create(meta.PartitionID{Topic: "other", Index: int32(i)}, ordersID)
		check(t, err)
	}
	h.halt()
	return h
}

// boot starts the broker, and checks what it concludes.
func (h *host) boot(mayLackLogs, newIncarnation bool) {
	h.t.Helper()
	h.start(h.disk.Crash())
	check(h.t, h.CheckLastRun(h.lastRun))
	equal(h.t, "whether logs may be missing", h.MayLackLogs(), mayLackLogs)
	equal(h.t, "whether the incarnation is new", h.incarnation() != h.lastIncarnation, newIncarnation)
	h.lastRun, h.lastIncarnation = h.RunID(), h.incarnation()
}

func (h *host) halt() {
	h.t.Helper()
	check(h.t, errors.Join(h.AllLogsAccountedFor(), h.Close()))
}

// swap mounts or unmounts a disk: the directory changes places with what it hid.
func (h *host) swap(dir string) {
	h.t.Helper()
	check(h.t, errors.Join(h.disk.MkdirAll(dir+".hidden"), h.disk.Rename(dir, "/swap"), h.disk.Rename(dir+".hidden", dir),
		h.disk.Rename("/swap", dir+".hidden"), h.disk.SyncDir("/")))
}

func (h *host) copyTree(from, to string) {
	entries, err := h.disk.ReadDir(from)
	check(h.t, err)
	for _, entry := range entries {
		if source, target := filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name()); entry.IsDir() {
			h.copyTree(source, target)
		} else {
			h.write(target, h.read(source))
		}
	}
}

// copyAfresh creates orders in the directory and gives it 7 batches, as a follower would.
func (h *host) copyAfresh(dir string) {
	h.t.Helper()
	mentions(h.t, h.Move(orders, dir), "no replica")
	equal(h.t, "directory", h.fill(7).dir.root.Path(), dir)
}

func TestOrdinaryRestartsRaiseNoDoubt(t *testing.T) {
	for _, dirs := range []string{"/data", "/data,/more"} {
		h := newHost(t, dirs)
		for range runsKept + 2 {
			h.boot(false, false)
			h.halt()
		}
		h.start(h.disk.Crash()) // It stops before it reaches ZooKeeper.
		h.halt()
		h.boot(false, false)
		check(t, errors.Join(h.Delete(orders), h.dirs[0].syncEntries()))
		h.boot(false, true) // after a crash
		h.halt()
		h.boot(false, false)
	}
}

func TestEverySwapOfADiskAndItsMountPointIsNoticed(t *testing.T) {
	for dirs, swapped := range map[string][]string{"/data": {"/data"}, "/data,/more": {"/data"}, "/more,/data": {"/data", "/more"}} {
		h := newHost(t, dirs)
		for range 4 {
			for _, dir := range swapped {
				h.swap(dir)
			}
			if len(swapped) < strings.Count(dirs, "/") {
				h.lastRun = "" // The other disk is witness enough.
			}
			h.boot(true, true)
			h.halt()
			h.boot(false, false)
			h.halt()
		}
	}
}

func TestDiskFromASnapshotIsNoticed(t *testing.T) {
	for _, dirs := range []string{"/data", "/data,/more"} {
		h := newHost(t, dirs)
		h.copyTree("/data", "/data.hidden")
		h.boot(false, false)
		h.fill(3)
		h.halt()
		h.swap("/data")
		h.boot(true, true)
	}
}

func TestDoubtOutlastsEveryInterruptionUntilLogsAreAccountedFor(t *testing.T) {
	for name, harm := range map[string]func(*host){
		"not mounted":    func(h *host) { h.swap("/more") },
		"added":          func(h *host) { h.settings = settings{"log.dirs": "/data,/more,/most"} },
		"dropped":        func(h *host) { h.settings = nil },
		"folder removed": func(h *host) { h.remove("/data/orders-0") },
		"folder removed after a crash": func(h *host) {
			h.remove("/data/orders-0")
			h.remove("/data/" + logformat.CleanStopName)
		},
		"garbled history": func(h *host) { h.write("/data/"+logformat.HistoryName, []byte("{")) },
		"dropped at an upgrade": func(h *host) {
			h.remove("/data/" + logformat.HistoryName)
			h.settings = nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, "/data,/more")
			harm(h)
			disk := h.disk.Crash()
			for _, disk := range crashesDuring(disk, newRandom(), func() { h.start(disk) }) {
				after := &host{rig: &rig{t: t, disk: disk, settings: h.settings}, lastIncarnation: h.lastIncarnation}
				after.boot(true, true)
				check(t, after.Close())
				after.boot(true, false)
				after.halt()
				after.boot(false, false)
			}
		})
	}
}

func TestDirectoriesOfKafkaOrAnEarlierReleaseRaiseNoDoubt(t *testing.T) {
	h := newHost(t, "/data,/more")
	h.remove("/data/" + logformat.HistoryName)
	h.remove("/more/" + logformat.HistoryName)
	h.lastRun = ""
	h.boot(false, false)
}

// bootWithout starts the broker while a directory's disk answers nothing but errors.
func (h *host) bootWithout(dir string) {
	h.t.Helper()
	disk := h.disk.Crash()
	disk.SetFault(func(operation vfs.Operation) error {
		if strings.HasPrefix(operation.Path, dir) {
			return syscall.EIO
		}
		return nil
	})
	h.start(disk)
	h.lastRun, h.lastIncarnation = h.RunID(), h.incarnation()
}

func TestFailedDirectoryIsExpectedBack(t *testing.T) {
	for _, returns := range []bool{true, false} {
		h := newHost(t, "/data,/more")
		for range 2 {
			h.bootWithout("/more")
			equal(t, "whether logs may be missing", h.MayLackLogs(), false)
			h.halt()
		}
		if !returns {
			h.settings = nil
		}
		h.boot(!returns, true)
	}
}

func TestCopyMadeWhileADiskWasMissingPrevails(t *testing.T) {
	for name, absence := range map[string]func(h *host){
		"not mounted": func(h *host) {
			h.swap("/data")
			h.boot(true, true)
			h.copyAfresh("/more")
			for range runsKept + 1 {
				h.restart()
			}
			h.halt()
			h.swap("/data")
		},
		"failed": func(h *host) {
			h.bootWithout("/data")
			h.copyAfresh("/more")
			h.halt()
		},
		"replaced in log.dirs": func(h *host) {
			h.settings = settings{"log.dirs": "/more,/most"}
			h.boot(true, true)
			h.copyAfresh("/most")
			h.halt()
			h.settings = settings{"log.dirs": "/data,/more,/most"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, "/data,/more")
			absence(h)
			disk := h.disk.Crash()
			for _, disk := range interruptions(disk, func() { h.start(disk) }) {
				after := startRig(t, disk, h.settings)
				equal(t, "end", after.Log(orders).LogEndOffset(), 7)
				equal(t, "whether the incarnation is kept", after.incarnation() == h.lastIncarnation, false)
				check(t, after.Delete(orders))
				equal(t, "batches of the outdated copy", len(fetchAll(t, after.restore())), 4)
			}
		})
	}
}

func TestCopiesThatWereUsedInTurnAreLeftToTheOperator(t *testing.T) {
	h := newHost(t, "/data,/more,/most")
	h.settings = settings{"log.dirs": "/more,/most"}
	h.boot(true, true)
	h.copyAfresh("/more")
	h.halt()
	h.settings = settings{"log.dirs": "/data,/most"}
	h.boot(true, true)
	h.fill(1)
	h.halt()
	h.settings = settings{"log.dirs": "/data,/more,/most"}
	for range 2 {
		check(t, h.open(h.disk.Crash()))
		mentions(t, h.Load(t.Context()), "orders-0 is in both /data and /more", "move the outdated folder")
		check(t, h.Close())
	}
	h.remove("/data/orders-0")
	h.boot(true, true)
	equal(t, "end", h.Log(orders).LogEndOffset(), 7)
}

func TestHistoryNeedsNoRoom(t *testing.T) {
	h := newHost(t, "/data,/more")
	h.swap("/more")
	disk := h.disk.Crash()
	disk.SetFault(func(operation vfs.Operation) error {
		if operation.Name == "write" && strings.Contains(operation.Path, "/klamm-") {
			return fmt.Errorf("full: %w", syscall.ENOSPC)
		}
		return nil
	})
	h.start(disk)
	onFullDisk := h.incarnation()
	equal(t, "whether the incarnation is kept", onFullDisk == h.lastIncarnation, false)
	check(t, errors.Join(h.Dirs()[0].Err, h.Dirs()[1].Err, h.Close()))
	h.lastRun, h.lastIncarnation = "", onFullDisk
	h.boot(true, true)
}
