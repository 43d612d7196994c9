package textfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// jsonFile explains what is wrong with a JSON text in its author's terms: lines and causes.
type jsonFile struct {
	text     []byte
	newlines []int
}

func newJSONFile(text []byte) *jsonFile {
	file := &jsonFile{text: plainSpaces(text)}
	for offset, b := range file.text {
		if b == '\n' {
			file.newlines = append(file.newlines, offset)
		}
	}
	return file
}

// plainSpaces replaces, outside strings, the odd spaces that come with text pasted from the web.
func plainSpaces(text []byte) []byte {
	var quoted, escaped bool
	return bytes.Map(func(r rune) rune {
		switch {
		case escaped:
			escaped = false
		case r == '"':
			quoted = !quoted
		case quoted:
			escaped = r == '\\'
		case r >= utf8.RuneSelf && (unicode.IsSpace(r) || unicode.Is(unicode.Cf, r)):
			return ' '
		}
		return r
	}, text)
}

func (f *jsonFile) line(offset int) int {
	before, _ := slices.BinarySearch(f.newlines, offset)
	return before + 1
}

func (f *jsonFile) fault(at jsonValue, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", f.line(at.offset), fmt.Sprintf(format, args...))
}

// document returns the file's one value.
func (f *jsonFile) document() (jsonValue, error) {
	var value jsonValue
	decoder := json.NewDecoder(bytes.NewReader(f.text))
	err := decoder.Decode(&value.raw)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return value, f.syntaxFault(syntax)
	}
	if errors.Is(err, io.EOF) {
		return value, errors.New("the file holds no JSON document")
	}
	if err != nil {
		end := jsonValue{offset: len(bytes.TrimRightFunc(f.text, unicode.IsSpace))}
		return value, f.fault(end, "the document is cut short; a closing quote, ] or } is missing")
	}
	end := int(decoder.InputOffset())
	value.offset = end - len(value.raw)
	rest := bytes.TrimLeftFunc(f.text[end:], unicode.IsSpace)
	next := jsonValue{offset: len(f.text) - len(rest)}
	switch {
	case len(rest) == 0:
		return value, nil
	case rest[0] == '{':
		return value, f.fault(next, "a second document starts here, so the file is ambiguous; keep only the one you mean")
	default:
		return value, f.fault(next, "%s follows the end of the document; remove it", excerpt(rest))
	}
}

func (f *jsonFile) syntaxFault(syntax *json.SyntaxError) error {
	at := jsonValue{offset: max(int(syntax.Offset)-1, 0)}
	rest := f.text[at.offset:]
	before := bytes.TrimRightFunc(f.text[:at.offset], unicode.IsSpace)
	found, _ := utf8.DecodeRune(rest)
	line := f.text[bytes.LastIndexByte(f.text[:at.offset], '\n')+1 : at.offset]
	const smartQuotes = "“”„‘’«»"
	switch {
	case strings.ContainsRune(smartQuotes, found) || bytes.ContainsAny(line, smartQuotes):
		return f.fault(at, `smart quotes are not JSON; replace them with plain " quotes`)
	case (found == ']' || found == '}') && bytes.HasSuffix(before, []byte(",")):
		return f.fault(jsonValue{offset: len(before) - 1}, "trailing comma before %c; remove it", found)
	case found == '\'':
		return f.fault(at, `single quotes are not JSON; use " quotes`)
	case found == '/' || found == '#':
		return f.fault(at, "JSON has no comments; remove %s", excerpt(rest))
	case found == '\n':
		return f.fault(at, `a closing " is missing`)
	case len(before) == 0:
		return f.fault(at, "expected JSON starting with {, but found %s", excerpt(rest))
	case strings.Contains(syntax.Error(), " after "):
		return f.fault(at, "a comma, colon or bracket is missing or wrong before %s", excerpt(rest))
	default:
		return f.fault(at, "%s is not JSON (%v); keys and names need double quotes", excerpt(rest), syntax)
	}
}

func excerpt(rest []byte) string {
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	return fmt.Sprintf("%#.30q", line)
}
