package events

import (
	"bytes"
	"iter"
	"slices"
	"time"

	"klamm/daemon/internal/meta"
)

const (
	// pageBytesMax bounds the notes that go into one answer.
	pageBytesMax = 4 << 20
	// clockSkewMax is how far a broker's clock may be ahead of ZooKeeper's before a search by time misses its events.
	clockSkewMax = time.Minute
)

// Filter picks events, and narrows each to the partitions that it is about. The zero value picks all.
type Filter struct {
	Since     time.Time       `json:"since,omitzero"`
	Until     time.Time       `json:"until,omitzero"`
	Topic     string          `json:"topic,omitempty"`
	Partition *int32          `json:"partition,omitempty"` // of Topic
	Brokers   []meta.BrokerID `json:"brokers,omitempty"`
	Kinds     []Kind          `json:"kinds,omitempty"`
}

// apply lets every gap in its time through, since what is missing might have matched.
func (f Filter) apply(e *Event) bool {
	if e.Time.Before(f.Since) || !f.Until.IsZero() && e.Time.After(f.Until) {
		return false
	}
	if e.Kind == Gap {
		return true
	}
	narrow := func(keep func(Change) bool) bool {
		e.Changes = slices.DeleteFunc(e.Changes, func(c Change) bool { return !keep(c) })
		return len(e.Changes) > 0
	}
	return (f.Topic == "" || e.Topic == f.Topic || narrow(f.narrowToTopic)) &&
		(len(f.Brokers) == 0 || len(meta.Without(f.Brokers, e.Brokers...)) < len(f.Brokers) ||
			narrow(func(c Change) bool { return slices.ContainsFunc(f.Brokers, c.affects) })) &&
		(len(f.Kinds) == 0 || slices.Contains(f.Kinds, e.Kind) || narrow(func(c Change) bool { return slices.ContainsFunc(f.Kinds, c.alters) }))
}

func (f Filter) narrowToTopic(c Change) bool {
	indexes := c.Partitions[f.Topic]
	if f.Partition != nil {
		indexes = slices.DeleteFunc(indexes, func(index int32) bool { return index != *f.Partition })
	}
	clear(c.Partitions)
	c.Partitions[f.Topic] = indexes
	return len(indexes) > 0
}

// mayMatch spares the decoding of most notes in a search for one topic. A topic's name needs no escaping in JSON.
func (f Filter) mayMatch(note Note) bool {
	return bytes.Contains(note.Data, []byte(f.Topic)) || bytes.Contains(note.Data, []byte(`"kind":"gap"`)) ||
		!bytes.HasPrefix(note.Data, []byte(`{"version":1,`)) || !bytes.HasSuffix(note.Data, []byte("]}"))
}

// Query is the document of a DescribeEvents request. A search runs from the newest note to the oldest.
type Query struct {
	Filter
	After  Position `json:"after,omitzero"`
	Before Position `json:"before,omitzero"` // zero for the present
	Limit  int      `json:"limit,omitempty"` // it stops at the end of the note in which it has this many events
	// PartitionsMax, unless zero, is how many partitions to list in each part of an event.
	PartitionsMax int `json:"partitions_max,omitempty"`
}

// Page answers a Query.
type Page struct {
	Events []Event  `json:"events"`        // oldest first, with their parts not joined
	End    Position `json:"end"`           // of the newest note that there is; ask After it for what follows
	Rest   Position `json:"rest,omitzero"` // unless zero, the page is full; ask Before it for the rest
	// Missing counts the notes that this broker lacks in the range, which another may have.
	Missing int64 `json:"missing,omitempty"`
}

// Search answers a query from notes that come newest first. It shows what visible accepts, which may take parts out.
func Search(notes iter.Seq2[Note, error], query Query, visible func(*Event) bool) (page Page, _ error) {
	defer func() { slices.Reverse(page.Events) }()
	var later Note
	sizeBytes := 0
	for note, err := range notes {
		if err != nil {
			return page, err
		}
		if later.Position.IsZero() {
			page.End = note.Position
		}
		if !query.Before.IsZero() && note.Position.Compare(query.Before) >= 0 {
			later = note
			continue
		}
		if sizeBytes >= pageBytesMax {
			page.Rest = later.Position
			return page, nil
		}
		if count := len(page.Events); query.Limit > 0 && count >= query.Limit && page.Events[count-1].Part == 0 {
			return page, nil
		}
		page.noteGap(query, note, later)
		if note.Position.Compare(query.After) <= 0 || note.Time.Add(clockSkewMax).Before(query.Since) {
			return page, nil
		}
		if later = note; !query.mayMatch(note) {
			continue
		}
		found := len(page.Events)
		for _, event := range slices.Backward(note.Events()) {
			if (event.Kind == Gap || visible(&event)) && query.apply(&event) {
				if query.PartitionsMax > 0 {
					event.keepPartitions(query.PartitionsMax)
				}
				page.Events = append(page.Events, event)
			}
		}
		if len(page.Events) > found {
			sizeBytes += len(note.Data)
		}
	}
	page.noteGap(query, Note{}, later)
	return page, nil
}

// noteGap adds a gap if notes that the query asks for are missing between two that are there. The earlier may be none.
func (p *Page) noteGap(query Query, earlier, later Note) {
	from, to := earlier.Position, later.Position
	if query.After.Compare(from) > 0 {
		from = query.After
	}
	if to.Compare(from) <= 0 || to.Follows(from) || later.Time.Before(query.Since) || !query.Until.IsZero() && earlier.Time.After(query.Until) {
		return
	}
	gap := Event{ID: "gap-" + to.String(), Time: later.Time, Kind: Gap}
	switch {
	case earlier.Position.IsZero():
		gap.Summary = "earlier events are no longer kept"
	case from.Series != to.Series:
		gap.Summary = "ZooKeeper lost its events, so some before this may be missing"
	default:
		gap.Summary = "events are missing between " + earlier.Time.UTC().Format(time.RFC3339) + " and here"
	}
	if p.Missing += to.Sequence; from.Series == to.Series {
		p.Missing -= from.Sequence + 1
	}
	p.Events = append(p.Events, gap)
}
