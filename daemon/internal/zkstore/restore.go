package zkstore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"klamm/daemon/internal/intent"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
	"klamm/daemon/internal/zkclient"
)

// restoringPath exists from a restore's first write to its last.
const restoringPath = "/klamm-restoring"

// Saved is a backup's znodes, by path.
type Saved map[string][]byte

// Topics decodes the topics. One that is unreadable is left out, and so is restored from its logs.
func (s Saved) Topics() map[string]Topic {
	topics := map[string]Topic{}
	for znode, data := range s {
		if name, isTopic := childOf(TopicsPath, znode); isTopic && meta.CheckTopicName(name) == nil {
			if topic, err := DecodeTopic(zkclient.Node{Data: data}); err == nil {
				topics[name] = topic
			}
		}
	}
	return topics
}

// Has reports whether the backup has a znode.
func (s Saved) Has(znode string) bool {
	_, has := s[znode]
	return has
}

// Brokers lists the Klamm brokers that have ever run, less those that were retired.
func (s Saved) Brokers() (ids []meta.BrokerID) {
	states, _ := DecodeBrokerStates(zkclient.Node{Exists: s.Has(BrokerStatesPath), Data: s[BrokerStatesPath]}) // none if unreadable
	for znode := range s {
		name, isRelease := childOf(releasesPath, znode)
		if id, err := strconv.ParseUint(name, 10, 31); isRelease && err == nil && states.States()[meta.BrokerID(id)] != meta.Retired {
			ids = append(ids, meta.BrokerID(id))
		}
	}
	slices.Sort(ids)
	return ids
}

// LastProducerID is the last that was handed to a broker.
func (s Saved) LastProducerID() meta.ProducerID {
	last, _ := decodeProducerIDBlockEnd(s[producerIDBlockPath]) // NoProducer if none was
	return last
}

// Counts says how many resources have ACLs, and how many users, client ids and addresses have credentials or quotas.
func (s Saved) Counts() (acls, entities int) {
	for znode, data := range s {
		switch {
		case len(data) == 0:
		case strings.HasPrefix(znode, literalACLsPath):
			acls++
		case strings.HasPrefix(znode, "/config/users/"), strings.HasPrefix(znode, "/config/clients/"), strings.HasPrefix(znode, "/config/ips/"):
			entities++
		}
	}
	return acls, entities
}

// Rest is what is restored as it was: all but the topics, the counters, and what only makes sense beside a job.
func (s Saved) Rest() (Saved, error) {
	rest := Saved{}
	for znode, data := range s {
		node := zkclient.Node{Exists: true, Data: data}
		var err error
		switch parent := path.Dir(znode); {
		case levelsBelow(znode) < 0 || znode != path.Clean(znode):
			return nil, fmt.Errorf("the backup has the znode %q, which no backup should", znode)
		case slices.Contains([]string{TopicsPath, topicConfigsPath, DeleteTopicsPath}, parent),
			slices.Contains([]string{clusterIDPath, ControllerEpochPath, producerIDBlockPath, brokerSequencePath}, znode):
			continue
		case parent == "/config/brokers":
			data = WithoutThrottles(data)
		case znode == BrokerStatesPath:
			data, err = withoutRetirements(node)
		case znode == balancerPath:
			var document balancerJSON
			err = decodeIntent(znode, node, &document)
			document.LastJob = 0 // Jobs are numbered afresh.
			data = encode(document)
		}
		if err != nil {
			return nil, err
		}
		rest[znode] = data
	}
	return rest, nil
}

// WithoutThrottles takes the data of an Entity's znode. If that is unreadable it stays as it is.
func WithoutThrottles(data []byte) []byte {
	overrides, err := DecodeConfig(data)
	if err != nil {
		return data
	}
	maps.DeleteFunc(overrides, func(name, _ string) bool { return rules.IsThrottle(name) })
	return EncodeConfig(overrides)
}

// withoutRetirements leaves a retiring broker cordoned, since its retirement would start moves.
func withoutRetirements(node zkclient.Node) ([]byte, error) {
	brokers, err := DecodeBrokerStates(node)
	for id, broker := range brokers {
		if broker.State == meta.Retiring {
			brokers[id] = intent.Broker{State: meta.Cordoned, Stamp: broker.Stamp}
		}
	}
	return EncodeBrokerStates(brokers), err
}

// Rebuilt is the whole of a cluster's ZooKeeper.
type Rebuilt struct {
	ClusterID       string
	ControllerEpoch meta.ControllerEpoch
	LastProducerID  meta.ProducerID
	BrokerSequence  int32
	Znodes          Saved // their parents may be left out
}

// CheckEmpty fails unless there is no cluster here, or only what an interrupted Restore has left.
func (s *Session) CheckEmpty(ctx context.Context) error {
	id, err := s.ClusterID(ctx)
	if err != nil {
		return err
	} else if id != "" {
		return fmt.Errorf("it holds cluster %s", id)
	}
	if marker, err := s.LookUp(ctx, restoringPath); err != nil || marker.Exists {
		return err
	}
	folders := append(slices.Sorted(maps.Keys(mirrored)), BrokersPath)
	listings, err := s.ChildrenOfMany(ctx, folders)
	for i, names := range listings {
		if len(names) > 0 {
			return fmt.Errorf("it has %s/%s", folders[i], names[0])
		}
	}
	return err
}

// Restore writes a cluster where CheckEmpty has found none. It calls more before its last write, which is the cluster's id:
// until then no broker that has logs will join.
func (s *Session) Restore(ctx context.Context, cluster Rebuilt, more func() error) error {
	if err := s.Ensure(ctx, restoringPath); err != nil {
		return err
	}
	version, err := s.Bump(ctx, restoringPath)
	if err != nil {
		return err
	}
	guard := zkclient.Check(restoringPath, version)
	err = s.clearForRestore(ctx, guard)
	if err == nil {
		err = s.CommitGuarded(ctx, guard, cluster.writes()...)
	}
	if err == nil {
		err = more()
	}
	if err == nil {
		err = s.Commit(ctx, zkclient.Create(clusterIDPath, encode(clusterIDJSON{Version: "1", ID: cluster.ClusterID})), zkclient.Delete(restoringPath, version))
	}
	if zkclient.FailedPath(err) == restoringPath {
		return errors.New("another restore has begun here, and this one has stopped")
	}
	return err
}

// clearForRestore removes what an earlier attempt wrote, which may have had other sources.
func (s *Session) clearForRestore(ctx context.Context, guard zkclient.Op) error {
	if err := s.CheckEmpty(ctx); err != nil { // once more, now that no other restore can finish
		return err
	}
	var removals [][]zkclient.Op
	for _, root := range []string{"/admin", "/brokers", "/cluster", configPath, literalACLsPath, extendedACLsPath, klammPath, ControllerEpochPath, producerIDBlockPath} {
		paths, err := s.ListTree(ctx, root)
		if err != nil {
			return err
		}
		for _, znode := range slices.Backward(paths) {
			removals = append(removals, []zkclient.Op{zkclient.Delete(znode, zkclient.AnyVersion)})
		}
	}
	return s.CommitGuarded(ctx, guard, removals...)
}

func (r Rebuilt) writes() (groups [][]zkclient.Op) {
	znodes := maps.Clone(r.Znodes)
	znodes[ControllerEpochPath] = []byte(strconv.Itoa(int(r.ControllerEpoch)))
	znodes[producerIDBlockPath] = encodeProducerIDBlock(0, r.LastProducerID-ProducerIDBlockSize+1, r.LastProducerID)
	for _, folder := range []string{"/cluster", BrokersPath, TopicsPath, brokerSequencePath, DeleteTopicsPath, ConfigChangesPath, topicConfigsPath} {
		znodes[folder] = nil
	}
	for _, znode := range slices.Collect(maps.Keys(znodes)) {
		for parent := path.Dir(znode); parent != "/" && !znodes.Has(parent); parent = path.Dir(parent) {
			znodes[parent] = nil
		}
	}
	for _, znode := range slices.Sorted(maps.Keys(znodes)) { // parents first
		groups = append(groups, []zkclient.Op{zkclient.Create(znode, znodes[znode])})
	}
	for version := range r.BrokerSequence { // The counter is the znode's version.
		groups = append(groups, []zkclient.Op{zkclient.Set(brokerSequencePath, nil, version)})
	}
	return groups
}
