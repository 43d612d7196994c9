package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const disksPerBroker, diskBytes = 2, 96 << 20

// disk is the path of a volume with one log directory. It is a tmpfs where the machine allows that.
type disk string

func (d disk) logDir() string { return filepath.Join(string(d), "logs") }

// hidden is where the log directory waits while the disk is missing.
func (d disk) hidden() string { return filepath.Join(string(d), "unmounted") }

func (d disk) ballast() string { return filepath.Join(string(d), "ballast") }

// canMount returns why the disks cannot be volumes of their own.
func canMount() error {
	if err := enterMountNamespace(); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "klamm-chaos-")
	if err != nil {
		return err
	}
	if err = mountTmpfs(dir, diskBytes); err == nil {
		err = unmount(dir)
	}
	return errors.Join(err, os.Remove(dir))
}

// fill takes all the room on the volume but spareBytes, as another program might.
func (d disk) fill(spareBytes int64) error {
	file, err := os.Create(d.ballast())
	if err != nil {
		return err
	}
	var size int64
	for chunk := make([]byte, 1<<20); err == nil && size <= diskBytes; {
		var count int
		count, err = file.Write(chunk)
		size += int64(count)
	}
	if errors.Is(err, syscall.ENOSPC) {
		err = file.Truncate(max(0, size-spareBytes))
	} else if err == nil {
		err = fmt.Errorf("%s is not a small volume of its own", d)
	}
	return errors.Join(err, file.Close())
}

// release unmounts the volume. With keep, a copy of its files takes its place.
func (d disk) release(keep bool) error {
	if !keep {
		return unmount(string(d))
	}
	copied := string(d) + ".copy"
	if err := errors.Join(os.RemoveAll(d.ballast()), os.CopyFS(copied, os.DirFS(string(d)))); err != nil {
		return err
	}
	return errors.Join(unmount(string(d)), os.Remove(string(d)), os.Rename(copied, string(d)))
}

// dropUnsynced cuts each log somewhere past its recovery point, below which the broker says that all is synced.
func dropUnsynced(logDir string, random *rand.Rand) error {
	checkpoint, err := os.ReadFile(filepath.Join(logDir, "recovery-point-offset-checkpoint"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	recoveryPoints := map[string]int64{}
	for line := range strings.Lines(string(checkpoint)) {
		var topic string
		var partition, offset int64
		if fields, _ := fmt.Sscan(line, &topic, &partition, &offset); fields == 3 { // the header's lines have one
			recoveryPoints[fmt.Sprint(topic, "-", partition)] = offset
		}
	}
	folders, err := filepath.Glob(filepath.Join(logDir, "*-[0-9]"))
	for _, folder := range folders {
		err = errors.Join(err, cutLastSegment(folder, recoveryPoints[filepath.Base(folder)], random))
	}
	return err
}

func cutLastSegment(folder string, recoveryPoint int64, random *rand.Rand) error {
	segments, err := filepath.Glob(filepath.Join(folder, "[0-9]*.log"))
	if len(segments) == 0 {
		return err
	}
	last := segments[len(segments)-1]
	data, err := os.ReadFile(last)
	if err != nil {
		return err
	}
	synced := 0
	for synced+batchPrefixBytes <= len(data) && int64(binary.BigEndian.Uint64(data[synced:])) < recoveryPoint {
		synced += batchPrefixBytes + int(binary.BigEndian.Uint32(data[synced+8:]))
	}
	if synced >= len(data) {
		return nil
	}
	return os.Truncate(last, int64(synced+random.IntN(len(data)-synced)))
}
