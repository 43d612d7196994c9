package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
)

// setting is one row of the table.
type setting struct {
	name  string // in a broker's file; empty if only topics have it
	topic string // as a topic's override; empty if only brokers have it
	// synonymOf names the setting that this one stands in for while that one
	// is unset. Among several, the first in the table wins.
	synonymOf string

	kind    kind
	preset  string // Kafka's default; empty if there is none
	allowed rule
	// topicAllowed replaces allowed for a topic's override.
	topicAllowed rule
	change       change
	// since is the first release of Kafka whose topics have the setting; zero if 2.8's do.
	since Release
	// inert says that nothing acts on the setting: it is checked and shown, and that is all.
	inert bool
	// into is a pointer to the field that takes the value, or a func(string) error.
	into any
	doc  string
}

// change is where a broker's setting can be made.
type change int

const (
	inFile change = iota
	inFileOrLive
	inFileOrPerBroker // live, but not as a default for all brokers
	liveOnly
)

type kind = kmsg.ConfigType

const (
	boolean = kmsg.ConfigTypeBoolean
	text    = kmsg.ConfigTypeString
	short   = kmsg.ConfigTypeShort
	integer = kmsg.ConfigTypeInt
	long    = kmsg.ConfigTypeLong
	double  = kmsg.ConfigTypeDouble
	list    = kmsg.ConfigTypeList
)

const (
	intMax  = "2147483647"
	longMax = "9223372036854775807"
)

// rule narrows a kind. The zero rule allows everything.
type rule struct {
	text   string
	allows func(value string) bool
}

func atLeast(least float64) rule {
	rule := between(least, math.Inf(1))
	rule.text = fmt.Sprintf("at least %v", least)
	return rule
}

func between(least, most float64) rule {
	return rule{fmt.Sprintf("%v to %v", least, most), func(value string) bool {
		number, err := strconv.ParseFloat(value, 64)
		return err == nil && least <= number && number <= most
	}}
}

func oneOf(choices ...string) rule {
	return rule{strings.Join(choices, " or "), func(value string) bool { return slices.Contains(choices, value) }}
}

func anyOf(choices ...string) rule {
	return rule{"any of " + strings.Join(choices, ", "), func(value string) bool {
		return !slices.ContainsFunc(SplitList(value), func(item string) bool { return !slices.Contains(choices, item) })
	}}
}

func (r rule) or(other rule) rule {
	return rule{r.text + " or " + other.text, func(value string) bool { return r.allows(value) || other.allows(value) }}
}

// check holds value, which was given under name, against the setting's kind and rule.
func (s *setting) check(name, value string) error {
	allowed := s.allowed
	if name == s.topic && s.topicAllowed.allows != nil {
		allowed = s.topicAllowed
	}
	err := checkKind(s.kind, value)
	if err == nil && allowed.allows != nil && !allowed.allows(value) {
		err = errors.New("expected " + allowed.text)
	}
	return invalid(name, value, err)
}

func invalid(name, value string, reason error) error {
	if reason == nil {
		return nil
	}
	return fmt.Errorf("%s cannot be %.200q: %w", name, value, reason)
}

var bitsOf = map[kind]int{short: 16, integer: 32, long: 64}

func checkKind(kind kind, value string) error {
	if bits, whole := bitsOf[kind]; whole {
		_, err := strconv.ParseInt(value, 10, bits)
		switch {
		case errors.Is(err, strconv.ErrRange):
			return fmt.Errorf("expected a whole number no larger than %d", int64(math.MaxInt64)>>(64-bits))
		case err != nil && strings.Contains(value, "#"):
			return errors.New("expected a whole number; a comment needs a line of its own")
		case err != nil:
			return errors.New("expected a whole number, with no unit")
		}
	}
	if kind == boolean && !strings.EqualFold(value, "true") && !strings.EqualFold(value, "false") {
		return errors.New("expected true or false")
	}
	if kind == double {
		if number, err := strconv.ParseFloat(value, 64); err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
			return errors.New("expected a number")
		}
	}
	return nil
}

// assign stores a value that has passed check. A duration's unit is the last word of the name it was given under.
func (s *setting) assign(name, value string) (err error) {
	switch field := s.into.(type) {
	case func(string) error:
		err = field(value)
	case *string:
		*field = value
	case *bool:
		*field = strings.EqualFold(value, "true")
	case *float64:
		*field, err = strconv.ParseFloat(value, 64)
	case *time.Duration:
		*field, err = parseDuration(value, unitOf(name))
	case *meta.BrokerID:
		*field, err = parseWhole[meta.BrokerID](value)
	case *int:
		*field, err = parseWhole[int](value)
	case *int8:
		*field, err = parseWhole[int8](value)
	case *int16:
		*field, err = parseWhole[int16](value)
	case *int32:
		*field, err = parseWhole[int32](value)
	case *int64:
		*field, err = parseWhole[int64](value)
	}
	return invalid(name, value, err)
}

// parsed fills a field whose type has a syntax of its own.
func parsed[T any](field *T, parse func(string) (T, error)) func(string) error {
	return func(value string) (err error) {
		*field, err = parse(value)
		return err
	}
}

func parseWhole[T ~int | ~int8 | ~int16 | ~int32 | ~int64](value string) (T, error) {
	number, err := strconv.ParseInt(value, 10, 64)
	return T(number), err
}

// parseDuration reads a negative count as Forever, which is what it means wherever one is allowed.
func parseDuration(value string, unit time.Duration) (time.Duration, error) {
	count, err := parseWhole[int64](value)
	if count < 0 || count > int64(Forever/unit) {
		return Forever, err
	}
	return time.Duration(count) * unit, err
}

var units = map[string]time.Duration{"seconds": time.Second, "minutes": time.Minute, "hours": time.Hour}

func unitOf(name string) time.Duration {
	return cmp.Or(units[name[strings.LastIndexByte(name, '.')+1:]], time.Millisecond)
}
