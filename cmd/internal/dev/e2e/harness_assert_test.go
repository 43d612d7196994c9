package e2e

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"klamm/cmd/internal/dev/testbed"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	must(t, differs(what, got, want))
}

// differs is equal for the inside of eventually.
func differs[T any](what string, got, want T) error {
	if reflect.DeepEqual(got, want) {
		return nil
	}
	return fmt.Errorf("%s: got %+v, want %+v", what, got, want)
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("missing %q in:\n%s", part, text)
		}
	}
}

func lacks(t *testing.T, text, part string) {
	t.Helper()
	if strings.Contains(text, part) {
		t.Fatalf("unexpected %q in:\n%s", part, text)
	}
}

func matches(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Fatalf("no match of %q in:\n%s", pattern, text)
	}
}

func failsWith(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

// sameValues is equal for long lists: it shows only where they part.
func sameValues(t *testing.T, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("record %d is %.40q, want %.40q (got %d records, want %d)", i, got[i], want[i], len(got), len(want))
		}
	}
	equal(t, "number of records", len(got), len(want))
}

// patiently returns the context for one step of a test.
func patiently(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// eventually waits until check returns nil.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	must(t, testbed.Until(patiently(t), check))
}

func awaitGone(t *testing.T, path string) {
	t.Helper()
	eventually(t, func() error {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			return errors.Join(fmt.Errorf("%s is still there", path), err)
		}
		return nil
	})
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

var crash = regexp.MustCompile(`(?m)^(WARNING: DATA RACE|panic: |fatal error: )|goroutine \d+ \[`)

// crashIn reports a data race or a stack trace in a process's output.
func crashIn(outputPath string) error {
	output, err := os.ReadFile(outputPath)
	if at := crash.FindIndex(output); at != nil {
		return fmt.Errorf("%s shows a crash:\n%.6000s", outputPath, output[at[0]:])
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// reviewOutput fails the test if a process crashed, and shows the end of its output if the test failed.
func reviewOutput(t *testing.T, outputPath string) {
	if err := crashIn(outputPath); err != nil {
		t.Error(err)
	}
	if t.Failed() {
		t.Logf("end of %s:\n%s", outputPath, testbed.Tail(outputPath, 40))
	}
}
