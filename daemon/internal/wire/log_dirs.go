package wire

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
)

// LogDirsIn reads an answer to DescribeLogDirs, and sorts the directories by path.
func LogDirsIn(response *kmsg.DescribeLogDirsResponse) ([]meta.LogDir, error) {
	if len(response.Dirs) == 0 && response.ErrorCode == 0 { // every broker has one, and before 3.2 Kafka has no other way to refuse
		return nil, kerr.ClusterAuthorizationFailed
	}
	var dirs []meta.LogDir
	for _, told := range response.Dirs {
		dir := meta.LogDir{Path: told.Dir, Failed: told.ErrorCode != 0, TotalBytes: told.TotalBytes, UsableBytes: told.UsableBytes, SizeBytes: map[meta.PartitionID]int64{}}
		switch values, _ := TagLogDir.Get(&told.UnknownTags); {
		case len(values) >= 2:
			dir.Cordoned, dir.Volume = values[0] == 1, fmt.Sprint(values[1])
		case dir.TotalBytes > 0: // Kafka does not say which directories share a volume, but those report the same figures.
			dir.Volume = fmt.Sprint(dir.TotalBytes, dir.UsableBytes)
		default:
			dir.Volume = dir.Path
		}
		for _, topic := range told.Topics {
			for _, p := range topic.Partitions {
				if dir.HasFuture = dir.HasFuture || p.IsFuture; !p.IsFuture {
					dir.SizeBytes[meta.PartitionID{Topic: topic.Topic, Index: p.Partition}] = p.Size
				}
			}
		}
		dirs = append(dirs, dir)
	}
	slices.SortFunc(dirs, func(a, b meta.LogDir) int { return cmp.Compare(a.Path, b.Path) })
	return dirs, kerr.ErrorForCode(response.ErrorCode)
}
