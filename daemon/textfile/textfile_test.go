package textfile

import (
	"maps"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

func TestReadGivesTheSameTextHoweverItWasSaved(t *testing.T) {
	const want = "# café – größer\nlog.dirs=/données\n"
	for name, saved := range map[string]encoding.Encoding{
		"UTF-8":              unicode.UTF8,
		"UTF-8 with mark":    unicode.UTF8BOM,
		"UTF-16LE with mark": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE with mark": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16LE":           unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
		"UTF-16BE":           unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
		"Windows-1252":       charmap.Windows1252,
	} {
		for _, ending := range []string{"\n", "\r\n", "\r"} {
			raw, err := saved.NewEncoder().String(strings.ReplaceAll(want, "\n", ending))
			if err != nil {
				t.Fatal(err)
			}
			if got, err := Read(strings.NewReader(raw)); string(got) != want || err != nil {
				t.Errorf("%s, %q: got %q, %v", name, ending, got, err)
			}
		}
	}
}

func TestLatin1CommentLeavesUTF8ValuesAlone(t *testing.T) {
	if got, err := Read(strings.NewReader("# caf\xe9\na=é")); string(got) != "# café\na=é" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestReadRefusals(t *testing.T) {
	const limitBytes = 1 << 20
	for raw, want := range map[string]string{
		"\x1f\x8b\x08\x00\x00":            "not text",
		"\xff\xfea\x00b":                  "half a character",
		strings.Repeat("a", limitBytes+1): "over 1 MiB",
	} {
		if _, err := read(strings.NewReader(raw), limitBytes); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.10q: got %v, want %q", raw, err, want)
		}
	}
}

func TestProperties(t *testing.T) {
	got, err := Properties([]byte(`# a comment does not continue \
  spaced = value  
! another
colon:a=b
bare
list=a,\
     #b,\

twice=1
twice=2
literal=${HOME} ${
escaped=C:\\users\u00e9\\
last=x\`))
	want := map[string]string{
		"spaced": "value", "colon": "a=b", "bare": "", "list": "a,#b,", "twice": "2",
		"literal": "${HOME} ${", "escaped": `C:\usersé\`, "last": "x",
	}
	if err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestPropertiesErrorsNameTheLineAndQuoteNothing(t *testing.T) {
	for _, text := range []string{"a=1\\\n2\n =hunter2", "a=1\n\npassword=hunter2\\users"} {
		_, err := Properties([]byte(text))
		if err == nil || !strings.Contains(err.Error(), "line 3") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
