package config

import (
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Difference is a setting that a running broker has at another value than this one would.
type Difference struct {
	Name string
	// Running and Ours are empty for a setting that is unset, and Hidden for a secret that is set.
	Running, Ours string
	// ByDefault means that neither broker sets it, and their releases have different defaults.
	ByDefault bool
}

// Hidden stands for a value that is not to be shown.
const Hidden = "(secret)"

// Differences holds b against what a running broker's DescribeConfigs gave. It leaves out the settings that have no
// effect here, and those that a registration shows better.
func (b *Broker) Differences(running []Entry) (differences []Difference) {
	ours := map[string]Entry{}
	for _, entry := range b.Describe() {
		ours[entry.Name] = entry
	}
	for _, theirs := range running {
		own, described := ours[theirs.Name]
		byDefault := !sets(theirs) && (!described || !sets(own))
		switch row := catalog.broker[theirs.Name]; {
		case slices.Contains(inRegistration, theirs.Name) || slices.Contains(hostAndPortSettings, theirs.Name):
		case row == nil && (byDefault || !b.heedsSecurity(theirs.Name) && !isGuarded(theirs.Name)):
		case row != nil && (row.inert || row.change == liveOnly):
		case theirs.IsSensitive || own.IsSensitive || row == nil && secretPattern.MatchString(theirs.Name):
			if sets(theirs) && (!described || !sets(own)) {
				differences = append(differences, Difference{Name: theirs.Name, Running: Hidden})
			}
		case row == nil && !sets(theirs), byDefault && (valueOf(theirs) == "" || valueOf(own) == ""):
			// One of them does not say what it falls back on.
		case !sameValue(valueOf(theirs), valueOf(own)):
			differences = append(differences, Difference{theirs.Name, valueOf(theirs), valueOf(own), byDefault})
		}
	}
	slices.SortFunc(differences, func(a, b Difference) int { return strings.Compare(a.Name, b.Name) })
	return differences
}

var inRegistration = []string{"advertised.listeners", "broker.id", "broker.rack", "node.id"}

// isGuarded is true of the settings without a row whose use would be noticed.
func isGuarded(name string) bool {
	return slices.ContainsFunc(slices.Concat(safeguards, noticeable), func(row safeguard) bool { return names(name, row.name) })
}

// sets reports whether the entry's own name is set anywhere. Its source alone may be that of a synonym.
func sets(entry Entry) bool {
	return slices.ContainsFunc(entry.ConfigSynonyms, func(synonym kmsg.DescribeConfigsResponseResourceConfigConfigSynonym) bool {
		return synonym.Name == entry.Name && synonym.Source != kmsg.ConfigSourceDefaultConfig
	})
}

func valueOf(entry Entry) string {
	if entry.Value == nil {
		return ""
	}
	return *entry.Value
}

// sameValue sees through Kafka's writing out anew what it has parsed.
func sameValue(a, b string) bool {
	items := func(list string) []string { return slices.Sorted(slices.Values(SplitList(list))) }
	return slices.EqualFunc(items(a), items(b), func(a, b string) bool {
		wholeA, errA := strconv.ParseInt(a, 10, 64)
		wholeB, errB := strconv.ParseInt(b, 10, 64)
		if errA == nil && errB == nil {
			return wholeA == wholeB
		}
		realA, errA := strconv.ParseFloat(a, 64)
		realB, errB := strconv.ParseFloat(b, 64)
		return errA == nil && errB == nil && realA == realB || a == b || isTrue(a) && isTrue(b) || strings.EqualFold(a, "false") && strings.EqualFold(b, "false")
	})
}

// ProtocolOf reads inter.broker.protocol.version among a running broker's settings. It fails for one that Klamm cannot join.
func ProtocolOf(running []Entry) (Release, error) {
	const name = "inter.broker.protocol.version"
	for _, entry := range running {
		if entry.Name == name {
			release, err := parseProtocolRelease(valueOf(entry))
			return release, invalid(name, valueOf(entry), err)
		}
	}
	return UnknownRelease, nil
}
