package zkstore

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
	"klamm/daemon/internal/zkclient"
)

// Topic is a topic's znode.
type Topic struct {
	ID         meta.TopicID      // zero if it was written before Kafka 2.8 and no controller has added one
	Partitions []meta.Assignment // by index
	Version    int32             // of the znode; not encoded
}

// brokerList is a JSON list of broker ids. It refuses a null member, which would otherwise be read as broker 0.
type brokerList []meta.BrokerID

func (l *brokerList) UnmarshalJSON(data []byte) error {
	var members []*meta.BrokerID
	if err := json.Unmarshal(data, &members); err != nil || members == nil {
		return err
	}
	*l = make(brokerList, len(members))
	for i, id := range members {
		(*l)[i] = meta.NoBroker
		if id != nil {
			(*l)[i] = *id
		}
	}
	return nil
}

type topicJSON struct {
	Version    int                   `json:"version"`
	ID         string                `json:"topic_id,omitempty"`
	Partitions map[string]brokerList `json:"partitions"`
	Adding     map[string]brokerList `json:"adding_replicas"`
	Removing   map[string]brokerList `json:"removing_replicas"`
	Returning  string                `json:"klamm_returning,omitempty"`
}

// EncodeTopic writes the data of a TopicPath.
func EncodeTopic(topic Topic) []byte {
	document := topicJSON{
		Version: 3, Partitions: make(map[string]brokerList, len(topic.Partitions)),
		Adding: map[string]brokerList{}, Removing: map[string]brokerList{},
	}
	if !topic.ID.IsZero() {
		document.ID = topic.ID.String()
	}
	for index, assignment := range topic.Partitions {
		key := strconv.Itoa(index)
		document.Partitions[key] = assignment.Replicas
		if len(assignment.Adding) > 0 {
			document.Adding[key] = assignment.Adding
		}
		if len(assignment.Removing) > 0 {
			document.Removing[key] = assignment.Removing
		}
	}
	return encode(document)
}

// DecodeTopic reads a TopicPath of any version.
func DecodeTopic(node zkclient.Node) (Topic, error) {
	const what = "topic assignment"
	var document topicJSON
	if err := decode(what, node.Data, &document); err != nil {
		return Topic{}, err
	}
	if len(document.Partitions) == 0 && document.Returning != "" {
		return Topic{}, ErrReturning
	} else if len(document.Partitions) == 0 {
		return Topic{}, malformed(what, "it has no partitions")
	}
	topic := Topic{Partitions: make([]meta.Assignment, len(document.Partitions)), Version: node.Version}
	if document.ID != "" {
		var err error
		if topic.ID, err = meta.ParseTopicID(document.ID); err != nil {
			return Topic{}, malformed(what, "%v", err)
		}
	}
	for index := range topic.Partitions {
		key := strconv.Itoa(index)
		replicas, found := document.Partitions[key]
		if !found {
			return Topic{}, malformed(what, "partition %d is missing; partitions are numbered from 0 without gaps", index)
		}
		if err := rules.CheckReplicas(replicas); err != nil {
			return Topic{}, malformed(what, "partition %d: %s", index, rules.Brief(err))
		}
		assignment := meta.Assignment{Replicas: replicas, Adding: document.Adding[key], Removing: document.Removing[key]}
		if assignment.Moving() {
			if strangers := meta.Without(slices.Concat(assignment.Adding, assignment.Removing), replicas...); len(strangers) > 0 {
				return Topic{}, malformed(what, "partition %d is adding or removing %v, which are not among its replicas", index, strangers)
			}
			if len(assignment.Target()) == 0 {
				return Topic{}, malformed(what, "partition %d is removing all of its replicas", index)
			}
		}
		topic.Partitions[index] = assignment
	}
	return topic, nil
}

type stateJSON struct {
	Version         int                   `json:"version"`
	ControllerEpoch *meta.ControllerEpoch `json:"controller_epoch"`
	Leader          *meta.BrokerID        `json:"leader"`
	LeaderEpoch     *meta.LeaderEpoch     `json:"leader_epoch"`
	ISR             brokerList            `json:"isr"`
	Recovery        int8                  `json:"leader_recovery_state"`
}

// EncodeState writes the data of a StatePath. The partition epoch is the znode's version, so it is not encoded.
// It does without package json, because a failover waits for very many of these.
func EncodeState(state meta.Leadership) []byte {
	const usualBytes = 96
	text := make([]byte, 0, usualBytes)
	number := func(before string, value int32) { text = strconv.AppendInt(append(text, before...), int64(value), 10) }
	number(`{"version":1,"controller_epoch":`, int32(state.ControllerEpoch))
	number(`,"leader":`, int32(state.Leader))
	number(`,"leader_epoch":`, int32(state.LeaderEpoch))
	text = append(text, `,"isr":[`...)
	separator := ""
	for _, id := range state.ISR {
		number(separator, int32(id))
		separator = ","
	}
	if text = append(text, ']'); state.Recovering {
		number(`,"leader_recovery_state":`, 1)
	}
	return append(text, '}')
}

// DecodeState reads a StatePath.
func DecodeState(node zkclient.Node) (meta.Leadership, error) {
	const what = "partition state"
	var document stateJSON
	if err := decode(what, node.Data, &document); err != nil {
		return meta.Leadership{}, err
	}
	if document.Leader == nil || document.LeaderEpoch == nil || document.ControllerEpoch == nil || document.ISR == nil {
		return meta.Leadership{}, malformed(what, `it needs "leader", "leader_epoch", "controller_epoch" and "isr"`)
	}
	if document.Recovery != 0 && document.Recovery != 1 {
		return meta.Leadership{}, malformed(what, `"leader_recovery_state" is %d, not 0 or 1`, document.Recovery)
	}
	return meta.Leadership{
		Leader: *document.Leader, LeaderEpoch: *document.LeaderEpoch, ISR: document.ISR,
		PartitionEpoch: meta.PartitionEpoch(node.Version), ControllerEpoch: *document.ControllerEpoch,
		Recovering: document.Recovery == 1,
	}, nil
}

// StateDecoder is DecodeState for very many znodes, of which most hold the same few texts.
type StateDecoder map[string]meta.Leadership

// Decode parses a text only the first time.
func (d StateDecoder) Decode(node zkclient.Node) (meta.Leadership, error) {
	const textsMax = 4096
	state, known := d[string(node.Data)]
	if !known {
		var err error
		if state, err = DecodeState(node); err != nil || len(d) == textsMax {
			return state, err
		}
		d[string(node.Data)] = state
	}
	state.ISR, state.PartitionEpoch = slices.Clone(state.ISR), meta.PartitionEpoch(node.Version)
	return state, nil
}

// Topic reads one topic.
func (s *Session) Topic(ctx context.Context, name string) (Topic, error) {
	node, err := s.Get(ctx, TopicPath(name))
	if err != nil {
		return Topic{}, err
	}
	topic, err := DecodeTopic(node)
	return topic, heldAt(TopicPath(name), err)
}

// Topics reads many topics. One that is absent is in neither map.
func (s *Session) Topics(ctx context.Context, names []string) (topics map[string]Topic, unreadable map[string]error, err error) {
	return decodeMany(ctx, s, names, TopicPath, DecodeTopic)
}

// States reads the states of many partitions. One that has none yet is in neither map.
func (s *Session) States(ctx context.Context, partitions []meta.PartitionID) (
	states map[meta.PartitionID]meta.Leadership, unreadable map[meta.PartitionID]error, err error,
) {
	return decodeMany(ctx, s, partitions, StatePath, StateDecoder{}.Decode)
}

func decodeMany[K comparable, V any](ctx context.Context, s *Session, keys []K, path func(K) string,
	decode func(zkclient.Node) (V, error),
) (map[K]V, map[K]error, error) {
	paths := meta.Map(keys, path)
	nodes, err := s.GetMany(ctx, paths)
	if err != nil {
		return nil, nil, err
	}
	values, unreadable := make(map[K]V, len(keys)), map[K]error{}
	for i, node := range nodes {
		if !node.Exists {
			continue
		}
		if value, err := decode(node); err != nil {
			unreadable[keys[i]] = heldAt(paths[i], err)
		} else {
			values[keys[i]] = value
		}
	}
	return values, unreadable, nil
}
