package textfile

import (
	"fmt"
	"iter"
	"strings"
	"unicode"

	"github.com/magiconair/properties"
)

// Properties parses what Read returned as a Java properties file. Names and
// values lose the spaces around them, and ${...} is plain text. Errors never
// quote the file, which may hold passwords.
func Properties(text []byte) (map[string]string, error) {
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	entries := map[string]string{}
	// The library's own errors quote the text and misplace it, so it is given one entry at a time.
	for number, line := range logicalLines(string(text)) {
		if strings.Trim(line, "=-: \t") == "" { // a rule such as "=====", which Java reads as a setting with no name
			continue
		}
		if line[0] == '=' || line[0] == ':' {
			return nil, fmt.Errorf("line %d has a value but no name; write name=value", number)
		}
		parsed, err := loader.LoadBytes([]byte(line + "\n"))
		if err != nil {
			return nil, fmt.Errorf(`line %d has \u without four hexadecimal digits; write a plain backslash as \\`, number)
		}
		for name, value := range parsed.Map() {
			entries[strings.TrimSpace(name)] = strings.TrimSpace(value)
		}
	}
	return entries, nil
}

// logicalLines yields each entry, with its continuations joined, and the number of the line where it starts.
func logicalLines(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		var entry strings.Builder
		number, start := 0, 0
		for line := range strings.SplitSeq(text+"\n", "\n") {
			number++
			line = strings.TrimLeftFunc(line, unicode.IsSpace)
			if entry.Len() == 0 {
				if strings.HasPrefix(line, "#") || strings.HasPrefix(line, "!") {
					continue
				}
				start = number
			}
			if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 1 {
				entry.WriteString(line[:len(line)-1])
				continue
			}
			entry.WriteString(line)
			if entry.Len() > 0 && !yield(start, entry.String()) {
				return
			}
			entry.Reset()
		}
	}
}
