package sandboxzk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"path/filepath"

	"klamm/daemon/internal/vfs"
)

const (
	storeFileName = "store"
	lockFileName  = "store.lock"
	// logBytesMin is how far the log may always grow before a snapshot replaces it.
	// Beyond that it may grow as large as the snapshot, so rewriting costs a constant per write.
	logBytesMin = 4 << 20
)

// journal keeps a tree durable. Snapshot and log share one file, so that a single rename
// replaces both and no crash can leave them mismatched.
type journal struct {
	fsys vfs.FS
	path string
	tree *tree
	lock io.Closer
	file vfs.File

	sizeBytes, snapshotBytes int
	unsynced                 encoder
	failed                   bool
}

func openJournal(fsys vfs.FS, dir string, log *slog.Logger) (*journal, error) {
	if err := vfs.MkdirAllSynced(fsys, dir); err != nil {
		return nil, fmt.Errorf("cannot create the store's directory: %w", err)
	}
	lock, err := fsys.Lock(filepath.Join(dir, lockFileName))
	if errors.Is(err, vfs.ErrLocked) {
		return nil, fmt.Errorf("%s is %w; stop that sandbox, or choose another directory", dir, vfs.ErrLocked)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot lock the store: %w", err)
	}
	j := &journal{fsys: fsys, path: filepath.Join(dir, storeFileName), lock: lock}
	if err = j.load(log); err == nil {
		// Each start takes a new epoch, the zxid's upper half, so none is reused even if a tail was lost.
		j.tree.zxid = (j.tree.zxid>>32 + 1) << 32
		err = j.rewrite()
	}
	if errors.Is(err, errDamaged) {
		err = fmt.Errorf("%w; restore a copy of it, or start afresh in another directory", err)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the store %s: %w", j.path, err), lock.Close())
	}
	return j, nil
}

func (j *journal) load(log *slog.Logger) error {
	file, err := vfs.ReadFile(j.fsys, j.path)
	if errors.Is(err, fs.ErrNotExist) {
		j.tree = newTree()
		return nil
	}
	if err != nil {
		return err
	}
	var tornTail []byte
	if j.tree, tornTail, err = decodeFile(file); err != nil || len(tornTail) == 0 {
		return err
	}
	aside := fmt.Sprintf("%s.torn-%x", j.path, j.tree.zxid)
	if err := vfs.ReplaceFile(j.fsys, aside, tornTail); err != nil {
		return err
	}
	log.Warn("the store's last write is incomplete, as after a crash, and was set aside", "file", aside, "bytes", len(tornTail))
	return nil
}

// rewrite replaces the file with a snapshot of the tree.
func (j *journal) rewrite() error {
	if old := j.file; old != nil {
		j.file = nil
		if err := old.Close(); err != nil {
			return err
		}
	}
	snapshot := encodeFile(j.tree)
	if err := vfs.ReplaceFile(j.fsys, j.path, snapshot); err != nil {
		return err
	}
	j.sizeBytes, j.snapshotBytes = len(snapshot), len(snapshot)
	var err error
	j.file, err = j.fsys.OpenWritable(j.path)
	return err
}

// add logs a finished transaction. It is not durable before sync.
func (j *journal) add(tx *transaction) {
	j.tree.zxid = tx.stamp.zxid
	j.unsynced.transaction(tx)
}

// sync makes every added transaction durable. After an error the tree is ahead
// of the file, and must not be shown to anyone.
func (j *journal) sync() (err error) {
	switch logBytes := j.sizeBytes - j.snapshotBytes + len(j.unsynced); {
	case len(j.unsynced) == 0:
		return nil
	case logBytes > max(logBytesMin, j.snapshotBytes):
		err = j.rewrite()
	default:
		err = j.writeBlock(j.unsynced)
	}
	j.unsynced, j.failed = nil, err != nil
	return err
}

func (j *journal) writeBlock(payload []byte) error {
	block := appendBlock(nil, j.sizeBytes, payload)
	if _, err := j.file.WriteAt(block, int64(j.sizeBytes)); err != nil {
		return err
	}
	j.sizeBytes += len(block)
	return j.file.Sync()
}

// close ends a sound file with an empty block, so that damage to the last write cannot pass for a crash.
func (j *journal) close() (err error) {
	if !j.failed {
		err = j.writeBlock(nil)
	}
	if j.file != nil {
		err = errors.Join(err, j.file.Close())
	}
	return errors.Join(err, j.lock.Close())
}
