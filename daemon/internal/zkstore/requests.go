package zkstore

import (
	"maps"
	"slices"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
)

// partitionsJSON is the shape of the /admin requests and of ISR change notices.
type partitionsJSON struct {
	Version    int             `json:"version"`
	Partitions []partitionJSON `json:"partitions"`
}

type partitionJSON struct {
	Topic    string     `json:"topic"`
	Index    *int32     `json:"partition"`
	Replicas brokerList `json:"replicas,omitempty"`
}

func (p partitionJSON) id() meta.PartitionID {
	return meta.PartitionID{Topic: p.Topic, Index: *p.Index}
}

func decodePartitions(what string, data []byte) ([]partitionJSON, error) {
	var document partitionsJSON
	if err := decode(what, data, &document); err != nil {
		return nil, err
	}
	if document.Partitions == nil {
		return nil, malformed(what, `it has no "partitions"`)
	}
	for i, entry := range document.Partitions {
		if entry.Topic == "" || entry.Index == nil {
			return nil, malformed(what, `entry %d needs a "topic" and a "partition"`, i+1)
		}
	}
	return document.Partitions, nil
}

// EncodeReassignment writes the data of ReassignPath.
func EncodeReassignment(targets map[meta.PartitionID][]meta.BrokerID) []byte {
	entries := make([]partitionJSON, 0, len(targets))
	for _, p := range slices.SortedFunc(maps.Keys(targets), meta.PartitionID.Compare) {
		entries = append(entries, partitionJSON{Topic: p.Topic, Index: &p.Index, Replicas: targets[p]})
	}
	return encode(partitionsJSON{Version: 1, Partitions: entries})
}

// DecodeReassignment reads ReassignPath. The partitions and brokers that it names need not exist.
func DecodeReassignment(data []byte) (map[meta.PartitionID][]meta.BrokerID, error) {
	const what = "reassignment request"
	entries, err := decodePartitions(what, data)
	if err != nil {
		return nil, err
	}
	targets := make(map[meta.PartitionID][]meta.BrokerID, len(entries))
	for _, entry := range entries {
		if err := rules.CheckReplicas(entry.Replicas); err != nil {
			return nil, malformed(what, "%s: %s", entry.id(), rules.Brief(err))
		}
		targets[entry.id()] = entry.Replicas
	}
	return targets, nil
}

// EncodePartitionList writes the data of PreferredElectionPath.
func EncodePartitionList(partitions []meta.PartitionID) []byte {
	entries := meta.Map(partitions, func(p meta.PartitionID) partitionJSON { return partitionJSON{Topic: p.Topic, Index: &p.Index} })
	return encode(partitionsJSON{Version: 1, Partitions: entries})
}

// DecodePartitionList reads PreferredElectionPath or a child of ISRChangesPath. The result is sorted and has no repeats.
func DecodePartitionList(data []byte) ([]meta.PartitionID, error) {
	entries, err := decodePartitions("partition list", data)
	if err != nil {
		return nil, err
	}
	partitions := meta.Map(entries, partitionJSON.id)
	slices.SortFunc(partitions, meta.PartitionID.Compare)
	return slices.Compact(partitions), nil
}
