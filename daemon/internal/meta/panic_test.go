package meta

import (
	"errors"
	"strings"
	"testing"
)

func TestAContainedPanicNamesItsPlaceOnOneLine(t *testing.T) {
	err := Contain(func() error { panic("a bug") })
	if !errors.Is(err, ErrInternal) || !strings.Contains(err.Error(), "a bug, at panic_test.go:") || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %v", err)
	}
}
