package cli

import (
	"testing"
	"time"
)

func TestResetTimes(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"P1DT2H30M": 26*time.Hour + 30*time.Minute, "pt0.5s": 500 * time.Millisecond, "P2D": 48 * time.Hour, "90m": 90 * time.Minute,
		"P": -1, "PT": -1, "P1M": -1, "-1h": -1, "60": -1,
	} {
		if got, err := parsePeriod(text); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("%s: got %s, %v; want %s", text, got, err, want)
		}
	}
	for _, text := range []string{"1970-01-01T01:00:00.250", "1970-01-01T01:00:00.250Z", "1970-01-01T02:00:00.250+01:00", "1970-01-01T00:00:00.250-0100", "1970-01-01T03:00:00.250+02"} {
		if got, err := parseDatetime(text); err != nil || got.UnixMilli() != 3_600_250 {
			t.Errorf("%s: got %s, %v", text, got, err)
		}
	}
}
