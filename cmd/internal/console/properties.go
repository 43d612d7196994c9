// Package console carries records between a cluster and lines of text, as Kafka's console
// producer and consumer do, and under the same properties.
package console

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-multierror"
)

// Warn tells the user of something that does not stop the work.
type Warn func(format string, args ...any)

// properties reads typed values, and collects every fault.
type properties struct {
	unread map[string]string
	faults *multierror.Error
}

func newProperties(values map[string]string) *properties {
	return &properties{unread: maps.Clone(values)}
}

func (p *properties) fault(format string, args ...any) {
	p.faults = multierror.Append(p.faults, fmt.Errorf(format, args...))
}

func (p *properties) take(name string) (value string, given bool) {
	value, given = p.unread[name]
	delete(p.unread, name)
	return value, given
}

// text keeps spaces, which may be the whole point of a separator.
func (p *properties) text(name, fallback string) string {
	if value, given := p.take(name); given {
		return value
	}
	return fallback
}

// choice returns one of the allowed values, the first being the default.
func (p *properties) choice(name string, allowed ...string) string {
	value := strings.ToLower(strings.TrimSpace(p.text(name, allowed[0])))
	if !slices.Contains(allowed, value) {
		p.fault("%s must be one of %s, not %q", name, strings.Join(allowed, ", "), value)
		return allowed[0]
	}
	return value
}

func (p *properties) flag(name string, fallback bool) bool {
	return p.choice(name, strconv.FormatBool(fallback), strconv.FormatBool(!fallback)) == "true"
}

func (p *properties) whole(name string, fallback, limit int64) int64 {
	text, given := p.take(name)
	if !given {
		return fallback
	}
	value, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || value < 0 || value > limit {
		p.fault("%s must be a number from 0 to %d, not %q", name, limit, text)
		return fallback
	}
	return value
}

func (p *properties) number(name string, fallback int32) int32 {
	return int32(p.whole(name, int64(fallback), math.MaxInt32))
}

// millis takes Java's longest time, which people write for "for ever", as the 24 days that the protocol can state.
func (p *properties) millis(name string, fallback time.Duration) time.Duration {
	return time.Duration(min(p.whole(name, fallback.Milliseconds(), math.MaxInt64), math.MaxInt32)) * time.Millisecond
}

// refuse is for properties that would change what is written or read, but need Java.
func (p *properties) refuse(names ...string) {
	for _, name := range names {
		if value, _ := p.take(name); value != "" {
			p.fault("%s=%s cannot be honoured here; leave it out", name, value)
		}
	}
}

func (p *properties) warnOfUnread(warn Warn) {
	for _, name := range slices.Sorted(maps.Keys(p.unread)) {
		warn("Warning: --property %s means nothing here, and is ignored.", name)
	}
}

// className drops the package, which has changed between Kafka's releases.
func className(name string) string {
	return strings.TrimSpace(name[strings.LastIndexAny(name, ".$")+1:])
}
