package reassign

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/hashicorp/go-multierror"

	"klamm/daemon/client"
	"klamm/daemon/textfile"
)

// printedAroundPlans is how the lines start that --generate and --execute print around a
// plan, and that get saved with it.
var printedAroundPlans = []string{
	"Current partition replica assignment",
	"Proposed partition reassignment configuration",
	"Save this to use as the --reassignment-json-file",
	"Successfully started ",
	"The inter-broker throttle limit was set",
	"The replica-alter-dir throttle limit was set",
	"Warning: ",
	"Job ",
}

// ErrEmptyPlan is what ReadPlan returns for a sound file that names no partition.
var ErrEmptyPlan = errors.New(`the list "partitions" is empty, so there is nothing to move`)

// ReadPlan reads Kafka's reassignment file. If some entries are faulty, it returns the others
// along with the error, so that a dry run can find their faults too.
func ReadPlan(r io.Reader) (Plan, error) {
	text, err := textfile.Read(r)
	if err != nil {
		return Plan{}, err
	}
	entries, err := textfile.Entries[Assignment](withoutProse(text), "partitions")
	if err != nil {
		return Plan{}, err
	}
	if len(entries) == 0 {
		return Plan{}, ErrEmptyPlan
	}
	plan := newPlan()
	lines := map[client.Partition]int{}
	var faults *multierror.Error
	for _, entry := range entries {
		found := entryFaults(entry)
		if first, repeated := lines[entry.Value.Partition]; repeated && len(entry.Faults) == 0 {
			found = append(found, fmt.Errorf("line %d: %s is a duplicate of the entry on line %d; remove one", entry.Line, entry.Value.Partition, first))
		} else if len(entry.Faults) == 0 {
			lines[entry.Value.Partition] = entry.Line
		}
		if len(found) == 0 {
			plan.Partitions = append(plan.Partitions, entry.Value)
		}
		faults = multierror.Append(faults, found...)
	}
	return plan, faults.ErrorOrNil()
}

// entryFaults names the partition as well as the line, because many plans are one long line.
func entryFaults(entry textfile.Entry[Assignment]) []error {
	var faults []error
	for _, fault := range entry.Faults {
		if entry.Value.Topic != "" && entry.Read("partition") {
			fault = fmt.Errorf("%w (in the entry for %s)", fault, entry.Value.Partition)
		} else if entry.Value.Topic != "" {
			fault = fmt.Errorf("%w (in an entry for topic %s)", fault, entry.Value.Topic)
		}
		faults = append(faults, fault)
	}
	if len(faults) > 0 {
		return faults
	}
	for _, fault := range entry.Value.faults() {
		faults = append(faults, fmt.Errorf("line %d: %w", entry.Line, fault))
	}
	return faults
}

// withoutProse empties the lines that are not part of a plan, keeping line numbers.
func withoutProse(text []byte) []byte {
	kept := make([]byte, 0, len(text))
	for line := range bytes.Lines(text) {
		trimmed := bytes.TrimSpace(line)
		if slices.ContainsFunc(printedAroundPlans, func(start string) bool { return bytes.HasPrefix(trimmed, []byte(start)) }) {
			// A terminal may have joined a heading and its plan.
			_, document, joined := bytes.Cut(line, []byte("{"))
			if line = []byte("\n"); joined {
				line = append([]byte("{"), document...)
			}
		}
		kept = append(kept, line...)
	}
	return kept
}

// ReadTopics reads Kafka's file of topics to move: {"topics":[{"topic":"a"}]}. If some entries
// are faulty, it returns the others along with the error.
func ReadTopics(r io.Reader) ([]string, error) {
	text, err := textfile.Read(r)
	if err != nil {
		return nil, err
	}
	entries, err := textfile.Entries[struct {
		Topic string `json:"topic"`
	}](text, "topics")
	if err != nil {
		return nil, err
	}
	if len(entries) == 0 {
		return nil, errors.New(`the list "topics" is empty; name at least one`)
	}
	var topics []string
	lines := map[string]int{}
	var faults *multierror.Error
	for _, entry := range entries {
		switch first, repeated := lines[entry.Value.Topic]; {
		case len(entry.Faults) > 0:
			faults = multierror.Append(faults, entry.Faults...)
		case repeated:
			faults = multierror.Append(faults, fmt.Errorf("line %d: topic %s is a duplicate of the entry on line %d; remove one", entry.Line, entry.Value.Topic, first))
		default:
			topics, lines[entry.Value.Topic] = append(topics, entry.Value.Topic), entry.Line
		}
	}
	return topics, faults.ErrorOrNil()
}
