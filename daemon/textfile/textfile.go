// Package textfile reads files as people save them: with a byte-order mark,
// in UTF-16 or Latin-1, and with any system's line endings. It keeps no state.
//
// Deprecated: This is plumbing of Klamm's other packages. It keeps working, but new programs should use
// their readers, such as reassign.ReadPlan and daemon.LoadConfig.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

const sizeBytesMax = 256 << 20

var (
	utf8Mark         = []byte("\xef\xbb\xbf")
	littleEndianMark = []byte("\xff\xfe")
	bigEndianMark    = []byte("\xfe\xff")
)

// Read returns r's text as UTF-8 with no byte-order mark, each line ending in
// a bare line feed. It refuses more than 256 MiB, and anything that is not text.
func Read(r io.Reader) ([]byte, error) { return read(r, sizeBytesMax) }

func read(r io.Reader, limitBytes int) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(r, int64(limitBytes)+1))
	if err != nil {
		return nil, err
	}
	if len(raw) > limitBytes {
		return nil, fmt.Errorf("the input is over %d MiB; check that it is the right file", limitBytes>>20)
	}
	text, err := decode(raw)
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("the input is not text; check that it is the right file, and save it as UTF-8")
	}
	// Joining files leaves marks at the start of later lines too.
	text = bytes.ReplaceAll(text, utf8Mark, nil)
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(text, []byte("\r"), []byte("\n")), nil
}

func decode(raw []byte) ([]byte, error) {
	// With no mark, UTF-16 shows in the zero half of its first character, which is ASCII in all our formats.
	var order unicode.Endianness
	switch {
	case bytes.HasPrefix(raw, bigEndianMark), len(raw) > 1 && raw[0] == 0:
		order = unicode.BigEndian
	case bytes.HasPrefix(raw, littleEndianMark), len(raw) > 1 && raw[1] == 0:
		order = unicode.LittleEndian
	default:
		return fromMixed(raw), nil
	}
	if len(raw)%2 != 0 {
		return nil, errors.New("the input begins as UTF-16 but ends in half a character; save it again as UTF-8")
	}
	return unicode.UTF16(order, unicode.IgnoreBOM).NewDecoder().Bytes(raw)
}

// fromMixed reads each byte that is not part of a UTF-8 character as Latin-1, in the form that Windows extends.
func fromMixed(raw []byte) []byte {
	if utf8.Valid(raw) {
		return raw
	}
	text := make([]byte, 0, len(raw))
	for len(raw) > 0 {
		character, size := utf8.DecodeRune(raw)
		if character == utf8.RuneError && size == 1 {
			character = charmap.Windows1252.DecodeByte(raw[0])
		}
		text, raw = utf8.AppendRune(text, character), raw[size:]
	}
	return text
}
