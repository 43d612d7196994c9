package record

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
)

func legacy(magic int8, offset int64, codec Codec, key string, value []byte) Batch {
	data := (&kmsg.MessageV1{Offset: offset, Magic: 1, Attributes: int8(codec), Timestamp: 7, Key: []byte(key), Value: value}).AppendTo(nil)
	if magic == 0 {
		data = (&kmsg.MessageV0{Offset: offset, Attributes: int8(codec), Key: []byte(key), Value: value}).AppendTo(nil)
	}
	binary.BigEndian.PutUint32(data[lengthAt:], uint32(len(data)-legacyChecksumAt))
	binary.BigEndian.PutUint32(data[legacyChecksumAt:], crc32.ChecksumIEEE(data[magicAt:]))
	return data
}

// wrapper has a at offset 10, the tombstone of b at 11, and c at 14.
func wrapper(t testing.TB, magic int8, codec Codec) Batch {
	base := 10 - 10*int64(magic)
	inner := slices.Concat(legacy(magic, base, None, "a", []byte("1")), legacy(magic, base+1, None, "b", nil), legacy(magic, base+4, None, "c", []byte{}))
	compressed, err := codec.compress(nil, inner, defaultLevel)
	if err != nil {
		t.Fatal(err)
	}
	if magic == 0 && codec == LZ4 {
		compressed[6] = 0x1a // what Kafka wrote
	}
	return legacy(magic, 14, codec, "", compressed)
}

func listed(t *testing.T, batch Batch) (text string) {
	wantError(t, batch.VerifyChecksum(), nil)
	for r, err := range batch.Records() {
		wantError(t, err, nil)
		text += fmt.Sprintf("%s@%d,%d,%t ", r.Key, r.Offset, r.Timestamp, r.Value == nil)
	}
	return text
}

func TestCompressedLegacyMessagesAreReadAndFiltered(t *testing.T) {
	for magic, timestamp := range []int{-1, 7} {
		for _, codec := range []Codec{Gzip, Snappy, LZ4} {
			batch := wrapper(t, int8(magic), codec)
			wantEqual(t, listed(t, batch), fmt.Sprintf("a@10,%d,false b@11,%[1]d,true c@14,%[1]d,false ", timestamp))

			filtered, err := batch.Filter(func(e Entry) bool { return e.Tombstone }, func() meta.Timestamp { return 99 })
			wantError(t, err, nil)
			wantEqual(t, listed(t, filtered), fmt.Sprintf("b@11,%d,true ", timestamp))
			wantEqual(t, fmt.Sprint(filtered.DeleteHorizon()), "99 true")
			wantEqual(t, filtered.LastOffset(), 14)
		}
	}
}

func FuzzLegacyMessages(f *testing.F) {
	f.Add([]byte(wrapper(f, 0, LZ4)))
	f.Add([]byte(wrapper(f, 1, Snappy)))
	f.Add([]byte(legacy(0, 1, None, "", nil)))
	f.Fuzz(func(t *testing.T, data []byte) {
		batch, _, err := Next(data)
		if err != nil || !batch.IsLegacy() {
			return
		}
		filtered, err := batch.Filter(func(Entry) bool { return true }, func() meta.Timestamp { return 1 })
		if err == nil {
			wantEqual(t, filtered.LastOffset(), batch.LastOffset())
			listed(t, filtered)
		}
	})
}
