// Package auth determines who is at the far end of a connection, by TLS and SASL, and what they may do, by ACLs.
//
// Its errors never quote a secret. A check reads an immutable snapshot of the ACLs, so requests take no lock. Its two
// locks, for replacing that snapshot and for reloading certificates, are never held together.
package auth

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Properties looks up one of Kafka's settings. An empty value may differ from an unset one.
type Properties func(name string) (value string, set bool)

// PropertiesOf looks settings up in a map.
func PropertiesOf(entries map[string]string) Properties {
	return func(name string) (string, bool) {
		value, set := entries[name]
		return strings.TrimSpace(value), set
	}
}

func (p Properties) get(name string) string {
	value, _ := p(name)
	return value
}

func (p Properties) under(prefix string) Properties {
	return func(name string) (string, bool) { return p(prefix + name) }
}

// flag is false if unset. A misspelt "true" is an error, lest it turn a protection off.
func (p Properties) flag(name string) (bool, error) {
	switch value := p.get(name); strings.ToLower(value) {
	case "true":
		return true, nil
	case "false", "":
		return false, nil
	default:
		return false, fmt.Errorf("%s cannot be %q: expected true or false", name, value)
	}
}

func (p Properties) count(name string, preset int64) (int64, error) {
	value := p.get(name)
	if value == "" {
		return preset, nil
	}
	count, err := strconv.ParseInt(value, 10, 64)
	if err != nil || count < 0 {
		return 0, fmt.Errorf("%s cannot be %q: expected a whole number that is not negative", name, value)
	}
	return count, nil
}

func (p Properties) millis(name string, preset time.Duration) (time.Duration, error) {
	const century = 100 * 365 * 24 * time.Hour
	count, err := p.count(name, preset.Milliseconds())
	return time.Duration(min(count, century.Milliseconds())) * time.Millisecond, err
}

// within says of each fault in err whose it is.
func within(owner string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %s", owner, strings.ReplaceAll(err.Error(), "\n", "\n"+owner+": "))
}
