package main

import (
	"testing"
	"testing/fstest"
)

func TestGarbageIsFoundWhereverItLies(t *testing.T) {
	for folder, want := range map[string]string{
		"min-isr-1-0":                               "",
		"__consumer_offsets-1":                      "",
		"klamm+aside-0/T-displaced/min-isr-1-0":     "",
		"klamm+aside-0/T-truncated/plain-1":         "",
		"plain-1":                                   "garbage",
		"__consumer_offsets-2":                      "garbage",
		"plain-1.0af3-delete":                       "garbage",
		"plain-1.0af3-future":                       "garbage",
		"klamm+aside-0/T-displaced/plain-1":         "garbage",
		"scratch-3-0":                               "garbage",
		"klamm+aside-0/T-truncated/scratch-3-0":     "garbage",
		"klamm+aside-0/20260101T000000/scratch-3-0": "garbage",
	} {
		t.Run(folder, func(t *testing.T) {
			found, err := checkGarbage(fstest.MapFS{folder + "/00000000000000000000.log": {}}, "logs", []string{"min-isr-1-0", "__consumer_offsets-1"})
			if err != nil {
				t.Fatal(err)
			}
			wantKind(t, found, want)
		})
	}
}
