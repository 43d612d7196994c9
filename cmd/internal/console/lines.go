package console

import (
	"bytes"
	"fmt"
	"regexp"

	"github.com/twmb/franz-go/pkg/kgo"
)

// lineFormat is how a line holds a record: [headers DELIMITER] [key SEPARATOR] value.
type lineFormat struct {
	hasKey, hasHeaders, lenient                        bool
	keySeparator, headersDelimiter, headerKeySeparator []byte
	headersSeparator                                   *regexp.Regexp
	nullMarker                                         *string
}

func lineFormatOf(p *properties) lineFormat {
	owners := map[string]string{}
	mark := func(name, fallback string) string {
		value := p.text(name, fallback)
		if value == "" {
			p.fault("%s must not be empty", name)
		}
		return value
	}
	headerMark := func(name, fallback string) string {
		value := mark(name, fallback)
		if other, taken := owners[value]; taken {
			p.fault("%s and %s must differ", other, name)
		}
		owners[value] = name
		return value
	}
	format := lineFormat{
		hasKey: p.flag("parse.key", false), hasHeaders: p.flag("parse.headers", false), lenient: p.flag("ignore.error", false),
		keySeparator:       []byte(mark("key.separator", "\t")),
		headersDelimiter:   []byte(headerMark("headers.delimiter", "\t")),
		headerKeySeparator: []byte(headerMark("headers.key.separator", ":")),
	}
	var err error
	if format.headersSeparator, err = regexp.Compile(headerMark("headers.separator", ",")); err != nil {
		p.fault("headers.separator is a regular expression: %w", err)
	}
	if marker, given := p.take("null.marker"); given {
		if _, taken := owners[marker]; taken || marker == string(format.keySeparator) {
			p.fault("null.marker must differ from the separators")
		}
		format.nullMarker = &marker
	}
	return format
}

// parse returns a record that shares the line's memory.
func (f lineFormat) parse(line []byte) (*kgo.Record, error) {
	record := &kgo.Record{}
	var headers []byte
	var err error
	if f.hasHeaders {
		if headers, line, err = f.cut(line, f.headersDelimiter, "headers delimiter"); err != nil {
			return nil, err
		}
	}
	if f.hasKey {
		if record.Key, line, err = f.cut(line, f.keySeparator, "key separator"); err != nil {
			return nil, err
		}
	}
	record.Value = f.orNull(line)
	if headers == nil {
		return record, nil
	}
	for _, pair := range f.headersSeparator.Split(string(headers), -1) {
		key, value, found := bytes.Cut([]byte(pair), f.headerKeySeparator)
		switch {
		case pair == "":
		case !found && !f.lenient:
			return nil, fmt.Errorf("the header %q has no %q; add one, or set ignore.error=true", pair, f.headerKeySeparator)
		case f.orNull(key) == nil:
			return nil, fmt.Errorf("a header's key cannot be the null marker %q", *f.nullMarker)
		default:
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: string(key), Value: f.orNull(value)})
		}
	}
	return record, nil
}

func (f lineFormat) cut(line, separator []byte, name string) (field, rest []byte, err error) {
	field, rest, found := bytes.Cut(line, separator)
	switch {
	case found:
		return f.orNull(field), rest, nil
	case f.lenient:
		return nil, line, nil
	default:
		return nil, nil, fmt.Errorf("no %s %q found; add one, or set ignore.error=true", name, separator)
	}
}

func (f lineFormat) orNull(field []byte) []byte {
	if f.nullMarker != nil && string(field) == *f.nullMarker {
		return nil
	}
	return field
}
