package inspect

import (
	"testing"

	"klamm/daemon/logdir"
)

// A dump reads whatever a damaged disk holds, so no record may stop it.
func FuzzDecoders(f *testing.F) {
	f.Add([]byte("\x00\x01\x00\x01g\x00\x01t\x00\x00\x00\x00"), []byte("\x00\x03\x00\x00\x00\x00\x00\x00\x00\x07"))
	f.Add([]byte("\x00\x02\x00\x01g"), []byte("\x00\x03\x00\x08consumer"))
	f.Add([]byte("\x00\x00\x00\x01t"), []byte{0})
	f.Fuzz(func(t *testing.T, key, value []byte) {
		record := &logdir.Record{Key: key, Value: value}
		for _, d := range []Decoder{StringDecoder, IntegerDecoder, LongDecoder, OffsetsDecoder, TransactionDecoder} {
			d.value(record)
			if d.key(record) == nil && (d == OffsetsDecoder || d == TransactionDecoder) {
				t.Errorf("the %s decoder says nothing of the key %q", d, key)
			}
		}
	})
}
