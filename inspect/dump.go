package inspect

import (
	"context"
	"errors"

	"klamm/daemon/logdir"
)

// DumpOptions say how much of a segment Dump shows.
type DumpOptions struct {
	Records  bool  // follow each batch with its records
	MaxBytes int64 // only the batches that end within so many bytes; 0 for all
	// With decoders, each record that is no marker gets a KeyText and a ValueText.
	KeyDecoder, ValueDecoder Decoder
}

var errEnough = errors.New("the dump has reached MaxBytes")

// Dump visits the contents of a segment, an index or a snapshot, until visit fails.
// For any other kind of file the error matches errors.ErrUnsupported.
func Dump(ctx context.Context, path string, options DumpOptions, visit func(logdir.Entry) error) error {
	beyond := func(position, sizeBytes int64) bool {
		return options.MaxBytes > 0 && position+sizeBytes > options.MaxBytes
	}
	var batch *logdir.Batch
	_, err := at(path, func(path string) (struct{}, error) {
		return struct{}{}, logdir.Dump(path, options.Records, func(entry logdir.Entry) error {
			switch record := entry.Record; {
			case entry.Batch != nil:
				if batch = entry.Batch; beyond(batch.Position, batch.SizeBytes) {
					return errEnough
				}
			case entry.Invalid != nil && beyond(entry.Invalid.Position, entry.Invalid.SizeBytes):
				return errEnough
			case record != nil && !batch.Control:
				record.KeyText, record.ValueText = options.KeyDecoder.key(record), options.ValueDecoder.value(record)
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			return visit(entry)
		})
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}
