package zkstore

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"klamm/daemon/internal/zkclient"
)

var (
	// ErrFenced means that another controller has been elected.
	ErrFenced = errors.New("a newer controller has been elected")
	// ErrMalformed means that a znode does not hold what Kafka keeps there.
	ErrMalformed = errors.New("malformed")
)

// encode writes one of this package's documents, none of which can fail to encode.
func encode(document any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // keeps "<default>" legible
	if err := encoder.Encode(document); err != nil {
		panic(fmt.Sprintf("zkstore: cannot encode %T: %v", document, err))
	}
	return bytes.TrimSuffix(text.Bytes(), []byte("\n"))
}

// decode reads JSON. Unknown keys are ignored, as they are by Kafka.
func decode(what string, data []byte, document any) error {
	err := json.Unmarshal(data, document)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return malformed(what, "expected a JSON object, found a JSON %s", mismatch.Value)
		}
		return malformed(what, "%q cannot hold a JSON %s", mismatch.Field, mismatch.Value)
	}
	if err != nil {
		return malformed(what, "not JSON: %v", err)
	}
	return nil
}

func malformed(what, format string, args ...any) error {
	return fmt.Errorf("%w %s: %s", ErrMalformed, what, fmt.Sprintf(format, args...))
}

// timestampNow is the time as znodes state it.
func timestampNow() string { return strconv.FormatInt(time.Now().UnixMilli(), 10) }

// heldAt adds the path to a decoder's error.
func heldAt(path string, err error) error {
	if err == nil {
		return nil
	}
	return &zkclient.PathError{Path: path, Err: fmt.Errorf("holds a %w", err)}
}

type versionJSON struct {
	Version int `json:"version"`
}

// decodeVersioned reads one of the formats under /klamm.
func decodeVersioned(what string, data []byte, version int, document any) error {
	var header versionJSON
	if err := decode(what, data, &header); err != nil {
		return err
	}
	if header.Version != version {
		return malformed(what, "its format is version %d, and this release reads version %d", header.Version, version)
	}
	return decode(what, data, document)
}
