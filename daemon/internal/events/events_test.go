package events

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

var (
	dawn     = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	generous = Limits{Age: 1000 * time.Hour, SizeBytes: 1 << 30}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// noteAt is stored that many hours after dawn.
func noteAt(sequence int64, events ...Event) Note {
	if events == nil {
		events = []Event{{Kind: Topic, Summary: fmt.Sprint(sequence)}}
	}
	return Note{Position{1, sequence}, dawn.Add(time.Duration(sequence) * time.Hour), Encode(events)[0]}
}

func journalOf(t *testing.T, notes ...Note) *Writer {
	t.Helper()
	disk := vfs.NewMemory()
	check(t, disk.MkdirAll("/logs"))
	w := must(OpenWriter(Journal{disk, "/logs"}))
	check(t, w.Append(notes, generous))
	return w
}

func everything(*Event) bool { return true }

func want(t *testing.T, w *Writer, query Query, summaries string) Page {
	t.Helper()
	page := must(Search(w.Backward(), query, everything))
	got := strings.Join(meta.Map(page.Events, func(e Event) string {
		if e.Kind == Gap {
			return "gap"
		}
		return e.Summary
	}), " ")
	if got != summaries {
		t.Fatalf("got %q, want %q", got, summaries)
	}
	return page
}

func TestAGapShowsExactlyWhereTheQueryLacksNotes(t *testing.T) {
	w := journalOf(t, noteAt(2), noteAt(3), noteAt(7), noteAt(8))
	if page := want(t, w, Query{}, "gap 2 3 gap 7 8"); page.Missing != 5 || page.End != (Position{1, 8}) {
		t.Fatalf("got %+v", page)
	}
	want(t, w, Query{After: Position{1, 1}}, "2 3 gap 7 8")
	want(t, w, Query{After: Position{1, 4}}, "gap 7 8")
	want(t, w, Query{After: Position{1, 6}}, "7 8")
	want(t, w, Query{After: Position{1, 8}}, "")
	want(t, w, Query{Limit: 2}, "7 8")
	want(t, w, Query{Filter: Filter{Since: dawn.Add(5 * time.Hour)}}, "gap 7 8")
	want(t, w, Query{Filter: Filter{Since: dawn.Add(8 * time.Hour)}}, "8")
	want(t, w, Query{Filter: Filter{Since: dawn.Add(3 * time.Hour), Until: dawn.Add(5 * time.Hour)}}, "3 gap")
	want(t, w, Query{Filter: Filter{Topic: "none"}}, "gap gap")
	want(t, journalOf(t, noteAt(0), noteAt(1)), Query{}, "0 1")
}

func TestANewSeriesIsAGapAndItsRepeatsAreDropped(t *testing.T) {
	again := noteAt(1)
	first := again
	again.Position = Position{2, 1}
	page := want(t, journalOf(t, noteAt(0), first, again), Query{}, "0 1 gap 1")
	if joined := Join(page.Events); len(joined) != 3 {
		t.Fatalf("got %+v", joined)
	}
}

func TestFiltersNarrowAnEventToItsPartitions(t *testing.T) {
	on := func(leader meta.BrokerID, isr ...meta.BrokerID) *Placement {
		return &Placement{Leader: leader, Replicas: []meta.BrokerID{0, 1, 2}, ISR: isr}
	}
	w := journalOf(t, noteAt(0, Event{Kind: Broker, Brokers: []meta.BrokerID{2}, Summary: "died", Changes: []Change{
		{Before: on(2, 2, 0), After: on(0, 0), Partitions: map[string][]int32{"a": {0, 1}, "b": {0}}},
		{Before: on(1, 1, 2), After: on(1, 1), Partitions: map[string][]int32{"a": {2}}},
	}}))
	for _, c := range []struct {
		filter     Filter
		partitions string
	}{
		{Filter{}, "map[a:[0 1] b:[0]] map[a:[2]]"},
		{Filter{Topic: "a"}, "map[a:[0 1]] map[a:[2]]"},
		{Filter{Topic: "a", Partition: new(int32(1))}, "map[a:[1]]"},
		{Filter{Kinds: []Kind{Leader}}, "map[a:[0 1] b:[0]]"},
		{Filter{Brokers: []meta.BrokerID{2}}, "map[a:[0 1] b:[0]] map[a:[2]]"},
		{Filter{Brokers: []meta.BrokerID{0}, Topic: "b"}, "map[b:[0]]"},
		{Filter{Brokers: []meta.BrokerID{1}}, ""},
		{Filter{Kinds: []Kind{Move, ACL}}, ""},
	} {
		var got []string
		for _, event := range must(Search(w.Backward(), Query{Filter: c.filter}, everything)).Events {
			got = append(got, meta.Map(event.Changes, func(c Change) string { return fmt.Sprint(c.Partitions) })...)
		}
		if strings.Join(got, " ") != c.partitions {
			t.Errorf("%+v gives %v, want %s", c.filter, got, c.partitions)
		}
	}
	if brief := must(Search(w.Backward(), Query{PartitionsMax: 1}, everything)).Events[0]; brief.Omitted != 3 || len(brief.Changes) != 1 {
		t.Fatalf("got %+v", brief)
	}
}

func TestAHugeEventIsSplitAndJoinedWhole(t *testing.T) {
	var partitions []meta.PartitionID
	after := map[string]string{}
	for i := range int32(60_000) {
		partitions = append(partitions, meta.PartitionID{Topic: "one", Index: i}, meta.PartitionID{Topic: fmt.Sprintf("%040d", i%9000), Index: i})
		after[fmt.Sprint(i%20_000)] = "some value"
	}
	var notes []Note
	for i, data := range Encode([]Event{{Kind: Broker, After: after, Changes: Asked(partitions)}}) {
		if notes = append(notes, Note{Position{1, int64(i)}, dawn, data}); len(data) > noteBytesMax+100 {
			t.Fatalf("a note has %d bytes", len(data))
		}
	}
	// A limit never cuts an event short.
	joined := Join(must(Search(journalOf(t, notes...).Backward(), Query{Limit: 1}, everything)).Events)
	count := 0
	for _, change := range joined[0].Changes {
		for _, indexes := range change.Partitions {
			count += len(indexes)
		}
	}
	if len(notes) < 4 || len(joined) != 1 || count != len(partitions) || len(joined[0].After) != len(after) {
		t.Fatalf("%d notes make %d events, the first with %d partitions and %d values", len(notes), len(joined), count, len(joined[0].After))
	}
}

func TestPagesFitTogether(t *testing.T) {
	var notes []Note
	for i := range int64(30) {
		note := noteAt(i)
		note.Data = slices.Concat([]byte(`{"padding":"`+strings.Repeat("x", 200<<10)+`",`), note.Data[1:])
		notes = append(notes, note)
	}
	w := journalOf(t, notes...)
	later := must(Search(w.Backward(), Query{}, everything))
	earlier := must(Search(w.Backward(), Query{Before: later.Rest}, everything))
	if all := Join(append(earlier.Events, later.Events...)); later.Rest.IsZero() || !earlier.Rest.IsZero() || len(all) != 30 || all[29].Summary != "29" {
		t.Fatalf("pages of %d and %d events", len(earlier.Events), len(later.Events))
	}
}

func TestDamageIsAGapAndNothingFollowsATornLine(t *testing.T) {
	garbage := noteAt(1)
	garbage.Data = []byte("not\nJSON")
	w := journalOf(t, noteAt(0), garbage, noteAt(2), noteAt(3))
	file := must(w.FS.OpenWritable(w.path))
	check(t, file.Truncate(must(file.Size())-5))
	check(t, file.Close())

	reopened := must(OpenWriter(w.Journal))
	want(t, reopened, Query{}, "0 gap 2")
	check(t, reopened.Append([]Note{noteAt(2), noteAt(3), noteAt(4)}, generous))
	want(t, reopened, Query{}, "0 gap 2 3 4")
	if after := must(reopened.After(Position{1, 2})); len(after) != 2 || after[0].Position.Sequence != 3 {
		t.Fatalf("got %v", after)
	}
}

func TestAJournalIsBoundedInAgeAndSize(t *testing.T) {
	w, limits := journalOf(t), Limits{Age: 16 * time.Hour, SizeBytes: 1 << 20}
	for i := range int64(20) {
		check(t, w.Append([]Note{noteAt(i)}, limits))
	}
	check(t, w.Expire(dawn.Add(32*time.Hour), limits))
	want(t, w, Query{}, "gap 17 18 19")
	limits.SizeBytes = 2 * w.sizeBytes
	check(t, w.Expire(dawn, limits))
	want(t, w, Query{}, "gap 18 19")
	check(t, w.Expire(dawn.Add(100*time.Hour), limits))
	check(t, w.Append([]Note{noteAt(20)}, limits))
	want(t, w, Query{}, "gap 20")
}

// TestFormat1 holds a line as the first release with events wrote it.
func TestFormat1(t *testing.T) {
	w := journalOf(t)
	check(t, vfs.ReplaceFile(w.FS, "/logs/klamm-events-1767225600000-0000000000", []byte(`1767225600000-0000000000 1767225601000 {"version":1,"events":[`+
		`{"id":"A","kind":"broker","summary":"s","actor":{"principal":"User:a"},"brokers":[2],"before":{"k":"v"},"changes":[{"before":{"leader":2,"replicas":[2,1],"isr":[2,1]},`+
		`"after":{"leader":1,"replicas":[2,1],"isr":[1]},"reason":"leader lost","passed_over":[{"broker":2,"obstacle":"down"}],"partitions":{"t":[3]}}]}]}`+"\n")))
	e := want(t, w, Query{}, "s").Events[0]
	if got := fmt.Sprint(e.Time, *e.Actor, e.Brokers, e.Before, *e.Changes[0].Before, *e.Changes[0].After, e.Changes[0].PassedOver, e.Changes[0].Partitions); got !=
		"2026-01-01 00:00:01 +0000 UTC {User:a   false} [2] map[k:v] {2 [2 1] [2 1]} {1 [2 1] [1]} [{2 down}] map[t:[3]]" {
		t.Fatal(got)
	}
}
