package load

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"

	"klamm/daemon/internal/meta"
)

// Report is the document that answers DescribeLoad.
type Report struct {
	Version    string         `json:"version"` // Klamm's
	Partitions PartitionRates `json:"partitions"`
	Clients    []ClientRates  `json:"clients"`
}

// ClientRates is one client's traffic.
type ClientRates struct {
	Client
	Rates Rates `json:"rates"`
}

// Report has the rates as they are now.
func (m *Meter) Report(version string) Report {
	return Report{Version: version, Partitions: m.Partitions(), Clients: m.Clients()}
}

// PartitionRates has the partitions that are not idle. As JSON it has, for each topic, bytes with a row for each partition:
// its index and then its rates, in four bytes each. Numbers in text would cost a dashboard most of its time.
type PartitionRates map[meta.PartitionID]Rates

const rowBytes = 4 * (1 + int(measures))

// MarshalJSON implements json.Marshaler.
func (p PartitionRates) MarshalJSON() ([]byte, error) {
	topics := map[string][]byte{}
	for id, rates := range p {
		rows := binary.BigEndian.AppendUint32(topics[id.Topic], uint32(id.Index))
		for _, rate := range rates {
			rows = binary.BigEndian.AppendUint32(rows, math.Float32bits(float32(rate)))
		}
		topics[id.Topic] = rows
	}
	return json.Marshal(topics)
}

// UnmarshalJSON implements json.Unmarshaler.
func (p *PartitionRates) UnmarshalJSON(data []byte) error {
	var topics map[string][]byte
	if err := json.Unmarshal(data, &topics); err != nil {
		return err
	}
	*p = make(PartitionRates, len(data)*3/4/rowBytes)
	for topic, rows := range topics {
		if len(rows)%rowBytes != 0 {
			return errors.New("the rates of a topic are cut short")
		}
		for ; len(rows) > 0; rows = rows[rowBytes:] {
			var rates Rates
			for m := range rates {
				rates[m] = float64(math.Float32frombits(binary.BigEndian.Uint32(rows[4*(1+m):])))
			}
			(*p)[meta.PartitionID{Topic: topic, Index: int32(binary.BigEndian.Uint32(rows))}] = rates
		}
	}
	return nil
}
