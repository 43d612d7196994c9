package textfile

import (
	"errors"
	"reflect"
	"strings"
	"testing"
)

type sampleEntry struct {
	Topic    string   `json:"topic"`
	Replicas []int32  `json:"replicas"`
	LogDirs  []string `json:"log_dirs,omitempty"`
}

func TestEntriesKeepTheirLines(t *testing.T) {
	text := "{\u00a0\"partitions\": [\n{\"topic\":\" a \", \"replicas\":[1,2], \"comment\":\"ignored\"},\n\n {\"replicas\":[],\"topic\":\"b\u00a0c\",\"log_dirs\":[\"any\"]}]}\n"
	entries, err := Entries[sampleEntry]([]byte(text), "partitions")
	if err != nil || len(entries) != 2 {
		t.Fatalf("got %v, %v", entries, err)
	}
	want := []sampleEntry{{Topic: "a", Replicas: []int32{1, 2}}, {Topic: "b\u00a0c", Replicas: []int32{}, LogDirs: []string{"any"}}}
	for i, line := range []int{2, 4} {
		if got := entries[i]; got.Line != line || got.Faults != nil || !reflect.DeepEqual(got.Value, want[i]) || got.Read("log_dirs") != (i == 1) {
			t.Errorf("entry %d is %+v, want %+v on line %d", i, got, want[i], line)
		}
	}
}

func TestEntriesNameTheLineAndTheCause(t *testing.T) {
	second := func(entry string) string { return "{\"partitions\":[\n" + entry + "\n]}" }
	for text, want := range map[string]string{
		"":                                   "no JSON document",
		"[]":                                 "line 1: expected an object",
		"plan:\n{}":                          "line 1: expected JSON starting with {",
		"{\n\"partitions\":[\n":              "line 2: the document is cut short",
		"{\"partitions\":[]}\n{}":            "line 2: a second document",
		"{\"partitions\":[]}\n\nEOF":         "line 3: `EOF` follows the end",
		`{"version":2,"partitions":[]}`:      "version 2 is not known",
		`{"version":"1","partitions":[]}`:    `"version" must be a number, but "1" is quoted`,
		`{"partitons":[]}`:                   `did you mean "partitions"`,
		`{"topics":[]}`:                      `"partitions" is missing, and ["topics"]`,
		`{"partitions":{}}`:                  "must be a list",
		second(`7`):                          "line 2: expected an object",
		second(`{"topic":"a"}`):              `line 2: the key "replicas" is missing`,
		second(`{"topic":"a"},`):             "line 2: trailing comma",
		second(`{“topic”:“a”}`):              "line 2: smart quotes",
		second(`{"topic”:"a"}`):              "line 2: smart quotes",
		second(`{'topic':'a'}`):              "line 2: single quotes",
		second(`{topic:"a"}`):                "need double quotes",
		second(`// moved`):                   "line 2: JSON has no comments",
		second(`{"topic":"a}`):               `line 2: a closing " is missing`,
		second(`{"topic":"a"} {}`):           "line 2: a comma, colon or bracket is missing",
		second(`{"topic":5}`):                `"topic" must be text`,
		second(`{"topic":"a","topic":"b"}`):  "given twice",
		second(`{"Topic":"a"}`):              `unknown key "Topic"`,
		second(`{"logdirs":[]}`):             `did you mean "log_dirs"`,
		second("{\n\"replicas\":[\"1\"]}"):   `line 3: each of "replicas" must be a number, but "1" is quoted`,
		second(`{"replicas":[null]}`):        "whole number",
		second(`{"replicas":[1.5]}`):         "whole number",
		second(`{"replicas":[99999999999]}`): "whole number",
		second(`{"replicas":null}`):          "must be a list",
	} {
		entries, err := Entries[sampleEntry]([]byte(text), "partitions")
		for _, entry := range entries {
			err = errors.Join(err, errors.Join(entry.Faults...))
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\n got: %v\nwant: %s", text, err, want)
		}
	}
}

func FuzzEntriesPointIntoTheFile(f *testing.F) {
	f.Add("{\"partitions\":[\n{\"topic\":\"a\",\"replicas\":[1,\"2\"]},null]}")
	f.Add("\xff{“")
	f.Fuzz(func(t *testing.T, text string) {
		entries, _ := Entries[sampleEntry]([]byte(text), "partitions")
		for _, entry := range entries {
			if entry.Line < 1 || entry.Line > strings.Count(text, "\n")+1 {
				t.Errorf("line %d is outside the file", entry.Line)
			}
		}
	})
}
