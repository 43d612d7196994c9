package record

import (
	"bytes"
	"errors"
	"hash/crc32"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"klamm/daemon/internal/meta"
)

var codecs = []Codec{None, Gzip, Snappy, LZ4, Zstd}

func must[Value any](value Value, err error) Value {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func wantEqual[Value any](t rapid.TB, got, want Value) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func build(builder Builder, records ...Record) Batch {
	builder.Add(records...)
	return must(builder.Build())
}

func decode(batch Batch) (records []Record) {
	for record, err := range batch.Records() {
		records = append(records, must(record, err))
	}
	return records
}

func sample() []Record {
	return []Record{
		{Offset: 0, Timestamp: 1000, Key: []byte("k"), Value: []byte("first")},
		{Offset: 1, Timestamp: 1010, Key: []byte{}, Headers: []Header{{Key: "h", Value: []byte("v")}, {Key: ""}}},
		{Offset: 2, Timestamp: 990, Value: []byte("third")},
	}
}

func TestHeaderAgreesWithAnIndependentEncoder(t *testing.T) {
	encoded := (&kmsg.RecordBatch{
		FirstOffset: 100, Length: 49 + 7, PartitionLeaderEpoch: 5, Magic: 2, CRC: 77, Attributes: 0b011011, LastOffsetDelta: 3,
		FirstTimestamp: 10, MaxTimestamp: 20, ProducerID: 1 << 40, ProducerEpoch: 9, FirstSequence: math.MaxInt32 - 1, NumRecords: 2,
	}).AppendTo(nil)
	b := must(Peek(encoded))
	wantEqual(t,
		[]any{b.BaseOffset(), b.LastOffset(), b.Size(), b.LeaderEpoch(), b.Magic(), b.CRC(), b.Codec(), b.Count()},
		[]any{meta.Offset(100), meta.Offset(103), HeaderSize + 7, meta.LeaderEpoch(5), int8(2), uint32(77), LZ4, int32(2)})
	wantEqual(t, []bool{b.LogAppendTime(), b.Transactional(), b.Control()}, []bool{true, true, false})
	wantEqual(t,
		[]any{b.FirstTimestamp(), b.MaxTimestamp(), b.ProducerID(), b.ProducerEpoch(), b.BaseSequence(), b.LastSequence()},
		[]any{meta.Timestamp(10), meta.Timestamp(20), meta.ProducerID(1 << 40), meta.ProducerEpoch(9), int32(math.MaxInt32 - 1), int32(1)})
}

func TestNext(t *testing.T) {
	one := build(Builder{}, sample()...)
	batch, rest, err := Next(slices.Concat(one, []byte("rest")))
	wantError(t, err, nil)
	wantEqual(t, batch, one)
	wantEqual(t, string(rest), "rest")
	for cut := range one {
		_, _, err := Next(one[:cut])
		wantError(t, err, ErrTruncated)
	}
	for want, inputs := range map[error][][]byte{
		nil: {(&kmsg.MessageV0{MessageSize: 14}).AppendTo(nil), (&kmsg.MessageV1{MessageSize: 22, Magic: 1}).AppendTo(nil)},
		ErrCorrupt: {
			make([]byte, 100), bytes.Repeat([]byte{0xff}, 100),
			(&kmsg.RecordBatch{Magic: 2, Length: 48}).AppendTo(nil), (&kmsg.RecordBatch{Magic: 3, Length: 49}).AppendTo(nil),
		},
	} {
		for _, input := range inputs {
			_, _, err := Next(input)
			wantError(t, err, want)
		}
	}
}

func TestChecksumCoversAllButThePosition(t *testing.T) {
	batch := build(Builder{}, sample()...)
	wantEqual(t, batch.CRC(), crc32.Checksum(batch[21:], crc32.MakeTable(crc32.Castagnoli)))
	batch.SetBaseOffset(7)
	batch.SetLeaderEpoch(3)
	wantError(t, batch.VerifyChecksum(), nil)
	for position := checksumAt; position < len(batch); position++ {
		damaged := slices.Clone(batch)
		damaged[position] ^= 1
		wantError(t, damaged.VerifyChecksum(), ErrCorrupt)
	}
}

func TestBuiltBatchesReadBackHereAndInAClient(t *testing.T) {
	nullable := rapid.OneOf(rapid.Just([]byte(nil)), rapid.SliceOf(rapid.Byte()), rapid.Just(bytes.Repeat([]byte("long"), 20_000)))
	decompressor := kgo.DefaultDecompressor()
	rapid.Check(t, func(t *rapid.T) {
		records := make([]Record, rapid.IntRange(1, 4).Draw(t, "count"))
		for i := range records {
			records[i] = Record{
				Offset: meta.Offset(50 + i), Timestamp: meta.Timestamp(rapid.Int64Range(-1, 1<<42).Draw(t, "timestamp")),
				Key: nullable.Draw(t, "key"), Value: nullable.Draw(t, "value"),
			}
			for range rapid.IntRange(0, 2).Draw(t, "headers") {
				records[i].Headers = append(records[i].Headers, Header{Key: rapid.String().Draw(t, "name"), Value: nullable.Draw(t, "header")})
			}
		}
		batch := build(Builder{BaseOffset: 50, Codec: rapid.SampledFrom(codecs).Draw(t, "codec")}, records...)
		wantEqual(t, decode(batch), records)

		fetched, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &kmsg.FetchResponseTopicPartition{RecordBatches: batch}, decompressor, nil)
		wantEqual(t, fetched.Err, nil)
		wantEqual(t, len(fetched.Records), len(records))
		for i, got := range fetched.Records {
			want := records[i]
			wantEqual(t,
				[]any{meta.Offset(got.Offset), meta.Timestamp(got.Timestamp.UnixMilli()), got.Key, got.Value, len(got.Headers)},
				[]any{want.Offset, want.Timestamp, want.Key, want.Value, len(want.Headers)})
		}
	})
}

func TestRecordsReportsAWrongCount(t *testing.T) {
	for _, count := range []int32{-1, 2, 4} {
		batch := build(Builder{}, sample()...)
		batch.putInt32(countAt, count)
		var last error
		for _, err := range batch.Records() {
			last = err
		}
		wantError(t, last, ErrCorrupt)
	}
}

func TestMarker(t *testing.T) {
	control := Builder{Control: true, Transactional: true, Producer: &Producer{ID: 4, BaseSequence: -1}}
	commit := Record{Key: []byte{0, 0, 0, 1}, Value: []byte{0, 0, 0, 0, 1, 2}}
	wantEqual(t, Marker{Commit: true, CoordinatorEpoch: 258}.Record(), commit)
	for _, marker := range []Marker{{Commit: true, CoordinatorEpoch: 258}, {CoordinatorEpoch: 1}} {
		wantEqual(t, must(build(control, marker.Record()).Marker()), marker)
	}

	emptied := build(control, commit)[:HeaderSize]
	emptied.putInt32(countAt, 0)
	for _, test := range []struct {
		batch Batch
		want  error
	}{
		{build(Builder{}, commit), ErrNoMarker},
		{emptied, ErrNoMarker},
		{build(control, Record{Key: []byte{0, 0, 0, 2}}), ErrNoMarker},
		{build(control, Record{Key: []byte{0}, Value: commit.Value}), ErrCorrupt},
		{build(control, Record{Key: commit.Key}), ErrCorrupt},
	} {
		_, err := test.batch.Marker()
		wantError(t, err, test.want)
	}
}
