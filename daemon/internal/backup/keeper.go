package backup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"sync/atomic"
	"time"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/vfs"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

const (
	// copyPause lets a burst of changes cost one copy, and keeps the first out of the way of a starting broker.
	copyPause = time.Second
	// idlePerBusy keeps copying to a twentieth of the time, however large the cluster.
	idlePerBusy = 19
	// removalsWaitMax is how long removals that never end can hold a copy back.
	removalsWaitMax = time.Minute
)

var errNoCluster = errors.New("ZooKeeper lacks znodes that every cluster has, so the last copy stays")

// Read takes a copy straight from ZooKeeper.
func Read(ctx context.Context, session *zkstore.Session) (*Copy, error) {
	mirror := session.NewMirror()
	defer mirror.Close()
	if _, _, err := mirror.CatchUp(ctx); err != nil {
		return nil, err
	}
	return copyOf(mirror)
}

func copyOf(mirror *zkstore.Mirror) (*Copy, error) {
	taken := &Copy{TakenAt: time.Now().UTC().Truncate(time.Millisecond), Zxid: mirror.Zxid, BrokerSequence: mirror.BrokerSequence, Znodes: maps.Clone(mirror.Znodes)}
	if taken.ClusterID, taken.ControllerEpoch = mirror.Identity(); taken.ClusterID == "" {
		return nil, errNoCluster
	}
	return taken, nil
}

// Keeper keeps the copy in a broker's log directories current.
type Keeper struct {
	fs   vfs.FS
	dirs func() []string // those that can be written
	log  *slog.Logger

	latest atomic.Pointer[[]byte] // the file's contents

	turn    chan struct{}   // holds a token while the rest is in use
	mirror  *zkstore.Mirror // nil between sessions
	unsaved bool
}

// NewKeeper returns a Keeper that has no copy until Follow has run.
func NewKeeper(fsys vfs.FS, dirs func() []string, log *slog.Logger) *Keeper {
	return &Keeper{fs: fsys, dirs: dirs, log: log, turn: make(chan struct{}, 1)}
}

func (k *Keeper) setMirror(mirror *zkstore.Mirror) {
	k.turn <- struct{}{}
	k.mirror = mirror
	<-k.turn
}

// Follow copies for as long as the session lasts. No fault ends it, since that would end the session.
func (k *Keeper) Follow(ctx context.Context, session *zkstore.Session) error {
	mirror := session.NewMirror()
	defer mirror.Close()
	k.setMirror(mirror)
	defer k.setMirror(nil)
	for pause, settledAt, failed := copyPause, time.Now(), false; routine.Pause(ctx, pause); {
		began, settled := time.Now(), false
		err := routine.Contain(func() (err error) {
			settled, err = k.update(ctx, time.Since(settledAt) < removalsWaitMax)
			return err
		})
		if ctx.Err() != nil || errors.Is(err, zkclient.ErrExpired) {
			break
		} else if err != nil && !failed {
			k.log.Warn("this broker's copy of the cluster's metadata is falling behind; trying again", "error", err)
		}
		if pause, failed = max(copyPause, idlePerBusy*time.Since(began)), err != nil; !settled {
			continue
		}
		select {
		case <-mirror.Changed():
		case <-ctx.Done():
		}
		pause, settledAt = max(copyPause, pause-time.Since(began)), time.Now()
	}
	return nil
}

// update reports whether the files are current. If patient, it saves nothing while znodes keep going: that may be the
// whole tree being deleted by mistake, and half of it must not replace the last good copy.
func (k *Keeper) update(ctx context.Context, patient bool) (settled bool, _ error) {
	select {
	case k.turn <- struct{}{}:
		defer func() { <-k.turn }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	if k.mirror == nil {
		return false, zkclient.ErrExpired
	}
	changed, removed, err := k.mirror.CatchUp(ctx)
	if k.unsaved = k.unsaved || changed; err != nil || removed && patient {
		return false, err
	}
	if k.unsaved {
		err = k.save()
	}
	k.unsaved = err != nil
	return err == nil, err
}

func (k *Keeper) save() error {
	taken, err := copyOf(k.mirror)
	if err != nil {
		return err
	}
	data, err := Archive{Copy: taken}.Encode()
	if err != nil {
		return err
	}
	k.latest.Store(&data)
	for _, dir := range k.dirs() {
		err = errors.Join(err, vfs.ReplacePrivateFile(k.fs, filepath.Join(dir, logformat.MetadataCopyName), data))
	}
	return err
}

// Flush makes the files current now.
func (k *Keeper) Flush(ctx context.Context) error {
	_, err := k.update(ctx, false)
	return err
}

// Fetched answers FetchBackup.
type Fetched struct {
	File []byte `json:"file"`
	// Stale says why the copy could not be brought up to date first.
	Stale string `json:"stale,omitempty"`
}

// Fetch returns the copy, which is current unless ZooKeeper does not answer before ctx ends.
func (k *Keeper) Fetch(ctx context.Context) (fetched Fetched, _ error) {
	err := k.Flush(ctx)
	latest := k.latest.Load()
	if latest == nil {
		return fetched, fmt.Errorf("this broker has made no copy since it started (%w); an earlier one may be in its log directories, as %s", err, logformat.MetadataCopyName)
	}
	if fetched.File = *latest; err != nil {
		fetched.Stale = err.Error()
	}
	return fetched, nil
}
