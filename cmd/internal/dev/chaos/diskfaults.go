package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"
	"slices"
)

// someDisks picks one of the victim's disks, or all.
func (e *strike) someDisks() []disk {
	disks := e.victim.disks
	if i := e.random.IntN(len(disks) + 1); i < len(disks) {
		disks = disks[i : i+1]
	}
	for _, d := range disks {
		log.Printf("  on %s", filepath.Base(string(d)))
	}
	return disks
}

func each(disks []disk, act func(disk) error) (err error) {
	for _, d := range disks {
		err = errors.Join(err, act(d))
	}
	return err
}

// killOrStop takes the victim down either way.
func (e *strike) killOrStop() error {
	if kill := e.random.IntN(2) == 0; !e.victim.up {
		return nil
	} else if kill {
		log.Printf("  killing broker %d", e.victim.ID)
		return e.victim.kill()
	}
	log.Printf("  stopping broker %d", e.victim.ID)
	return e.victim.stop(e.ctx)
}

func (e *strike) losePower() (func() error, error) {
	if err := e.victim.kill(); err != nil {
		return nil, err
	}
	return e.victim.start, e.erase(func() error {
		return each(e.victim.disks, func(d disk) error { return dropUnsynced(d.logDir(), e.random) })
	})
}

func (e *strike) wipeDisks() (func() error, error) {
	if err := e.victim.kill(); err != nil {
		return nil, err
	}
	return e.victim.start, e.erase(func() error {
		return each(e.someDisks(), func(d disk) error { return os.RemoveAll(d.logDir()) })
	})
}

// hideDisks starts the victim with an empty mount point. The disk's absence erases nothing, and so excuses no loss.
// Its return does: it covers whatever the broker has written there meanwhile.
func (e *strike) hideDisks() (func() error, error) {
	disks := e.someDisks()
	if err := e.killOrStop(); err != nil {
		return nil, err
	}
	err := each(disks, func(d disk) error {
		// A broker that was stopped at once has not made the directory yet.
		return errors.Join(os.MkdirAll(d.logDir(), 0o755), os.Rename(d.logDir(), d.hidden()), os.Mkdir(d.logDir(), 0o755))
	})
	return func() error {
		if err := e.killOrStop(); err != nil {
			return err
		}
		return errors.Join(e.erase(func() error {
			return each(disks, func(d disk) error { return errors.Join(os.RemoveAll(d.logDir()), os.Rename(d.hidden(), d.logDir())) })
		}), e.victim.start())
	}, errors.Join(err, e.victim.start())
}

// fillDisks sometimes has the victim start on them too. Its healing only makes room: the broker has to notice that.
func (e *strike) fillDisks() (func() error, error) {
	disks, spareBytes := e.someDisks(), e.random.Int64N(2)*64<<10
	log.Printf("  leaving %d bytes", spareBytes)
	err := each(disks, func(d disk) error { return d.fill(spareBytes) })
	if err == nil && e.random.IntN(3) == 0 {
		err = e.killOrStop()
	}
	return func() error {
		return each(disks, func(d disk) error { return os.Remove(d.ballast()) })
	}, errors.Join(err, e.victim.start())
}

func (e *strike) awaitLeadershipsGivenUp() error {
	full := slices.DeleteFunc(slices.Clone(e.victim.disks), func(d disk) bool { _, err := os.Stat(d.ballast()); return err != nil })
	return e.awaitPartitions("leading: a broker keeps a leadership on a full disk", func(id partitionID, leader int32) bool {
		_, err := folderOf(full, id)
		return leader != e.victim.ID || errors.Is(err, errNoLog)
	})
}

func (e *strike) loseMetaProperties() (func() error, error) {
	if err := e.killOrStop(); err != nil {
		return nil, err
	}
	return e.victim.start, each(e.someDisks(), func(d disk) error { return os.RemoveAll(filepath.Join(d.logDir(), "meta.properties")) })
}
