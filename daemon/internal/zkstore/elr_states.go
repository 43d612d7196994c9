package zkstore

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
)

// What keeps a broker that lost records from being trusted, and lets a dead one be noticed early.
const (
	klammPath        = "/klamm"
	sessionsPath     = klammPath + "/sessions"
	incarnationsPath = klammPath + "/incarnations"
	elrStatesPath    = klammPath + "/successions"

	safetyFormat = 1
)

// Presence is what a Klamm broker's session says of it beyond its registration.
type Presence struct {
	Incarnation string `json:"incarnation"`
	// SparedUntil, in milliseconds since 1970, is when a refused connection may next be taken for its death.
	SparedUntil meta.Timestamp `json:"spared_until"`
}

type (
	presenceJSON struct {
		versionJSON
		Presence
	}
	incarnationJSON struct {
		versionJSON
		Incarnation string `json:"incarnation"`
	}
	elrStateJSON struct {
		versionJSON
		Topic          string                   `json:"topic,omitempty"`
		PartitionEpoch meta.PartitionEpoch      `json:"partition_epoch"`
		LastKnownELR   []meta.BrokerID          `json:"heirs,omitempty"`
		Doubted        []meta.BrokerID          `json:"doubted,omitempty"`
		ELR            map[meta.BrokerID]string `json:"elr,omitempty"`
		KeepTruncated  bool                     `json:"keep_truncated,omitempty"`
	}
)

func decodeSafety(what string, data []byte, document any) error {
	return decodeVersioned(what, data, safetyFormat, document)
}

func presencePath(session int64) string { return fmt.Sprintf("%s/%x", sessionsPath, uint64(session)) }

// PublishPresence says that this session is a Klamm broker's. It precedes Register, so that whoever sees the one sees the other.
func (s *Session) PublishPresence(ctx context.Context, presence Presence) error {
	if err := s.Ensure(ctx, klammPath, sessionsPath); err != nil {
		return err
	}
	return zkclient.Ignore(s.Commit(ctx, zkclient.CreateEphemeral(presencePath(s.ID()), encode(presenceJSON{versionJSON{safetyFormat}, presence}))), zkclient.ErrExists)
}

// PresenceOf reads the Presence of the session that holds an ephemeral znode; a Kafka broker's is the zero value.
// It returns ErrNoNode if that znode has gone, since its Presence would then be missing too.
func (s *Session) PresenceOf(ctx context.Context, path string, held zkclient.Node) (Presence, error) {
	node, err := s.LookUp(ctx, presencePath(held.Owner))
	if err != nil {
		return Presence{}, err
	}
	if node.Exists {
		var document presenceJSON
		err := decodeSafety("session presence", node.Data, &document)
		return document.Presence, err
	}
	if node, err = s.Get(ctx, path); err == nil && node.Created != held.Created {
		err = &zkclient.PathError{Path: path, Err: zkclient.ErrNoNode}
	}
	return Presence{}, err
}

// IncarnationPath holds the incarnation of a broker that the controller last acted on.
func IncarnationPath(id meta.BrokerID) string { return fmt.Sprint(incarnationsPath, "/", id) }

// EncodeIncarnation writes the data of an IncarnationPath.
func EncodeIncarnation(incarnation string) []byte {
	return encode(incarnationJSON{versionJSON{safetyFormat}, incarnation})
}

// Incarnations reads every IncarnationPath. An unreadable one matches no incarnation, which errs towards doubt.
func (s *Session) Incarnations(ctx context.Context) (map[meta.BrokerID]string, error) {
	if err := s.Ensure(ctx, klammPath, incarnationsPath, elrStatesPath); err != nil {
		return nil, err
	}
	names, nodes, err := s.ReadFolder(ctx, incarnationsPath)
	incarnations := map[meta.BrokerID]string{}
	for i, node := range nodes {
		var document incarnationJSON
		if err := decodeSafety("incarnation", node.Data, &document); err != nil {
			s.Log().Warn("treating a broker as if it had crashed", "broker", names[i], "error", err)
			document.Incarnation = "unreadable"
		}
		if id, err := strconv.ParseInt(names[i], 10, 32); err == nil {
			incarnations[meta.BrokerID(id)] = document.Incarnation
		}
	}
	return incarnations, err
}

// ELRStatesPath is the parent of a topic's ELRStatePaths.
func ELRStatesPath(topic meta.TopicID) string { return elrStatesPath + "/" + topic.String() }

// ELRStatePath holds a partition's meta.ELRState, unless that is zero.
func ELRStatePath(topic meta.TopicID, index int32) string {
	return ELRStatesPath(topic) + "/" + strconv.Itoa(int(index))
}

// EncodeELRState writes the data of a ELRStatePath. It holds only for that version
// of the state znode, so whatever a Kafka controller has written since outdates it.
func EncodeELRState(topic string, elrState meta.ELRState, epoch meta.PartitionEpoch) []byte {
	return encode(elrStateJSON{versionJSON{safetyFormat}, topic, epoch, elrState.LastKnownELR, elrState.Doubted, elrState.ELR, elrState.KeepTruncated})
}

// DecodeELRState reads a ELRStatePath, which says nothing unless it was written with the given state.
func DecodeELRState(data []byte, epoch meta.PartitionEpoch) (meta.ELRState, error) {
	var document elrStateJSON
	if err := decodeSafety("ELR state", data, &document); err != nil || document.PartitionEpoch != epoch {
		return meta.ELRState{}, err
	}
	return meta.ELRState{LastKnownELR: document.LastKnownELR, Doubted: document.Doubted, ELR: document.ELR, KeepTruncated: document.KeepTruncated}, nil
}

// StoredELRStates is the data of every ELRStatePath, by topic and partition. It has a topic if that has an ELRStatesPath.
type StoredELRStates map[meta.TopicID]map[int32][]byte

// IDsByName lists, by topic name, the ids under which ELR states are stored.
func (stored StoredELRStates) IDsByName() map[string][]meta.TopicID {
	ids := map[string][]meta.TopicID{}
	for _, id := range slices.SortedFunc(maps.Keys(stored), func(a, b meta.TopicID) int { return strings.Compare(a.String(), b.String()) }) {
		for _, data := range stored[id] {
			var document elrStateJSON
			if decodeSafety("ELR state", data, &document) == nil && !slices.Contains(ids[document.Topic], id) {
				ids[document.Topic] = append(ids[document.Topic], id)
			}
		}
	}
	return ids
}

// ELRStates reads them all. It leaves out the znodes that Klamm would not have named so.
func (s *Session) ELRStates(ctx context.Context) (StoredELRStates, error) {
	topics, err := s.Children(ctx, elrStatesPath)
	if err != nil {
		return nil, zkclient.Ignore(err, zkclient.ErrNoNode)
	}
	stored := StoredELRStates{}
	for _, topic := range topics {
		id, err := meta.ParseTopicID(topic)
		if err != nil || id.String() != topic {
			continue
		}
		names, nodes, err := s.ReadFolder(ctx, ELRStatesPath(id))
		if err != nil {
			return nil, err
		}
		stored[id] = map[int32][]byte{}
		for i, name := range names {
			if index, err := strconv.ParseInt(name, 10, 32); err == nil && strconv.FormatInt(index, 10) == name {
				stored[id][int32(index)] = nodes[i].Data
			}
		}
	}
	return stored, nil
}
