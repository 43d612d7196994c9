package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
)

// printFloor prints what it costs just to move a round's bytes as replication must, and how far Klamm is from that.
func printFloor(klamm *trial) error {
	produced := perGigabyte("Produce")
	if len(klamm.samples[produced]) == 0 {
		return nil
	}
	var floor results
	for range klamm.rounds {
		began := time.Now()
		var copies errgroup.Group
		for replica := range 3 {
			copies.Go(func() error { return copyOverLoopback(floorFile(klamm, replica), int64(klamm.roundBytes)) })
		}
		err := copies.Wait()
		floor.record(produced, time.Since(began).Seconds()/(float64(klamm.roundBytes)/1e9))
		for replica := range 3 {
			err = errors.Join(err, os.Remove(floorFile(klamm, replica)))
		}
		if err != nil {
			return fmt.Errorf("measuring the floor: %w", err)
		}
	}
	fmt.Printf("\nThe floor, the same bytes copied over loopback into three files: %s per GB. Klamm takes %.2f times that.\n",
		floor.summary(produced), klamm.median(produced)/floor.median(produced))
	return nil
}

func floorFile(t *trial, replica int) string {
	return filepath.Join(t.Dir, fmt.Sprint("floor-", replica))
}

// copyOverLoopback passes the bytes through memory a batch at a time, as anything that checks them must.
func copyOverLoopback(path string, sizeBytes int64) (err error) {
	sender, receiver, err := loopbackPair()
	if err != nil {
		return err
	}
	var sending errgroup.Group
	defer func() { err = errors.Join(err, sending.Wait()) }()
	sending.Go(func() (err error) {
		for batch := make([]byte, batchSizeBytes); sizeBytes > 0 && err == nil; sizeBytes -= batchSizeBytes {
			_, err = sender.Write(batch[:min(sizeBytes, batchSizeBytes)])
		}
		return errors.Join(err, sender.Close())
	})
	defer func() { err = errors.Join(err, receiver.Close()) }()
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	// The wrappers hide the methods by which io would splice instead.
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, struct{ io.Reader }{receiver}, make([]byte, batchSizeBytes))
	return errors.Join(err, file.Close())
}
