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
)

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
	const prefixBytes = 12 // a batch's first offset and its length
	synced := 0
	for synced+prefixBytes <= len(data) && int64(binary.BigEndian.Uint64(data[synced:])) < recoveryPoint {
		synced += prefixBytes + int(binary.BigEndian.Uint32(data[synced+8:]))
	}
	if synced >= len(data) {
		return nil
	}
	return os.Truncate(last, int64(synced+random.IntN(len(data)-synced)))
}

// segmentsOf returns a replica's batches, whichever files they are in.
func segmentsOf(logDir, partition string) (batches []byte, err error) {
	segments, err := filepath.Glob(filepath.Join(logDir, partition, "[0-9]*.log"))
	for _, segment := range segments {
		data, readErr := os.ReadFile(segment)
		batches, err = append(batches, data...), errors.Join(err, readErr)
	}
	return batches, err
}
