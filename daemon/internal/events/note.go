package events

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"klamm/daemon/internal/meta"
)

const (
	noteFormat = 1
	// noteBytesMax keeps one note from holding up the other writes to ZooKeeper.
	noteBytesMax = 256 << 10
)

// Position is a note's place in the history. The zero value comes before every note.
type Position struct {
	// Series is when ZooKeeper began to number notes, in milliseconds since 1970. It begins again after losing them.
	Series   int64
	Sequence int64 // from 0
}

// ParsePosition reads the form that String writes.
func ParsePosition(text string) (Position, bool) {
	first, second, _ := strings.Cut(text, "-")
	series, seriesErr := strconv.ParseUint(first, 10, 63)
	sequence, sequenceErr := strconv.ParseUint(second, 10, 63)
	return Position{int64(series), int64(sequence)}, seriesErr == nil && sequenceErr == nil
}

// String sorts as positions do.
func (p Position) String() string { return fmt.Sprintf("%013d-%010d", p.Series, p.Sequence) }

// IsZero reports whether the position is that of no note.
func (p Position) IsZero() bool { return p == Position{} }

// Compare orders positions from the oldest.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Series, other.Series), cmp.Compare(p.Sequence, other.Sequence))
}

// Follows reports whether no note can lie between the earlier position and this one.
func (p Position) Follows(earlier Position) bool {
	return p == Position{earlier.Series, earlier.Sequence + 1} || earlier.IsZero() && p.Sequence == 0
}

// Note is one znode's worth of events.
type Note struct {
	Position Position
	Time     time.Time // when ZooKeeper stored it
	Data     []byte
}

type noteJSON struct {
	Version int     `json:"version"`
	Events  []Event `json:"events"`
}

// Events reads the note. One that cannot be read is a gap.
func (n Note) Events() []Event {
	var document noteJSON
	if err := json.Unmarshal(n.Data, &document); err != nil || document.Version != noteFormat {
		return []Event{{ID: "unreadable-" + n.Position.String(), Time: n.Time, Kind: Gap, Summary: "some events are damaged, or in a later release's format"}}
	}
	for i := range document.Events {
		if document.Events[i].Time.IsZero() {
			document.Events[i].Time = n.Time
		}
	}
	return document.Events
}

// Encode packs events, in order, into as few notes as will hold them.
func Encode(events []Event) (notes [][]byte) {
	var parts [][]byte
	for _, event := range events {
		event.ID, event.Summary, event.Group = newID(), Clip(event.Summary), Clip(event.Group)
		event.Before, event.After = clipValues(event.Before), clipValues(event.After)
		number := 0
		parts = append(parts, event.encodeInParts(&number)...)
	}
	for len(parts) > 0 {
		count, sizeBytes := 1, len(parts[0])
		for ; count < len(parts) && sizeBytes+len(parts[count]) <= noteBytesMax; count++ {
			sizeBytes += len(parts[count])
		}
		notes = append(notes, fmt.Appendf(nil, `{"version":%d,"events":[%s]}`, noteFormat, bytes.Join(parts[:count], []byte(","))))
		parts = parts[count:]
	}
	return notes
}

func clipValues(values map[string]string) map[string]string {
	clipped := make(map[string]string, len(values))
	for key, value := range values {
		clipped[Clip(key)] = Clip(value)
	}
	return clipped
}

func (e Event) encodeInParts(next *int) [][]byte {
	e.Part = *next
	data, _ := json.Marshal(e) // Only a time after the year 9999 could fail it.
	if len(data) > noteBytesMax {
		if first, second, divisible := e.halves(); divisible {
			return append(first.encodeInParts(next), second.encodeInParts(next)...)
		}
	}
	*next++
	return [][]byte{data}
}

// halves divides whichever of the event's lists has more than one entry.
func (e Event) halves() (first, second Event, divisible bool) {
	first, second = e, e
	switch {
	case len(e.Before) > 1 || len(e.After) > 1:
		first.Before, second.Before = halveMap(e.Before)
		first.After, second.After = halveMap(e.After)
		second.Changes = nil
	case len(e.Changes) > 1:
		first.Changes, second.Changes = halveList(e.Changes)
	case len(e.Changes) == 1:
		one, other := e.Changes[0], e.Changes[0]
		if one.Partitions, other.Partitions = halveMap(one.Partitions); len(other.Partitions) == 0 {
			for topic, indexes := range e.Changes[0].Partitions {
				if len(indexes) < 2 {
					return e, e, false
				}
				one.Partitions[topic], other.Partitions[topic] = halveList(indexes)
			}
		}
		first.Changes, second.Changes = []Change{one}, []Change{other}
	default:
		return e, e, false
	}
	return first, second, true
}

func halveList[T any](list []T) (first, second []T) {
	return list[:(len(list)+1)/2], list[(len(list)+1)/2:]
}

func halveMap[V any](whole map[string]V) (first, second map[string]V) {
	first, second = maps.Clone(whole), make(map[string]V, len(whole)/2)
	_, moved := halveList(slices.Sorted(maps.Keys(whole)))
	for _, key := range moved {
		second[key] = whole[key]
		delete(first, key)
	}
	return first, second
}

// Join puts the parts of each event together again, at the place of the first, and drops any that came twice.
func Join(parts []Event) []Event {
	return meta.Map(meta.GroupBy(parts, func(e Event) string { return e.ID }), func(parts []Event) Event {
		whole, seen := parts[0], map[int]bool{parts[0].Part: true}
		for _, part := range parts[1:] {
			if !seen[part.Part] {
				seen[part.Part] = true
				whole.Before, whole.After = union(whole.Before, part.Before), union(whole.After, part.After)
				whole.Changes, whole.Omitted = append(whole.Changes, part.Changes...), whole.Omitted+part.Omitted
			}
		}
		return whole
	})
}

func union(into, more map[string]string) map[string]string {
	if into == nil {
		return more
	}
	maps.Copy(into, more)
	return into
}
