package record

import "testing"

// A batch from a disk or from a leader has passed no admission. Its records are all there, or it is corrupt.
func FuzzStoredBatches(f *testing.F) {
	for _, codec := range codecs {
		f.Add([]byte(build(Builder{Codec: codec}, sample()...)))
	}
	f.Add([]byte(build(Builder{Producer: &Producer{ID: 1}, Transactional: true, Control: true}, Marker{}.Record())))
	f.Fuzz(func(t *testing.T, data []byte) {
		batch, rest, err := Next(data)
		if err != nil {
			return
		}
		wantEqual(t, len(batch)+len(rest), len(data))
		if _, err := batch.Marker(); err == nil {
			wantEqual(t, batch.Control(), true)
		}
		count := 0
		for _, err := range batch.Records() {
			if err != nil {
				wantError(t, err, ErrCorrupt)
				return
			}
			count++
		}
		wantEqual(t, count, int(batch.Count()))
	})
}
