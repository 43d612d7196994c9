package storage

import (
	"context"
	"errors"
	"testing"

	"klamm/daemon/internal/vfs"
)

func (r *rig) incarnation() string {
	r.t.Helper()
	name, err := r.Incarnation()
	check(r.t, err)
	return name
}

func TestIncarnationOfVersionOneIsHonoured(t *testing.T) {
	r := newRig(t, nil)
	r.fill(4)
	check(t, r.Close())
	r.write("/data/klamm-incarnation.properties", []byte("version=1\ndirectories=1\nincarnation=EARLIER\n"))
	r.start(r.disk.Crash())
	equal(t, "incarnation", r.incarnation(), "EARLIER")
	check(t, r.Delete(orders))
	r.restart()
	equal(t, "incarnation after a deletion", r.incarnation(), "EARLIER")
}

func TestCrashEndsTheIncarnationThoughTheNextStartStopsCleanly(t *testing.T) {
	r := newRig(t, nil)
	before := r.incarnation()
	r.start(r.disk.Crash())
	r.restart()
	equal(t, "whether it is kept", r.incarnation() == before, false)
}

func TestLossEndsTheIncarnationWhereverTheStartIsInterrupted(t *testing.T) {
	size := len(plain(t, 1))
	for name, lose := range map[string]func(*rig){
		"damaged tail": func(r *rig) { r.write(firstLog, r.read(firstLog)[:4*size-5]) },
		"damaged tail and no checkpoint": func(r *rig) {
			r.write(firstLog, r.read(firstLog)[:4*size-5])
			r.write("/data/recovery-point-offset-checkpoint", nil)
		},
		"missing batch":  func(r *rig) { r.write(firstLog, r.read(firstLog)[:3*size]) },
		"missing folder": func(r *rig) { check(t, errors.Join(r.disk.RemoveAll("/data/orders-0"), r.disk.SyncDir("/data"))) },
	} {
		for allowed, interrupted := 0, true; interrupted; allowed++ {
			r := newRig(t, nil)
			r.fill(4)
			before := r.incarnation()
			check(t, r.Close())
			lose(r)
			check(t, r.open(r.disk.Crash()))
			left := allowed
			r.disk.SetFault(func(vfs.Operation) error {
				if left--; left < 0 {
					return errors.New("power cut")
				}
				return nil
			})
			if err := r.Load(context.Background()); err == nil {
				r.disk.SetFault(nil)
				check(t, r.Close())
			}
			interrupted = left < 0
			r.start(r.disk.Crash())
			if r.incarnation() == before {
				t.Fatalf("%s: the incarnation outlived a start of %d operations", name, allowed)
			}
		}
	}
}
