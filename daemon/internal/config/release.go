package config

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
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

const (
	messageFormatSetting = "message.format.version"
	messageFormatPreset  = "3.0-IV1"
)

// lastRevisions gives for each release of Kafka the highest N of its versions RELEASE-IVN, or -1 if it has none.
var lastRevisions = map[string]int{
	"0.8.0": -1, "0.8.1": -1, "0.8.2": -1, "0.9.0": -1, "0.10.0": 1, "0.10.1": 2, "0.10.2": 0, "0.11.0": 2,
	"1.0": 0, "1.1": 0, "2.0": 1, "2.1": 2, "2.2": 1, "2.3": 1, "2.4": 1, "2.5": 0, "2.6": 0, "2.7": 2, "2.8": 1,
	"3.0": 1, "3.1": 0, "3.2": 0, "3.3": 3, "3.4": 0, "3.5": 2, "3.6": 2, "3.7": 4, "3.8": 0, "3.9": 0,
}

// parseMessageFormat returns the release that a message.format.version names, if Kafka 3.9 knows that version.
func parseMessageFormat(text string) (Release, error) {
	// Kafka reads two numbers, or three before 1.0, and ignores any that follow.
	parts, significant := strings.Split(text, "."), 2
	if parts[0] == "0" {
		significant = 3
	}
	name, revision, revised := strings.Cut(strings.Join(parts[:min(len(parts), significant)], "."), "-IV")
	last, known := lastRevisions[name]
	if !known || revised && (len(revision) != 1 || int(revision[0]-'0') > last) {
		return 0, errors.New("expected a version that Kafka has had, such as 2.8 or 2.8-IV1")
	}
	return parseRelease(text)
}

// messageFormat is the release's own default for message.format.version. Every one means format 2.
func (r Release) messageFormat() string {
	if r >= Kafka30 {
		return messageFormatPreset
	}
	return fmt.Sprintf("%v-IV%d", Kafka28, lastRevisions[Kafka28.String()])
}
