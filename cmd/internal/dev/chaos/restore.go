package main

import (
	"context"
	"errors"
	"io"
	"log"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/go-zookeeper/zk"

	"klamm/cmd/internal/dev/testbed"
	"klamm/daemon/client"
)

// wipeAndRestore takes every broker down, removes every znode, and rebuilds them from the disks alone.
func (e *strike) wipeAndRestore() (func() error, error) {
	// A run may begin with this, before the brokers have first copied its topics. Asking for a backup has them do so.
	err := errors.Join(e.awaitHealed(e.ctx), testbed.Until(e.ctx, func() error {
		return e.command(e.ctx, func(ctx context.Context, cluster *client.Cluster) error {
			_, err := cluster.WriteBackup(ctx, io.Discard)
			return err
		})
	}))
	if err != nil {
		return nil, err
	}
	heal, err := []func() (func() error, error){e.stopCluster, e.killCluster}[e.random.IntN(2)]()
	if err == nil {
		err = testbed.Until(e.ctx, func() error { return e.deleteBelow("/") })
	}
	if err != nil {
		return nil, err
	}
	var logDirs []string
	for _, n := range e.nodes {
		for _, d := range n.disks {
			logDirs = append(logDirs, d.logDir())
		}
	}
	restored, err := client.Restore(e.ctx, client.Options{ZooKeeper: e.ensemble[0].clientAddress}, logDirs, client.RestoreOptions{Execute: true})
	for _, fact := range restored.Facts {
		e.detail.Printf("restore: %s %s: %s", fact.Certainty, fact.Subject, fact.Detail)
	}
	if err != nil {
		return nil, prefixed("refused: the restore", err)
	}
	return heal, e.removeLeftovers(restored)
}

func (w *world) deleteBelow(parent string) error {
	names, _, err := w.znodes.Children(parent)
	for _, name := range names {
		if child := path.Join(parent, name); err == nil && child != "/zookeeper" {
			if err = w.deleteBelow(child); err == nil {
				err = w.znodes.Delete(child, -1)
			}
		}
	}
	if errors.Is(err, zk.ErrNoNode) && parent != "/" {
		return nil
	}
	return err
}

// removeLeftovers does what a restore leaves to the operator, who would otherwise fail the audit for garbage.
func (w *world) removeLeftovers(restored client.Restoration) error {
	for _, n := range w.nodes {
		for _, d := range n.disks {
			for _, p := range restored.Partitions {
				folders, err := filepath.Glob(filepath.Join(d.logDir(), partitionID{p.Topic, p.Index}.String()+"*"))
				for _, folder := range folders {
					if !slices.Contains(p.Replicas, n.ID) && err == nil {
						log.Printf("  removing %s", folder)
						err = os.RemoveAll(folder)
					}
				}
				if err != nil {
					return err
				}
			}
		}
	}
	return nil
}
