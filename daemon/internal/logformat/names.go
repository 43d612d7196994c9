// Package logformat reads and writes the files of a log directory in Kafka's formats: names, record batches in
// segments, indexes, producer snapshots, checkpoints and meta.properties.
//
// The broker's storage and the offline tools both build on it, so they cannot disagree about what a file means. It
// decides nothing: damage is reported, and the caller chooses what to do about it. It changes no file and takes no
// lock.
package logformat

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"klamm/daemon/internal/meta"
)

// The files in a partition's folder.
const (
	LogSuffix          = ".log"
	OffsetIndexSuffix  = ".index"
	TimeIndexSuffix    = ".timeindex"
	AbortedIndexSuffix = ".txnindex"
	SnapshotSuffix     = ".snapshot"
	EpochsName         = "leader-epoch-checkpoint"
	TopicIDName        = "partition.metadata"
	// ArrivingName marks the copy of a move between directories until it has taken a write of its own. No rename spans two
	// disks, so for a moment a partition's folder is on both. After a crash then, the one without this file is the log.
	ArrivingName = "klamm-arriving.properties"

	// KeptName, in a folder that awaits deletion, says until when the log of a deleted topic is kept.
	KeptName = "klamm-kept.json"

	offsetDigits = 20
)

// Compaction, Kafka's or Klamm's, writes a segment as .cleaned, renames it to .swap once it is complete, renames
// the segments that it replaces to .deleted, and then drops the .swap.
const (
	CleanedSuffix = ".cleaned"
	SwapSuffix    = ".swap"
	DeletedSuffix = ".deleted"
	// UnfinishedSuffix marks a file or folder that is being filled or deleted. The next start removes it.
	UnfinishedSuffix = ".tmp"
)

// The files and folders in a log directory.
const (
	IdentityName       = "meta.properties"
	LockName           = ".lock"
	CleanStopName      = ".kafka_cleanshutdown"
	RecoveryPointsName = "recovery-point-offset-checkpoint"
	HighWatermarksName = "replication-offset-checkpoint"
	StartsName         = "log-start-offset-checkpoint"
	CleanedUpToName    = "cleaner-offset-checkpoint"
	HistoryName        = "klamm-history.json"
	IncarnationName    = "klamm-incarnation.properties"
	MetadataCopyName   = "klamm-metadata.json.gz"

	DeleteSuffix = "-delete"
	FutureSuffix = "-future"
	StraySuffix  = "-stray"

	// AsideFolderName holds the logs that were set aside. Kafka starts only if every folder is named like
	// a partition, so this one is, though no topic can have that name. Kafka never looks into its subfolders.
	AsideFolderName = "klamm+aside-0"
)

// FileName is the name of a segment, index or snapshot.
func FileName(offset meta.Offset, suffix string) string {
	return fmt.Sprintf("%0*d%s", offsetDigits, offset, suffix)
}

// ParseFileName reads the form that FileName writes.
func ParseFileName(name string) (offset meta.Offset, suffix string, ok bool) {
	if len(name) <= offsetDigits {
		return 0, "", false
	}
	number, err := strconv.ParseUint(name[:offsetDigits], 10, 63)
	return meta.Offset(number), name[offsetDigits:], err == nil
}

// Stamp names something set aside after the present moment.
func Stamp() string { return time.Now().UTC().Format("20060102T150405.000000000Z") }

// AsideName neither starts with an offset nor ends in a suffix that Kafka knows, so Kafka leaves it alone.
func AsideName(name string) string { return "aside." + name + "." + Stamp() }

// IsMarked reports whether the name has Kafka's form topic-N.UNIQUE-suffix.
func IsMarked(name, suffix string) bool {
	dot := strings.LastIndexByte(name, '.')
	_, ok := meta.ParsePartitionID(name[:max(dot, 0)])
	return ok && strings.HasSuffix(name, suffix)
}

// MarkedName has Kafka's form topic-N.UNIQUE-suffix.
func MarkedName(id meta.PartitionID, suffix string) string {
	var unique [16]byte
	rand.Read(unique[:])
	return fmt.Sprintf("%s.%x%s", id, unique, suffix)
}

// NewAsidePath names a folder in the log directory that neither Klamm nor Kafka would load or delete.
func NewAsidePath(dir string) string { return filepath.Join(dir, AsideFolderName, Stamp()) }

// KindOf says what a file or folder is that holds no live log: awaiting-deletion, future, stray,
// set-aside, unfinished or foreign. It is "" for what every log directory may have.
func KindOf(name string) string {
	_, suffix, numbered := ParseFileName(name)
	switch {
	case name == HistoryName || name == MetadataCopyName || name == "lost+found",
		strings.HasPrefix(name, "klamm-") && strings.HasSuffix(name, ".properties"):
		return ""
	case IsMarked(name, DeleteSuffix) || numbered && strings.HasSuffix(suffix, DeletedSuffix):
		return "awaiting-deletion"
	case IsMarked(name, FutureSuffix):
		return "future"
	case IsMarked(name, StraySuffix):
		return "stray"
	case name == AsideFolderName || strings.HasPrefix(name, "aside."):
		return "set-aside"
	case strings.HasSuffix(name, UnfinishedSuffix) || IsLeftover(suffix):
		return "unfinished"
	}
	return "foreign"
}

// IsLeftover reports whether a file with this suffix belongs to a compaction, deletion or rewrite that has not finished.
func IsLeftover(suffix string) bool {
	return slices.Contains([]string{CleanedSuffix, SwapSuffix, DeletedSuffix, UnfinishedSuffix}, filepath.Ext(suffix))
}
