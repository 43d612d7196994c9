package controller

import (
	"slices"
	"testing"
)

func TestASlabsPiecesNeverOverlapAndStartAsZeros(t *testing.T) {
	var numbers slab[int]
	for range 3 {
		var pieces [][]int
		for count := range 20 {
			piece := numbers.take(count)
			if piece == nil || !slices.Equal(piece, make([]int, count)) {
				t.Fatalf("a piece of %d is %#v", count, piece)
			}
			copy(piece, slices.Repeat([]int{count}, count))
			pieces = append(pieces, piece)
		}
		for count, piece := range pieces {
			if !slices.Equal(piece, slices.Repeat([]int{count}, count)) {
				t.Fatalf("the piece of %d became %v", count, piece)
			}
		}
		numbers.reset()
	}
}
