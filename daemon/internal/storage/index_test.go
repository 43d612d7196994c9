package storage

import (
	"encoding/binary"
	"fmt"
	"runtime/debug"
	"slices"
	"testing"
)

func TestAnIndexIsSearchedRightWhicheverPageWasReadLast(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // or the page might be gone
	x := &newRig(t, nil).fill(0).active().offsets
	var keys []uint64
	extend := func(count int, step uint64) {
		for range count {
			keys = append(keys, step)
			if last := len(keys) - 1; last > 0 {
				keys[last] += keys[last-1]
			}
			x.add(binary.BigEndian.AppendUint64(nil, keys[len(keys)-1]))
		}
		check(t, x.store())
	}
	search := func(limits ...uint64) {
		for _, limit := range limits {
			got, _, err := x.search(func(entry []byte) bool { return binary.BigEndian.Uint64(entry) < limit })
			check(t, err)
			want, _ := slices.BinarySearch(keys, limit)
			equal(t, fmt.Sprint("entries below ", limit), got, want)
		}
	}
	extend(2000, 1)
	search(0, 1, 2, 511, 512, 513, 514, 1500, 700, 1999, 5000)
	extend(100, 1)
	search(2050, 5000, 1900)
	x.keep(1800)
	keys = keys[:1800]
	extend(300, 10)
	search(1900, 3000)
}
