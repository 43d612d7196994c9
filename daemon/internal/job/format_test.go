package job

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestMarksSurviveTheirTextAndNeverGrow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		marks := MoveStates(rapid.SliceOf(rapid.SampledFrom(everyMoveState)).Draw(t, "marks"))
		text, err := marks.MarshalText()
		var read MoveStates
		if err != nil || read.UnmarshalText(text) != nil || !slices.Equal(read, marks) || len(text) > len(marks) {
			t.Fatalf("%s became %s, then %s: %v", marks, text, read, err)
		}
	})
}

func TestBadMarksAreRefused(t *testing.T) {
	for _, text := range []string{"3", "2w?", "-1w", "900000wd", "99999999999999999999w"} {
		if err := new(MoveStates).UnmarshalText([]byte(text)); err == nil {
			t.Errorf("%q was read", text)
		}
	}
}
