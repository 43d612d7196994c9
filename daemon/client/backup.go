package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"klamm/daemon/internal/backup"
	"klamm/daemon/internal/vfs"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkroute"
	"klamm/daemon/internal/zkstore"
)

// Backup says what a backup or a manifest holds.
type Backup struct {
	ClusterID string     `json:"cluster_id"`
	TakenAt   *time.Time `json:"metadata_taken_at"` // nil if it has no copy of the metadata
	Topics    int        `json:"topics"`            // in that copy
	LogDirs   int        `json:"log_dirs"`
	Logs      int        `json:"logs"`
	// Warnings say why the copy may be out of date, or is missing.
	Warnings []string `json:"warnings,omitempty"`
}

func writeArchive(archive backup.Archive, file io.Writer, warnings []string) (Backup, error) {
	written := Backup{LogDirs: len(archive.Disks), Warnings: warnings}
	for _, disk := range archive.Disks {
		written.ClusterID, written.Logs = disk.ClusterID, written.Logs+len(disk.Logs)
		if disk.CopyFault != "" {
			written.Warnings = append(written.Warnings, fmt.Sprintf("the copy of the metadata in %s cannot be used: %s", disk.Path, disk.CopyFault))
		}
	}
	if taken := archive.Copy; taken != nil {
		written.ClusterID, written.TakenAt, written.Topics = taken.ClusterID, &taken.TakenAt, len(zkstore.Saved(taken.Znodes).Topics())
	}
	data, err := archive.Encode()
	if err == nil {
		_, err = file.Write(data)
	}
	return written, err
}

// WriteBackup writes the cluster's metadata, which includes its users' hashed credentials. Through brokers it takes the
// newest copy that any has, and so works while ZooKeeper is gone.
func (c *Cluster) WriteBackup(ctx context.Context, file io.Writer) (Backup, error) {
	if direct, viaZooKeeper := c.route.(*zkroute.Route); viaZooKeeper {
		taken, err := direct.Backup(ctx)
		if err != nil {
			return Backup{}, err
		}
		return writeArchive(backup.Archive{Copy: taken}, file, nil)
	}
	layout, err := c.Layout(ctx, []string{})
	if err != nil {
		return Backup{}, err
	}
	copies, stale, faults := make([]*backup.Copy, len(layout.Brokers)), make([]string, len(layout.Brokers)), make([]error, len(layout.Brokers))
	var asking sync.WaitGroup
	for i, broker := range layout.Brokers {
		asking.Go(func() { copies[i], stale[i], faults[i] = c.fetchBackup(ctx, broker.ID) })
	}
	asking.Wait()
	var newest *backup.Copy
	current := false
	for i, taken := range copies {
		newest, current = backup.Newer(newest, taken), current || taken != nil && stale[i] == ""
	}
	switch {
	case newest == nil:
		return Backup{}, cmp.Or(errors.Join(faults...), errors.New("no broker runs a Klamm that keeps a copy of the metadata; use --zookeeper"))
	case current:
		return writeArchive(backup.Archive{Copy: newest}, file, nil)
	}
	return writeArchive(backup.Archive{Copy: newest}, file, []string{"no broker could bring its copy up to date first: " + stale[slices.Index(copies, newest)]})
}

// backupSilenceMax allows for a broker that first waits for ZooKeeper.
const backupSilenceMax = 15 * time.Second

func (c *Cluster) fetchBackup(ctx context.Context, broker int32) (_ *backup.Copy, stale string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, backupSilenceMax)
	defer cancel()
	if takes, err := c.takes(ctx, broker, wire.FetchBackup); !takes {
		return nil, "", err
	}
	var fetched backup.Fetched
	if err := c.askDocument(ctx, broker, wire.FetchBackup, struct{}{}, &fetched); err != nil {
		return nil, "", err
	}
	archive, err := backup.Decode(bytes.NewReader(fetched.File))
	return archive.Copy, fetched.Stale, err
}

// WriteManifest writes what Restore needs of a stopped broker's log directories: how each log ends, and the copy of the metadata.
func WriteManifest(ctx context.Context, logDirs []string, file io.Writer) (Backup, error) {
	var manifest backup.Archive
	for _, dir := range logDirs {
		read, err := backup.ReadDisk(ctx, vfs.OS, dir)
		if err != nil {
			return Backup{}, err
		}
		manifest.Copy, manifest.Disks = backup.Newer(manifest.Copy, read.Copy), append(manifest.Disks, read.Disks...)
	}
	return writeArchive(manifest, file, nil)
}
