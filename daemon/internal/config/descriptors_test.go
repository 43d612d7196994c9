package config

import "testing"

func TestDescriptorsAreDividedAsTheManualSays(t *testing.T) {
	for limit, want := range map[int]Descriptors{256: {128, 64, 8}, 1024: {512, 384, 16}, 131072: {65536, 49152, 2048}} {
		if got := divideDescriptors(limit); got != want {
			t.Errorf("of %d: got %+v, want %+v", limit, got, want)
		}
	}
	if got, want := divideDescriptors(1024).SharedBy(4), (Descriptors{128, 96, 4}); got != want {
		t.Errorf("for one of four brokers: got %+v, want %+v", got, want)
	}
}
