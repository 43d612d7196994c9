package config

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
)

// Release is a minor release of Kafka, as inter.broker.protocol.version names it. Later ones are greater.
type Release int

// The releases whose brokers can share a cluster with ours.
const (
	Kafka28 Release = 208
	Kafka30 Release = 300 + iota - 1
	Kafka31
	Kafka32
	Kafka33
	Kafka34
	Kafka35
	Kafka36
	Kafka37
	Kafka38
	Kafka39
)

// UnknownRelease stands for that of a cluster whose brokers have not said theirs.
const UnknownRelease Release = 0

// OldestRelease returns the oldest among values of inter.broker.protocol.version. It passes over those that it cannot read.
func OldestRelease(versions []string) Release {
	oldest := UnknownRelease
	for _, version := range versions {
		if release, err := parseProtocolRelease(version); err == nil && (oldest == UnknownRelease || release < oldest) {
			oldest = release
		}
	}
	return oldest
}

func (r Release) String() string { return fmt.Sprintf("%d.%d", r/100, r%100) }

var releasePattern = regexp.MustCompile(`^(\d)\.(\d{1,2})(\.\d+)*(-IV\d)?$`)

// parseRelease reads 3.9, 3.9.1 and 3.9-IV0 alike.
func parseRelease(text string) (Release, error) {
	parts := releasePattern.FindStringSubmatch(text)
	if parts == nil {
		return 0, errors.New("expected a Kafka release such as 3.9")
	}
	minor, err := strconv.Atoi(parts[2])
	return Release(int(parts[1][0]-'0')*100 + minor), err
}

func parseProtocolRelease(text string) (Release, error) {
	release, err := parseRelease(text)
	if err == nil && release != Kafka28 && (release < Kafka30 || release > Kafka39) {
		err = fmt.Errorf("expected %v, or %v to %v; raise it on an older cluster before adding this broker", Kafka28, Kafka30, Kafka39)
	}
	return release, err
}
