package admin

import (
	"fmt"
	"io"

	"github.com/hashicorp/go-multierror"

	"klamm/daemon/client"
	"klamm/daemon/textfile"
)

// ReadElectionList reads Kafka's election file: {"partitions":[{"topic":"a","partition":0}]}.
// If some entries are faulty, it returns the others along with the error. An empty list is not nil, so it selects no partition.
func ReadElectionList(r io.Reader) ([]client.Partition, error) {
	return readPartitionList(r, func(partition client.Partition) client.Partition { return partition })
}

// readPartitionList reads a file with one entry for each of some partitions.
func readPartitionList[T any](r io.Reader, partitionOf func(T) client.Partition) ([]T, error) {
	text, err := textfile.Read(r)
	if err != nil {
		return nil, err
	}
	entries, err := textfile.Entries[T](text, "partitions")
	if err != nil {
		return nil, err
	}
	partitions := []T{}
	lines := map[client.Partition]int{}
	var faults *multierror.Error
	for _, entry := range entries {
		partition := partitionOf(entry.Value)
		switch first, repeated := lines[partition]; {
		case len(entry.Faults) > 0:
			faults = multierror.Append(faults, entry.Faults...)
		case repeated:
			faults = multierror.Append(faults, fmt.Errorf("line %d: %s is a duplicate of the entry on line %d; remove one", entry.Line, partition, first))
		default:
			partitions, lines[partition] = append(partitions, entry.Value), entry.Line
		}
	}
	return partitions, faults.ErrorOrNil()
}
