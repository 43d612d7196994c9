package admin

import (
	"context"
	"time"

	"klamm/daemon/client"
)

// BrokerList is the result of ListBrokers.
type BrokerList struct {
	ClusterID  string          `json:"cluster_id"`
	Controller int32           `json:"controller"` // -1 if there is none
	Brokers    []BrokerSummary `json:"brokers"`    // by id
}

// BrokerSummary is a broker that is registered, holds a replica or has a state. What is unknown is nil, or not Known.
type BrokerSummary struct {
	ID       int32   `json:"id"`
	Live     bool    `json:"live"`  // it is registered
	State    string  `json:"state"` // what the operator wants of it
	Address  *string `json:"address"`
	Rack     *string `json:"rack"`
	Software *string `json:"software"`
	Version  *string `json:"version"`
	Replicas int     `json:"replicas"`
	Leaders  int     `json:"leaders"`

	client.StateTerms

	// AsOf is when the broker last gave the figures that follow, and Fault is why it has not just now.
	AsOf      *time.Time    `json:"as_of"`
	Fault     string        `json:"fault,omitempty"`
	Denied    bool          `json:"denied,omitempty"` // the Fault is only that this client may not describe the cluster
	SizeBytes client.Figure `json:"size_bytes"`
	// DiskUsedPercent is that of its fullest volume.
	DiskUsedPercent client.Figure `json:"disk_used_percent"`
	Disks           []DiskUse     `json:"disks"`
	client.Traffic
}

// DiskUse is one of a broker's log directories.
type DiskUse struct {
	Path        string        `json:"path"`
	Failed      bool          `json:"failed"`
	Cordoned    bool          `json:"cordoned,omitempty"`
	SizeBytes   client.Figure `json:"size_bytes"` // of its replicas
	TotalBytes  client.Figure `json:"total_bytes"`
	UsableBytes client.Figure `json:"usable_bytes"`
}

// UsedPercent is how full its volume is.
func (d DiskUse) UsedPercent() client.Figure {
	return 100 * (d.TotalBytes - d.UsableBytes) / d.TotalBytes
}

// ListBrokers describes every broker. One that does not answer is listed with its Fault. On Apache Kafka it takes two
// seconds to see how fast the logs grow.
func ListBrokers(ctx context.Context, cluster *client.Cluster) (BrokerList, error) {
	s := newSurvey(cluster)
	defer s.close()
	err := s.measureOnce(ctx)
	return s.overview.BrokerList, err
}

// addRecord fills in the state, and how a broker that is down last registered.
func (b *BrokerSummary) addRecord(layout *client.Layout, record client.BrokerRecord) {
	if b.State = string(layout.State(b.ID)); record.State == layout.State(b.ID) {
		b.StateTerms = record.StateTerms
	}
	if !b.Live && b.Address == nil {
		b.Address, b.Rack = unlessEmpty(record.Address), unlessEmpty(record.Rack)
	}
	if !b.Live && b.Software == nil && record.KlammVersion != "" {
		b.Software, b.Version = new("Klamm"), &record.KlammVersion
	}
}
