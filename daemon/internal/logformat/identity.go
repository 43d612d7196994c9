package logformat

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
	"klamm/daemon/textfile"
)

// Identity says whose data a disk holds. Where that is unknown it has NoBroker and "".
type Identity struct {
	Broker  meta.BrokerID
	Cluster string
}

// Check refuses a claim that contradicts i, the identity of the log directory dir. Unknown parts contradict nothing.
func (i Identity) Check(dir string, claimed Identity) error {
	path := filepath.Join(dir, IdentityName)
	if i.Broker != meta.NoBroker && claimed.Broker != meta.NoBroker && i.Broker != claimed.Broker {
		return fmt.Errorf("%s has broker.id=%d, but this broker is %d. Either broker.id was changed or log.dirs names another broker's data; "+
			"correct the setting, or delete that file if it was written by a start under the wrong id", path, i.Broker, claimed.Broker)
	}
	if i.Cluster != "" && claimed.Cluster != "" && i.Cluster != claimed.Cluster {
		return fmt.Errorf("%s has cluster.id=%s, but this cluster is %s. Most likely zookeeper.connect names the wrong ensemble or chroot, "+
			"or ZooKeeper has lost its data; correct the setting, or run klamm restore", path, i.Cluster, claimed.Cluster)
	}
	return nil
}

// Completed takes from other what is unknown in i.
func (i Identity) Completed(other Identity) Identity {
	if i.Broker == meta.NoBroker {
		i.Broker = other.Broker
	}
	if i.Cluster == "" {
		i.Cluster = other.Cluster
	}
	return i
}

// ErrKRaft means that a log directory belongs to a KRaft cluster.
var ErrKRaft = errors.New("belongs to a KRaft cluster, or one migrating to KRaft")

// ReadProperties returns no properties for a file that is absent.
func ReadProperties(fsys vfs.FS, path string) (map[string]string, error) {
	data, err := vfs.ReadFile(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		return map[string]string{}, nil
	}
	if err != nil {
		return nil, err
	}
	return textfile.Properties(data)
}

// ReadIdentity reads a log directory's meta.properties.
func ReadIdentity(fsys vfs.FS, dir string) (Identity, error) {
	unknown, path := Identity{Broker: meta.NoBroker}, filepath.Join(dir, IdentityName)
	properties, err := ReadProperties(fsys, path)
	if err != nil {
		return unknown, fmt.Errorf("read %s: %w", path, err)
	}
	if properties["version"] == "1" || hasKRaftLog(fsys, dir) {
		return unknown, fmt.Errorf("log directory %s %w, and Klamm runs only on ZooKeeper; "+
			"point log.dirs at an empty directory or at one from Kafka in ZooKeeper mode", dir, ErrKRaft)
	}
	if len(properties) == 0 {
		return unknown, nil
	}
	broker, err := strconv.ParseInt(properties["broker.id"], 10, 32)
	if err != nil || properties["version"] != "0" {
		return unknown, fmt.Errorf("%s is damaged: it needs the lines version=0 and broker.id=NUMBER; "+
			"restore it, or delete it if the directory is certain to be this broker's", path)
	}
	return Identity{Broker: meta.BrokerID(broker), Cluster: properties["cluster.id"]}, nil
}

// kraftTopicID is the id that every KRaft cluster gives its metadata log.
var kraftTopicID = meta.TopicID{15: 1}

// hasKRaftLog looks inside the metadata log's folder. Its name proves nothing, since an ordinary topic may have been given the same.
func hasKRaftLog(fsys vfs.FS, dir string) bool {
	folder := filepath.Join(dir, meta.PartitionID{Topic: meta.KRaftMetadataTopic}.String())
	entries, _ := fsys.ReadDir(folder) // What cannot be read here is reported when the folder is loaded as a log.
	return TopicIDIn(fsys, folder) == kraftTopicID || slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return entry.Name() == "quorum-state" || strings.HasSuffix(entry.Name(), ".checkpoint") // the latter is a snapshot of the metadata
	})
}

// EncodeTopicID makes partition.metadata.
func EncodeTopicID(id meta.TopicID) []byte { return fmt.Appendf(nil, "version: 0\ntopic_id: %s", id) }

// DecodeTopicID reads partition.metadata. The id is zero if a crash came before the file's first sync.
func DecodeTopicID(data []byte) (meta.TopicID, error) {
	if AllZero(data) {
		return meta.TopicID{}, nil
	}
	words := strings.Fields(string(data))
	if len(words) != 4 || words[0] != "version:" || words[1] != "0" || words[2] != "topic_id:" {
		return meta.TopicID{}, fmt.Errorf("expected the lines %q and %q", "version: 0", "topic_id: ID")
	}
	return meta.ParseTopicID(words[3])
}

// TopicIDIn is zero if the folder's partition.metadata is absent or unreadable. Such a log is neither restored nor taken for garbage.
func TopicIDIn(fsys vfs.FS, path string) meta.TopicID {
	if data, err := vfs.ReadFile(fsys, filepath.Join(path, TopicIDName)); err == nil {
		if id, err := DecodeTopicID(data); err == nil {
			return id
		}
	}
	return meta.TopicID{}
}
