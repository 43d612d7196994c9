package render

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"klamm/daemon/client"
)

// unknown stands for a figure that could not be measured, and must never be taken for zero.
const unknown = "?"

// Size spells bytes.
func Size(bytes client.Figure) string {
	if !bytes.Known() {
		return unknown
	}
	return humanize.IBytes(uint64(max(math.Round(float64(bytes)), 0)))
}

// Rate spells bytes a second.
func Rate(bytesPerSecond client.Figure) string {
	if !bytesPerSecond.Known() {
		return unknown
	}
	return Size(bytesPerSecond) + "/s"
}

// Count spells a number in at most five characters: 0.4, 950, 12.3k.
func Count(count client.Figure) string {
	switch value := float64(count); {
	case !count.Known():
		return unknown
	case value < 9.95:
		return strconv.FormatFloat(math.Round(value*10)/10, 'f', -1, 64)
	case value < 9999.5:
		return strconv.FormatFloat(value, 'f', 0, 64)
	default:
		scaled, prefix := humanize.ComputeSI(value)
		if scaled < 99.95 {
			return fmt.Sprintf("%.1f%s", scaled, prefix)
		}
		return fmt.Sprintf("%.0f%s", scaled, prefix)
	}
}

// Percent spells a share.
func Percent(percent client.Figure) string {
	if !percent.Known() {
		return unknown
	}
	return fmt.Sprintf("%.0f%%", percent)
}

// Seconds spells a length of time in its two largest units.
func Seconds(seconds client.Figure) string {
	if !seconds.Known() {
		return unknown
	}
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	switch whole := int64(max(seconds, 0)); {
	case whole < minute:
		return fmt.Sprintf("%ds", whole)
	case whole < hour:
		return fmt.Sprintf("%dm%02ds", whole/minute, whole%minute)
	case whole < day:
		return fmt.Sprintf("%dh%02dm", whole/hour, whole%hour/minute)
	default:
		return fmt.Sprintf("%dd%02dh", whole/day, whole%day/hour)
	}
}

// Age spells the time since a moment.
func Age(moment, now time.Time) string { return Seconds(client.Figure(now.Sub(moment).Seconds())) }

// OrUnknown spells a text that may be unknown.
func OrUnknown(text *string) string {
	if text == nil {
		return unknown
	}
	return *text
}

func localTime(moment time.Time) string { return moment.Local().Format(time.DateTime) }
