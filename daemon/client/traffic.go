package client

import (
	"context"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"klamm/daemon/internal/load"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/route"
	"klamm/daemon/internal/wire"
)

// Figure is a measurement that may be unknown. It is then NaN, so that any sum with it is unknown too, and null as JSON.
type Figure float64

// Unknown is the Figure that could not be measured.
func Unknown() Figure { return Figure(math.NaN()) }

// Known reports whether the figure was measured.
func (f Figure) Known() bool { return !math.IsNaN(float64(f)) }

// MarshalJSON implements json.Marshaler. It keeps two decimals.
func (f Figure) MarshalJSON() ([]byte, error) {
	if !f.Known() || math.IsInf(float64(f), 0) {
		return []byte("null"), nil
	}
	return strconv.AppendFloat(nil, math.Round(float64(f)*100)/100, 'f', -1, 64), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (f *Figure) UnmarshalJSON(data []byte) error {
	*f = Unknown()
	return json.Unmarshal(data, (*float64)(f))
}

// Traffic is rates, each smoothed over a few seconds. Copy traffic is that between replicas, and is in none of the others.
type Traffic struct {
	BytesIn      Figure `json:"bytes_in_per_second"`
	BytesOut     Figure `json:"bytes_out_per_second"`
	RecordsIn    Figure `json:"records_in_per_second"`
	RecordsOut   Figure `json:"records_out_per_second"`
	Requests     Figure `json:"requests_per_second"`
	CopyBytesIn  Figure `json:"copy_bytes_in_per_second"`
	CopyBytesOut Figure `json:"copy_bytes_out_per_second"`
}

// Plus is the sum.
func (t Traffic) Plus(other Traffic) Traffic {
	return Traffic{
		t.BytesIn + other.BytesIn, t.BytesOut + other.BytesOut, t.RecordsIn + other.RecordsIn, t.RecordsOut + other.RecordsOut,
		t.Requests + other.Requests, t.CopyBytesIn + other.CopyBytesIn, t.CopyBytesOut + other.CopyBytesOut,
	}
}

func trafficOf(r load.Rates) Traffic {
	return Traffic{
		BytesIn: Figure(r[load.BytesIn]), BytesOut: Figure(r[load.BytesOut]), RecordsIn: Figure(r[load.RecordsIn]), RecordsOut: Figure(r[load.RecordsOut]),
		Requests: Figure(r[load.Requests]), CopyBytesIn: Figure(r[load.CopyBytesIn]), CopyBytesOut: Figure(r[load.CopyBytesOut]),
	}
}

// Usage is what one client id of one principal sends and is sent. A broker tells only so many apart, and
// puts the rest under the name "(others)".
type Usage struct {
	Principal string `json:"principal"`
	ClientID  string `json:"client_id"`
	Traffic
}

// BrokerLoad is what a broker runs, and the traffic that it has measured.
type BrokerLoad struct {
	Software string // Klamm or Apache Kafka
	Version  string // empty if unknown; for Apache Kafka a guess from the requests that it takes
	// Measured is false for a broker that measures nothing: Apache Kafka, or the first release of Klamm.
	Measured   bool
	Partitions map[Partition]Traffic // those that are not idle
	Clients    []Usage
}

// BrokerLoad asks a broker about its traffic. Software is set even along with an error, if the broker answered at all.
func (c *Cluster) BrokerLoad(ctx context.Context, broker int32) (BrokerLoad, error) {
	answer, err := c.RequestBroker(ctx, broker, route.VersionsRequest())
	if err != nil {
		return BrokerLoad{}, err
	}
	versions := answer.(*kmsg.ApiVersionsResponse)
	if !route.Offers(versions, wire.DescribeJobs) {
		return BrokerLoad{Software: "Apache Kafka", Version: kafkaVersion(versions)}, nil
	}
	result := BrokerLoad{Software: "Klamm", Measured: route.Offers(versions, wire.DescribeLoad)}
	if !result.Measured {
		return result, nil
	}
	var report load.Report
	if err := c.askDocument(ctx, broker, wire.DescribeLoad, struct{}{}, &report); err != nil {
		return result, err
	}
	result.Version, result.Partitions = report.Version, make(map[Partition]Traffic, len(report.Partitions))
	for id, rates := range report.Partitions {
		result.Partitions[Partition(id)] = trafficOf(rates)
	}
	result.Clients = meta.Map(report.Clients, func(c load.ClientRates) Usage { return Usage{c.Principal, c.ID, trafficOf(c.Rates)} })
	return result, nil
}

func kafkaVersion(versions *kmsg.ApiVersionsResponse) string {
	guess := kversion.FromApiVersionsResponse(versions).VersionGuess()
	if version, exact := strings.CutPrefix(guess, "v"); exact {
		return version
	}
	return guess
}

// Place is an offset in a partition.
type Place struct {
	Partition
	Offset int64
}

// RecordAges asks a broker how long ago the first record at or after each place was written, by its timestamp. The
// result has zero where no record follows, and lacks the places that the broker cannot speak for. It is empty on
// Apache Kafka. Only the first 2,000 are asked about, since each costs a read.
func (c *Cluster) RecordAges(ctx context.Context, broker int32, places []Place) (map[Place]time.Duration, error) {
	ages := map[Place]time.Duration{}
	if takes, err := c.takes(ctx, broker, wire.DescribeRecordTimes); !takes {
		return ages, err
	}
	places = slices.Clip(places[:min(len(places), meta.RecordPlacesMax)])
	var times []meta.RecordTime
	err := c.askDocument(ctx, broker, wire.DescribeRecordTimes, meta.Map(places, func(p Place) meta.RecordPlace {
		return meta.RecordPlace{Topic: p.Topic, Partition: p.Index, Offset: meta.Offset(p.Offset)}
	}), &times)
	for i, told := range times[:min(len(times), len(places))] {
		if told.AgeMillis != nil {
			ages[places[i]] = time.Duration(*told.AgeMillis) * time.Millisecond
		} else if told.None {
			ages[places[i]] = 0
		}
	}
	return ages, err
}
