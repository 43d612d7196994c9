package quota

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"klamm/daemon/internal/meta"
)

// Kind is what a quota limits.
type Kind int

// The kinds. Those before Connections are of users and client ids.
const (
	Produce     Kind = iota // bytes of requests
	Fetch                   // bytes of responses
	RequestTime             // hundredths of a second, so that the rate is a percentage
	Mutations               // partitions created or deleted
	Connections             // connections accepted
	kindCount
)

var kinds = [kindCount]struct {
	name string
	bits int // of a whole number; 0 if there may be a fraction
}{
	Produce:     {"producer_byte_rate", 64},
	Fetch:       {"consumer_byte_rate", 64},
	RequestTime: {"request_percentage", 0},
	Mutations:   {"controller_mutation_rate", 0},
	Connections: {"connection_creation_rate", 32},
}

// String is the quota's name in znodes and requests.
func (k Kind) String() string { return kinds[k].name }

// Kind finds, by its name, one of the quotas that the entity can have.
func (e Entity) Kind(name string) (Kind, error) {
	kinds := e.Kinds()
	if i := slices.IndexFunc(kinds, func(kind Kind) bool { return kind.String() == name }); i >= 0 {
		return kinds[i], nil
	}
	return 0, fmt.Errorf("%.100q is none of this entity's quotas, which are %s", name, strings.Join(meta.Map(kinds, Kind.String), ", "))
}

// Encode writes a rate as Kafka stores it, or says why it cannot be stored.
func (k Kind) Encode(rate float64) (string, error) {
	const tolerance = 1e-6 // Kafka's, since requests carry whole numbers as floating point too
	bits, whole := kinds[k].bits, math.Round(rate)
	largest := int64(math.MaxInt64) >> (64 - max(bits, 1))
	switch {
	case math.IsNaN(rate) || math.IsInf(rate, 0):
		return "", fmt.Errorf("%v must be a finite number; to lift the limit, delete it", k)
	case bits == 0:
		return strconv.FormatFloat(rate, 'f', -1, 64), nil
	case math.Abs(rate-whole) > tolerance || math.Abs(whole) > float64(largest):
		return "", fmt.Errorf("%v must be a whole number no larger than %d, not %v", k, largest, rate)
	case k == Connections && whole < 0:
		return "", fmt.Errorf("%v must be at least 0, not %v", k, rate)
	case whole == float64(largest): // as floating point, the largest of 64 bits is one too large
		return strconv.FormatInt(largest, 10), nil
	}
	return strconv.FormatInt(int64(whole), 10), nil
}

// Parse reads a rate as an operator writes it, and returns it as it would be stored.
func (k Kind) Parse(text string) (float64, error) {
	rate, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil {
		return 0, fmt.Errorf("%v must be a number, with no unit", k)
	}
	if text, err = k.Encode(rate); err != nil {
		return 0, err
	}
	return strconv.ParseFloat(text, 64)
}

// Rates is an entity's quotas, each in its kind's unit a second.
type Rates map[Kind]float64

// Decode picks the entity's quotas from among its stored overrides. It returns those that it can read, and the faults of the rest.
func (e Entity) Decode(overrides map[string]string) (Rates, error) {
	rates := Rates{}
	var faults []error
	for _, kind := range e.Kinds() {
		text, set := overrides[kind.String()]
		if rate, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil {
			rates[kind] = rate
		} else if set {
			faults = append(faults, fmt.Errorf("%v is %.40q, which is no number; set it again or delete it", kind, text))
		}
	}
	return rates, errors.Join(faults...)
}

// Limits reports whether a rate holds anybody back. Kafka stores byte rates of 0 and negative rates, but its
// arithmetic makes no throttle time of them. Such a quota still takes precedence, and so exempts a client from a default.
func (k Kind) Limits(rate float64) bool {
	switch k {
	case Produce, Fetch:
		return 0 < rate && rate < math.MaxInt64
	case RequestTime:
		return 0 <= rate && rate < math.MaxInt32
	}
	return rate < math.MaxInt32
}
