package inspect

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/mitchellh/go-homedir"

	"klamm/daemon/logdir"
)

// Describe says what a log directory, a partition's folder or a segment holds.
func Describe(ctx context.Context, path string, progress logdir.Progress) (logdir.Description, error) {
	return at(path, func(path string) (logdir.Description, error) { return logdir.Describe(ctx, path, progress) })
}

// Verify looks for damage in a log directory, a partition's folder or a segment.
func Verify(ctx context.Context, path string, progress logdir.Progress) (logdir.Verification, error) {
	return at(path, func(path string) (logdir.Verification, error) { return logdir.Verify(ctx, path, progress) })
}

// Repair mends what Verify finds or, without execute, says how it would.
func Repair(ctx context.Context, path string, execute bool, progress logdir.Progress) (logdir.Repairs, error) {
	return at(path, func(path string) (logdir.Repairs, error) { return logdir.Repair(ctx, path, execute, progress) })
}

// at takes a path as people type it. Made absolute, even "." shows its partition and its log directory.
func at[T any](typed string, work func(path string) (T, error)) (result T, err error) {
	path, err := homedir.Expand(typed)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err == nil {
		result, err = work(path)
	}
	switch failure, ok := errors.AsType[*fs.PathError](err); {
	case ok && failure.Path == path && errors.Is(err, fs.ErrNotExist):
		err = fmt.Errorf("%w; check the path", err)
	case errors.Is(err, fs.ErrNotExist):
		err = fmt.Errorf("%w; if a broker is running on this directory, stop it or try again", err)
	case errors.Is(err, fs.ErrPermission):
		err = fmt.Errorf("%w; run this as the broker's user", err)
	}
	return result, err
}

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
