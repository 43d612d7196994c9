package zkstore

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"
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
