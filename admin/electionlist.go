package admin

import (
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/go-multierror"

	"klamm/daemon/client"
	"klamm/daemon/textfile"
)

// ReadElectionList reads Kafka's election file: {"partitions":[{"topic":"a","partition":0}]}.
// If some entries are faulty, it returns the others along with the error.
func ReadElectionList(r io.Reader) ([]client.Partition, error) {
	text, err := textfile.Read(r)
	if err != nil {
		return nil, err
	}
	entries, err := textfile.Entries[client.Partition](text, "partitions")
	if err != nil {
		return nil, err
	}
	if len(entries) == 0 {
		return nil, errors.New(`the list "partitions" is empty; name at least one`)
	}
	partitions := []client.Partition{}
	lines := map[client.Partition]int{}
	var faults *multierror.Error
	for _, entry := range entries {
		switch first, repeated := lines[entry.Value]; {
		case len(entry.Faults) > 0:
			faults = multierror.Append(faults, entry.Faults...)
		case repeated:
			faults = multierror.Append(faults, fmt.Errorf("line %d: %s is a duplicate of the entry on line %d; remove one", entry.Line, entry.Value, first))
		default:
			partitions, lines[entry.Value] = append(partitions, entry.Value), entry.Line
		}
	}
	return partitions, faults.ErrorOrNil()
}
