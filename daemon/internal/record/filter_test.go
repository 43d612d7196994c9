package record

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	"klamm/daemon/internal/meta"
)

func decoded(t *testing.T, batch Batch) (records []Record) {
	t.Helper()
	if err := batch.VerifyChecksum(); err != nil {
		t.Fatal(err)
	}
	for record, err := range batch.Records() {
		if err != nil {
			t.Fatal(err)
		}
		records = append(records, record)
	}
	return records
}

func TestFilterKeepsWhatIdentifiesTheRest(t *testing.T) {
	for codec := None; codec <= Zstd; codec++ {
		builder := Builder{BaseOffset: 40, LeaderEpoch: 3, Codec: codec, Producer: &Producer{ID: 7, BaseSequence: 10}, Transactional: true}
		builder.Add(
			Record{Timestamp: 1000, Key: []byte("a"), Value: []byte("1")},
			Record{Timestamp: 900, Key: []byte("b"), Headers: []Header{{"why", []byte("gone")}}},
			Record{Timestamp: 2000, Key: []byte("c"), Value: []byte{}},
		)
		batch := must(builder.Build())
		for _, horizon := range []meta.Timestamp{meta.NoTimestamp, 1 << 41} {
			filtered := must(batch.Filter(func(e Entry) bool { return e.Tombstone }, func() meta.Timestamp { return horizon }))
			if got, want := decoded(t, filtered), decoded(t, batch)[1:2]; !reflect.DeepEqual(got, want) {
				t.Errorf("%v: records are %v, want %v", codec, got, want)
			}
			if got, decided := filtered.DeleteHorizon(); decided != (horizon != meta.NoTimestamp) || decided && got != horizon {
				t.Errorf("%v: horizon is %d, %t, want %d", codec, got, decided, horizon)
			}
			emptied := must(filtered.Filter(func(Entry) bool { return false }, func() meta.Timestamp { return meta.NoTimestamp }))
			for _, b := range []Batch{filtered, emptied} {
				if got := fmt.Sprint(b.BaseOffset(), b.LastOffset(), b.LeaderEpoch(), b.LastSequence(), b.MaxTimestamp(), b.Transactional()); got != "40 42 3 12 900 true" {
					t.Errorf("%v: header says %s", codec, got)
				}
			}
			if filtered.Codec() != codec || len(emptied) != HeaderSize || decoded(t, emptied) != nil {
				t.Errorf("%v: filtered has codec %v, and emptied %d bytes", codec, filtered.Codec(), len(emptied))
			}
		}
	}
}

func TestLevelsChangeTheCompressionAndNotTheRecords(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var builder Builder
	for range 2000 {
		builder.Add(Record{Value: fmt.Appendf(nil, `{"customer":%d,"item":%d,"state":"paid"}`, random.IntN(50), random.IntN(50))})
	}
	plain := must(builder.Build())
	for codec, levels := range map[Codec][2]int{Gzip: {1, 9}, LZ4: {9, 17}, Zstd: {-5, 9}} {
		var sizes [2]int
		for i, level := range levels {
			batch := must(Admit(plain, Policy{SizeBytesMax: len(plain), Codec: codec, Level: level}))
			if sizes[i] = len(batch); !reflect.DeepEqual(decoded(t, batch), decoded(t, plain)) {
				t.Errorf("%v at level %d changed the records", codec, level)
			}
		}
		if sizes[1] == sizes[0] {
			t.Errorf("%v at levels %v gives sizes %v", codec, levels, sizes)
		}
	}
}
