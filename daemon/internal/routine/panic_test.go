package routine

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

func TestAMembersPanicEndsItsGroupAndBecomesTheOwners(t *testing.T) {
	err := Contain(func() error {
		group, ctx := NewGroupContext(t.Context(), Unlimited)
		group.Go(func() error { <-ctx.Done(); return nil })
		group.Go(func() error { panic("a bug") })
		t.Errorf("Wait returned %v", group.Wait())
		return nil
	})
	if !errors.Is(err, ErrInternal) || !strings.HasPrefix(err.Error(), ErrInternal.Error()+": a bug, at panic_test.go:") {
		t.Errorf("got %v", err)
	}
}
