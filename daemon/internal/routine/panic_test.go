package routine

import (
	"errors"
	"slices"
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

func TestForEachGoesOnAfterAnError(t *testing.T) {
	failure, calls := errors.New("failed"), make([]int, 100)
	err := ForEach(len(calls), 3, func(i int) error {
		if calls[i]++; i == 1 {
			return failure
		}
		return nil
	})
	if !errors.Is(err, failure) || slices.Min(calls) != 1 || slices.Max(calls) != 1 {
		t.Errorf("got %v after the calls %v", err, calls)
	}
}
