package routine

import (
	"errors"
	"slices"
	"testing"
)

func TestForEachUntilErrorBeginsNothingAfterAFailure(t *testing.T) {
	failure := errors.New("the second fails")
	var begun []int
	err := ForEachUntilError(5, 1, func(i int) error {
		if begun = append(begun, i); i > 0 {
			return failure
		}
		return nil
	})
	if !errors.Is(err, failure) || !slices.Equal(begun, []int{0, 1}) {
		t.Errorf("began %v, and returned %v", begun, err)
	}
}
