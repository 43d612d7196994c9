package manifest

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

type unit struct {
	name string
	size int64
}

// The largest come first, as Export prefers them. Nothing here can be taken for months, or for bits.
var (
	timeUnits = []unit{{"d", 86_400_000}, {"h", 3_600_000}, {"m", 60_000}, {"s", 1000}, {"ms", 1}, {"w", 604_800_000}}
	sizeUnits = []unit{{"TiB", 1 << 40}, {"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10}, {"TB", 1e12}, {"GB", 1e9}, {"MB", 1e6}, {"kB", 1e3}, {"KB", 1e3}, {"B", 1}}
)

var withUnit = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?([A-Za-z]+)$`)

func unitsOf(setting string) []unit {
	switch {
	case strings.HasSuffix(setting, ".ms"):
		return timeUnits
	case strings.Contains(setting, "bytes"), strings.HasSuffix(setting, "_byte_rate"), strings.HasSuffix(setting, ".buffer.size"):
		return sizeUnits
	}
	return nil
}

// inBaseUnit turns 7d into milliseconds and 10GiB into bytes. Any other value is for the cluster to judge.
func inBaseUnit(setting, value string) (string, error) {
	units, parts := unitsOf(setting), withUnit.FindStringSubmatch(value)
	if units == nil || parts == nil {
		return value, nil
	}
	var names []string
	for _, u := range units {
		if names = append(names, u.name); u.name != parts[2] {
			continue
		}
		amount, _ := new(big.Rat).SetString(parts[1]) // The pattern admits only numbers.
		if amount.Mul(amount, big.NewRat(u.size, 1)); !amount.IsInt() || !amount.Num().IsInt64() {
			return "", fmt.Errorf("%s cannot be %s: that is no whole number of at most %d", setting, value, int64(math.MaxInt64))
		}
		return amount.Num().String(), nil
	}
	return "", fmt.Errorf("%s cannot be %s: its units are %s", setting, value, strings.Join(names, ", "))
}

// Readable gives a setting's value in the largest unit that states it exactly, as a cluster file may: 7d, or 10GiB.
func Readable(setting, value string) string {
	number, err := strconv.ParseInt(value, 10, 64)
	for _, u := range unitsOf(setting) {
		if err == nil && number > 0 && u.size > 1 && number%u.size == 0 {
			return fmt.Sprint(number/u.size, u.name)
		}
	}
	return value
}
