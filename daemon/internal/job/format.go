package job

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"klamm/daemon/internal/meta"
)

// MoveState says how one move stands.
type MoveState byte

// A move is Waiting, then Started, and ends in one of the others.
const (
	Waiting    MoveState = 'w'
	Started    MoveState = 's'
	Done       MoveState = 'd'
	Cancelled  MoveState = 'c'
	Superseded MoveState = 'x' // something else has moved the partition
	Deleted    MoveState = 'g' // its topic is gone
	Failed     MoveState = 'f' // a broker has refused or given up a move between its disks
)

var everyMoveState = []MoveState{Waiting, Started, Done, Cancelled, Superseded, Deleted, Failed}

// Open reports whether the move has yet to end.
func (m MoveState) Open() bool { return m == Waiting || m == Started }

// MoveStates has a Mark for each move of a plan. Its text gives runs their length: 120d2sw.
type MoveStates []MoveState

// AllWaiting returns the move states of a plan that has not begun.
func AllWaiting(count int) MoveStates { return slices.Repeat(MoveStates{Waiting}, count) }

// MarshalText implements encoding.TextMarshaler.
func (m MoveStates) MarshalText() ([]byte, error) {
	var text []byte
	for len(m) > 0 {
		run := 1
		for run < len(m) && m[run] == m[0] {
			run++
		}
		if run > 1 {
			text = strconv.AppendInt(text, int64(run), 10)
		}
		text, m = append(text, byte(m[0])), m[run:]
	}
	return text, nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *MoveStates) UnmarshalText(text []byte) error {
	*m = nil
	for len(text) > 0 {
		rest := bytes.TrimLeft(text, "0123456789")
		run, err := 1, error(nil)
		if digits := text[:len(text)-len(rest)]; len(digits) > 0 {
			run, err = strconv.Atoi(string(digits))
		}
		if err != nil || run > MovesMax-len(*m) || len(rest) == 0 || !slices.Contains(everyMoveState, MoveState(rest[0])) {
			return fmt.Errorf("%.20q is not a run of marks", text)
		}
		*m, text = append(*m, slices.Repeat(MoveStates{MoveState(rest[0])}, run)...), rest[1:]
	}
	return nil
}

// topicJSON names a topic once, however many of its partitions move.
type topicJSON struct {
	Topic string     `json:"topic"`
	ID    string     `json:"topic_id,omitempty"`
	Moves []moveJSON `json:"moves"`
}

type moveJSON struct {
	Index    int32           `json:"partition"`
	From     []meta.BrokerID `json:"from"`
	To       []meta.BrokerID `json:"to"`
	Replaces []meta.BrokerID `json:"replaces,omitempty"`
	LogDirs  []LogDir        `json:"log_dirs,omitempty"`
}

// MarshalJSON implements json.Marshaler.
func (p Plan) MarshalJSON() ([]byte, error) {
	var topics []topicJSON
	for i, move := range p {
		if i == 0 || p[i-1].Partition.Topic != move.Partition.Topic {
			topics = append(topics, topicJSON{Topic: move.Partition.Topic})
		}
		topic := &topics[len(topics)-1]
		if topic.ID == "" && !move.TopicID.IsZero() {
			topic.ID = move.TopicID.String()
		}
		topic.Moves = append(topic.Moves, moveJSON{move.Partition.Index, move.From, move.To, move.Replaces, move.LogDirs})
	}
	return json.Marshal(topics)
}

// UnmarshalJSON implements json.Unmarshaler.
func (p *Plan) UnmarshalJSON(data []byte) error {
	var topics []topicJSON
	err := json.Unmarshal(data, &topics)
	if err != nil {
		return err
	}
	*p = nil
	for _, topic := range topics {
		var id meta.TopicID
		if topic.ID != "" {
			if id, err = meta.ParseTopicID(topic.ID); err != nil {
				return err
			}
		}
		for _, move := range topic.Moves {
			*p = append(*p, Move{meta.PartitionID{Topic: topic.Topic, Index: move.Index}, id, move.From, move.To, move.Replaces, move.LogDirs})
		}
	}
	return nil
}
