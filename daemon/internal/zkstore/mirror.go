package zkstore

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
)

// mirrored is what a backup holds: each root, and how many levels below it. Partitions' states are left out. They change
// all the time, and the logs say more than they do.
var mirrored = map[string]int{
	clusterIDPath: 0, ControllerEpochPath: 0, producerIDBlockPath: 0, brokerSequencePath: 0, BrokerStatesPath: 0, balancerPath: 0,
	TopicsPath: 1, topicConfigsPath: 1, "/config/brokers": 1, "/config/clients": 1, "/config/ips": 1, "/config/users": 3,
	literalACLsPath: 2, extendedACLsPath: 3,
	ownersPath: 1, releasesPath: 1, DeletedTopicsPath: 1, KeptTopicsPath: 1, DeleteTopicsPath: 1,
}

// levelsBelow is how many levels under a path are mirrored. It is negative if the path itself is not.
func levelsBelow(znode string) int {
	for depth := 0; znode != "/" && znode != "."; znode, depth = path.Dir(znode), depth+1 {
		if levels, isRoot := mirrored[znode]; isRoot {
			return levels - depth
		}
	}
	return -1
}

// Mirror follows the znodes that a backup holds. After the first time it reads only those that have changed.
type Mirror struct {
	session  *Session
	watcher  *zkclient.Watcher
	unread   []string
	children map[string][]string

	Znodes         map[string][]byte
	Zxid           int64 // of the last change
	BrokerSequence int32
}

// NewMirror returns one that is empty, and must be closed.
func (s *Session) NewMirror() *Mirror {
	return &Mirror{session: s, watcher: s.NewWatcher(), unread: slices.Sorted(maps.Keys(mirrored)), children: map[string][]string{}, Znodes: map[string][]byte{}}
}

// Close stops watching.
func (m *Mirror) Close() { m.watcher.Close() }

// Changed receives when there may be something for CatchUp to read.
func (m *Mirror) Changed() <-chan struct{} { return m.watcher.Changed() }

// CatchUp reports whether anything has changed, and whether a znode has gone. After an error it can be called again.
func (m *Mirror) CatchUp(ctx context.Context) (changed, removed bool, _ error) {
	if err := m.session.Sync(ctx); err != nil {
		return false, false, err
	}
	zxid := m.Zxid
	// Folders come first, so that a znode that has gone is not read, which would leave a watch for its return.
	for m.unread = append(m.unread, m.watcher.Take()...); len(m.unread) > 0; {
		var added []string
		for _, folder := range m.unread {
			if levelsBelow(folder) > 0 {
				news, gone, err := m.list(ctx, folder)
				if added, removed = append(added, news...), removed || gone; err != nil {
					m.unread = append(m.unread, added...)
					return true, removed, err
				}
			}
		}
		if err := m.read(ctx, slices.DeleteFunc(slices.Clone(m.unread), m.isUnlisted)); err != nil {
			m.unread = append(m.unread, added...)
			return true, removed, err
		}
		m.unread = added
	}
	return removed || m.Zxid != zxid, removed, nil
}

func (m *Mirror) isUnlisted(znode string) bool {
	_, isRoot := mirrored[znode]
	_, listed := slices.BinarySearch(m.children[path.Dir(znode)], path.Base(znode))
	return !isRoot && !listed
}

func (m *Mirror) list(ctx context.Context, folder string) (added []string, removed bool, _ error) {
	if m.isUnlisted(folder) {
		return nil, false, nil
	}
	names, err := m.watcher.Children(ctx, folder)
	if zkclient.Ignore(err, zkclient.ErrNoNode) != nil {
		return nil, false, err
	}
	before := m.children[folder]
	for _, name := range before {
		if _, stays := slices.BinarySearch(names, name); !stays {
			m.forget(folder + "/" + name)
			removed = true
		}
	}
	for _, name := range names {
		if _, known := slices.BinarySearch(before, name); !known {
			added = append(added, folder+"/"+name)
		}
	}
	m.children[folder] = names
	if _, isRoot := mirrored[folder]; !isRoot && !removed {
		return added, false, nil
	}
	stat, err := m.session.Stat(ctx, folder) // Only the folder tells when a child went.
	m.Zxid = max(m.Zxid, stat.Pzxid)
	return added, removed, zkclient.Ignore(err, zkclient.ErrNoNode)
}

func (m *Mirror) forget(znode string) {
	for _, name := range m.children[znode] {
		m.forget(znode + "/" + name)
	}
	delete(m.children, znode)
	delete(m.Znodes, znode)
}

func (m *Mirror) read(ctx context.Context, paths []string) error {
	nodes, err := m.watcher.GetMany(ctx, paths)
	for i, node := range nodes {
		if m.Znodes[paths[i]], m.Zxid = node.Data, max(m.Zxid, node.Modified); !node.Exists {
			delete(m.Znodes, paths[i])
		} else if paths[i] == brokerSequencePath {
			m.BrokerSequence = node.Version
		}
	}
	return err
}

// Identity is the cluster's id and its controller epoch. The id is empty if the znodes that every cluster has are not all
// there, as while someone deletes the whole tree.
func (m *Mirror) Identity() (clusterID string, epoch meta.ControllerEpoch) {
	var document clusterIDJSON
	_, hasTopics := m.Znodes[TopicsPath]
	_, hasSettings := m.Znodes[topicConfigsPath]
	if decode("cluster id", m.Znodes[clusterIDPath], &document) != nil || !hasTopics || !hasSettings {
		return "", 0
	}
	epoch, _ = decodeControllerEpoch(m.Znodes[ControllerEpochPath]) // 0 before the first election
	return document.ID, epoch
}

// childOf returns the name of a znode that lies directly in a folder.
func childOf(folder, znode string) (string, bool) {
	name, under := strings.CutPrefix(znode, folder+"/")
	return name, under && !strings.Contains(name, "/")
}
