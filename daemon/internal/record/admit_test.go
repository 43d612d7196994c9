package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"klamm/daemon/internal/meta"
)

func lenient() Policy {
	return Policy{SizeBytesMax: 1 << 20, KeepCodec: true, Now: 1000, TimestampBeforeMax: math.MaxInt64, TimestampAfterMax: math.MaxInt64}
}

// edited returns the sample batch after a change, with a sound length and checksum.
func edited(edit func(Batch)) Batch {
	batch := build(Builder{}, sample()...)
	edit(batch)
	batch.seal()
	return batch
}

// withBody returns the sample's header before other contents.
func withBody(codec Codec, body []byte) Batch {
	batch := slices.Concat(build(Builder{Codec: codec}, sample()...)[:HeaderSize], body)
	batch.seal()
	return batch
}

func TestAdmitRefuses(t *testing.T) {
	good := build(Builder{}, sample()...)
	body := good[HeaderSize:]
	linkedBlocks := must(LZ4.compress(nil, body, defaultLevel))
	linkedBlocks[len(lz4Magic)] &^= lz4IndependentBlocksFlag
	for name, test := range map[string]struct {
		data   []byte
		policy func(*Policy)
		want   *kerr.Error
	}{
		"nothing":                {want: kerr.InvalidRecord},
		"a partial batch":        {data: good[:len(good)-1], want: kerr.InvalidRecord},
		"two batches":            {data: slices.Concat(good, good), want: kerr.InvalidRecord},
		"an old format":          {data: edited(func(b Batch) { b[magicAt] = 1 }), want: kerr.InvalidRecord},
		"an unknown format":      {data: edited(func(b Batch) { b[magicAt] = 3 }), want: kerr.CorruptMessage},
		"a wrong checksum":       {data: append(slices.Clone(good[:len(good)-1]), 1), want: kerr.CorruptMessage},
		"a base offset":          {data: build(Builder{BaseOffset: 1}, sample()...), want: kerr.InvalidRecord},
		"no records":             {data: edited(func(b Batch) { b.putInt32(countAt, 0); b.putInt32(lastOffsetDeltaAt, -1) }), want: kerr.InvalidRecord},
		"a wrong span":           {data: edited(func(b Batch) { b.putInt32(lastOffsetDeltaAt, 3) }), want: kerr.InvalidRecord},
		"fewer records":          {data: edited(func(b Batch) { b.putInt32(countAt, 4); b.putInt32(lastOffsetDeltaAt, 3) }), want: kerr.InvalidRecord},
		"more records":           {data: edited(func(b Batch) { b.putInt32(countAt, 2); b.putInt32(lastOffsetDeltaAt, 1) }), want: kerr.InvalidRecord},
		"a wrong offset delta":   {data: edited(func(b Batch) { b[HeaderSize+3] = 2 }), want: kerr.InvalidRecord},
		"an overlong key":        {data: edited(func(b Batch) { b[HeaderSize+4] = 100 }), want: kerr.InvalidRecord},
		"a control batch":        {data: build(Builder{Control: true}, Marker{}.Record()), want: kerr.InvalidRecord},
		"a negative sequence":    {data: build(Builder{Producer: &Producer{BaseSequence: -1}}, sample()...), want: kerr.InvalidRecord},
		"nobody's transaction":   {data: build(Builder{Transactional: true}, sample()...), want: kerr.InvalidRecord},
		"an unknown codec":       {data: edited(func(b Batch) { b.setAttributes(5) }), want: kerr.UnsupportedCompressionType},
		"linked lz4 blocks":      {data: withBody(LZ4, linkedBlocks), want: kerr.InvalidRecord},
		"a boastful snappy size": {data: withBody(Snappy, binary.AppendUvarint(nil, 1<<27)), want: kerr.InvalidRecord},
		"a huge zstd frame":      {data: withBody(Zstd, []byte("\x28\xb5\x2f\xfd\x80\x00\x00\x00\x00\x20")), want: kerr.MessageTooLarge},
		"too many bytes":         {good, func(p *Policy) { p.SizeBytesMax = len(good) - 1 }, kerr.MessageTooLarge},
		"too many once recoded":  {good, func(p *Policy) { p.SizeBytesMax, p.KeepCodec, p.Codec = len(good), false, Snappy }, kerr.MessageTooLarge},
		"a missing key":          {good, func(p *Policy) { p.RequireKeys = true }, kerr.InvalidRecord},
		"too early":              {good, func(p *Policy) { p.TimestampBeforeMax = 9 }, kerr.InvalidTimestamp},
		"too late":               {good, func(p *Policy) { p.TimestampAfterMax = 9 }, kerr.InvalidTimestamp},
		"a client's append time": {edited(func(b Batch) { b.setAttributes(logAppendTimeFlag) }), func(p *Policy) { p.LogAppendTime = true }, kerr.InvalidTimestamp},
	} {
		t.Run(name, func(t *testing.T) {
			policy := lenient()
			if test.policy != nil {
				test.policy(&policy)
			}
			_, err := Admit(test.data, policy)
			wantError(t, err, test.want)
		})
	}
}

func TestAdmitNamesEveryBadRecord(t *testing.T) {
	good, keyless, late := Record{Timestamp: 1000, Key: []byte("k")}, Record{Timestamp: 1000}, Record{Timestamp: 1011, Key: []byte("k")}
	for _, test := range []struct {
		records []Record
		want    *kerr.Error
		indexes []int32
	}{
		{[]Record{good, keyless, good, keyless}, kerr.InvalidRecord, []int32{1, 3}},
		{[]Record{keyless, good, late, keyless}, kerr.InvalidTimestamp, []int32{0, 2, 3}},
		{[]Record{good, {Timestamp: 1011}}, kerr.InvalidRecord, []int32{1}}, // The key is checked first.
	} {
		for _, codec := range codecs {
			policy := lenient()
			policy.RequireKeys, policy.TimestampAfterMax = true, 10
			_, err := Admit(build(Builder{Codec: codec}, test.records...), policy)
			wantEqual(t, meta.ErrorCode(err), test.want.Code)
			rejection, _ := errors.AsType[*RejectionError](err)
			var indexes []int32
			for _, bad := range rejection.Records {
				indexes = append(indexes, bad.Index)
			}
			wantEqual(t, indexes, test.indexes)
		}
	}
}

func TestAdmitNamesOnlySoManyRecords(t *testing.T) {
	policy := lenient()
	policy.RequireKeys, policy.TimestampAfterMax = true, 10
	_, err := Admit(build(Builder{}, append(make([]Record, NamedMax), Record{Timestamp: 1011, Key: []byte("k")})...), policy)
	rejection, _ := errors.AsType[*RejectionError](err)
	wantEqual(t, len(rejection.Records), NamedMax)
	wantEqual(t, meta.ErrorCode(err), kerr.InvalidTimestamp.Code)
	wantEqual(t, err.Error(), "the batch is refused for 10001 of its records; the first is at index 0: "+noKeyReason)
}

func TestAdmitAcceptsWhatIsJustWithinTheLimits(t *testing.T) {
	records := []Record{{Timestamp: 1010, Key: []byte{}}, {Timestamp: 990, Key: []byte("k")}, {Timestamp: meta.NoTimestamp, Key: []byte("k")}}
	data := build(Builder{}, records...)
	policy := Policy{SizeBytesMax: len(data), RequireKeys: true, Now: 1000, TimestampBeforeMax: 10, TimestampAfterMax: 10}
	wantEqual(t, must(Admit(slices.Clone(data), policy)), data)
}

func TestAdmitAllocatesNothingForAnUncompressedBatch(t *testing.T) {
	data := build(Builder{}, sample()...)
	wantEqual(t, testing.AllocsPerRun(10, func() { must(Admit(data, lenient())) }), 0)
}

func TestAdmitSettlesTheTimestamps(t *testing.T) {
	unset := edited(func(b Batch) { b.putInt64(maxTimestampAt, -1) })
	wantEqual(t, must(Admit(unset, lenient())), build(Builder{}, sample()...))

	stamped := must(Admit(build(Builder{Codec: Gzip}, sample()...), Policy{SizeBytesMax: 1000, KeepCodec: true, LogAppendTime: true, Now: 5000}))
	wantError(t, stamped.VerifyChecksum(), nil)
	wantEqual(t, decode(stamped)[2].Timestamp, 5000)
}

func TestAdmitConvertsBetweenAllCodecs(t *testing.T) {
	producer := &Producer{ID: 7, Epoch: 2, BaseSequence: 40}
	for _, from := range codecs {
		for _, to := range codecs {
			data, policy := build(Builder{Codec: from, Producer: producer, Transactional: true}, sample()...), lenient()
			policy.KeepCodec, policy.Codec = false, to
			batch := must(Admit(data, policy))
			wantEqual(t, batch, build(Builder{Codec: to, Producer: producer, Transactional: true}, sample()...))
			wantEqual(t, &batch[0] == &data[0], from == to)
		}
	}
}

func TestAdmitReadsAClientsCompressionAndNoticesItCutShort(t *testing.T) {
	body := build(Builder{}, sample()...)[HeaderSize:]
	for codec, theirs := range map[Codec]kgo.CompressionCodec{
		Gzip: kgo.GzipCompression(), Snappy: kgo.SnappyCompression(), LZ4: kgo.Lz4Compression(), Zstd: kgo.ZstdCompression(),
	} {
		compressed, _ := must(kgo.DefaultCompressor(theirs)).Compress(new(bytes.Buffer), body)
		wantEqual(t, decode(must(Admit(withBody(codec, compressed), lenient()))), sample())
		for _, whole := range [][]byte{compressed, must(codec.compress(nil, body, defaultLevel))} {
			for cut := range whole {
				if _, err := Admit(withBody(codec, whole[:cut]), lenient()); err == nil {
					t.Errorf("admitted %d of %d bytes of %v", cut, len(whole), codec)
				}
			}
		}
	}
}

func TestSnappyRefusesS2(t *testing.T) {
	// One literal, a copy, and then a copy with the offset 0, which to S2 means "as before".
	block := []byte{9, 0, 'a', 0b01, 1, 0b01, 0}
	wantEqual(t, string(must(s2.Decode(nil, block))), "aaaaaaaaa")
	if _, err := Snappy.decompress(nil, block, decompressedBytesMax); err == nil {
		t.Error("decoded a block that no consumer could")
	}
}

// Whatever is admitted must be readable, and must stay so in another codec.
func FuzzAdmit(f *testing.F) {
	for _, codec := range codecs {
		f.Add([]byte(build(Builder{Codec: codec}, sample()...)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		data = slices.Clone(data)
		if len(data) >= HeaderSize {
			Batch(data).seal()
		}
		batch, err := Admit(data, lenient())
		if err != nil {
			wantEqual(t, meta.ErrorCode(err) > 0, true)
			return
		}
		wantError(t, batch.VerifyChecksum(), nil)
		wantEqual(t, len(decode(batch)), int(batch.Count()))
		policy := lenient()
		policy.KeepCodec, policy.Codec, policy.SizeBytesMax = false, Snappy, math.MaxInt32
		wantEqual(t, decode(must(Admit(batch, policy))), decode(batch))
	})
}

func BenchmarkAdmit(b *testing.B) {
	for _, codec := range codecs {
		b.Run(codec.String(), func(b *testing.B) {
			builder := Builder{Codec: codec}
			for i := range 1000 {
				builder.Add(Record{Timestamp: meta.Timestamp(i / 100), Value: fmt.Appendf(nil, "%-100d", i*7919)})
			}
			data := must(builder.Build())
			b.SetBytes(int64(len(builder.body)))
			b.ReportAllocs()
			for b.Loop() {
				must(Admit(data, lenient()))
			}
		})
	}
}
