package preflight

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

const asBrokersUser = "run preflight, and later the daemon, as the user that Kafka runs as"

func (t *takeover) checkDisks() {
	settings := t.settings.Broker()
	t.identity, t.folders = logformat.Identity{Broker: settings.ID}, map[meta.PartitionID]string{}
	listedAll := true
	for _, dir := range settings.LogDirs {
		if err := t.checkLogDir(dir); err != nil {
			listedAll = false
			t.blocker("log-dir", err.Error(), "correct log.dirs or the directory, and "+asBrokersUser)
		}
	}
	if !listedAll {
		t.folders = nil
	}
}

func (t *takeover) checkLogDir(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("log directory %s does not exist, so Kafka does not run on it, and Klamm would start it empty", dir)
	} else if err != nil {
		return err
	}
	identity, err := logformat.ReadIdentity(vfs.OS, dir)
	if err == nil {
		err = identity.Check(dir, t.identity)
	}
	if err != nil {
		return err
	}
	t.identity = t.identity.Completed(identity)

	var unwritable []string
	if !writable(dir) {
		unwritable = append(unwritable, dir)
	}
	for _, entry := range entries {
		id, named := meta.ParsePartitionID(entry.Name())
		if !named || entry.Type().IsRegular() || meta.CheckTopicName(id.Topic) != nil {
			continue
		}
		if other, twice := t.folders[id]; twice {
			t.blocker("log-dir", fmt.Sprintf("both %s and %s have a folder %s", other, dir, id), "move the one that Kafka does not serve out of log.dirs")
		}
		t.folders[id] = dir
		unwritable = append(unwritable, unwritableIn(filepath.Join(dir, entry.Name()))...)
	}
	if len(unwritable) > 0 {
		t.blocker("permissions", "this user cannot read and write "+some(unwritable), asBrokersUser+", or give that user the files")
	}
	return errors.Join(t.checkOwner(dir), t.checkRoom(dir))
}

// writable passes a file that has gone, since Kafka goes on rolling and deleting segments.
func writable(path string) bool {
	err := unix.Access(path, unix.R_OK|unix.W_OK)
	return err == nil || errors.Is(err, fs.ErrNotExist)
}

func unwritableIn(folder string) (paths []string) {
	files, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) || !writable(folder) {
		return []string{folder}
	}
	for _, file := range files {
		if path := filepath.Join(folder, file.Name()); !writable(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// checkOwner goes by meta.properties, which the broker wrote, and not by the directory, which is often a mount point of root's.
func (t *takeover) checkOwner(dir string) error {
	info, err := os.Stat(filepath.Join(dir, logformat.IdentityName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if status, ok := info.Sys().(*syscall.Stat_t); ok && int(status.Uid) != os.Geteuid() {
		t.change("other-user", fmt.Sprintf("Kafka writes %s as user %d, and this is user %d, whose new files Kafka may be unable to write if you go back",
			dir, status.Uid, os.Geteuid()), asBrokersUser)
	}
	return nil
}

func (t *takeover) checkRoom(dir string) error {
	totalBytes, usableBytes, err := vfs.OS.Space(dir)
	if err == nil && totalBytes > 0 && vfs.RoomBytes(totalBytes, usableBytes) == 0 {
		t.blocker("disk-full", fmt.Sprintf("%s has %s free, and Klamm refuses writes to it below a reserve of %s",
			dir, humanize.IBytes(uint64(usableBytes)), humanize.IBytes(uint64(vfs.ReserveBytes(totalBytes)))),
			"lower retention, move partitions away or enlarge the volume")
	}
	return err
}
