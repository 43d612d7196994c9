package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

// APIVersions is the result of DescribeAPIVersions.
type APIVersions struct {
	Brokers []BrokerAPIs `json:"brokers"`
}

// BrokerAPIs is what one broker speaks.
type BrokerAPIs struct {
	ID      int32  `json:"id"`
	Address string `json:"address"`
	Rack    string `json:"rack"`
	APIs    []API  `json:"apis"`
	Error   string `json:"error,omitempty"` // in place of APIs
}

// API is a kind of request, by Kafka's name for it.
type API struct {
	Key  int16  `json:"key"`
	Name string `json:"name"`
	// Oldest and Newest are the broker's versions, or -1 if it has none.
	Oldest int16 `json:"oldest"`
	Newest int16 `json:"newest"`
	// Usable is the newest that this program has too, or -1.
	Usable int16 `json:"usable"`
}

// DescribeAPIVersions asks every live broker. If some do not answer, it returns them all along with the error.
func DescribeAPIVersions(ctx context.Context, cluster *client.Cluster) (APIVersions, error) {
	response, err := cluster.Request(ctx, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}})
	if err != nil {
		return APIVersions{}, err
	}
	live := response.(*kmsg.MetadataResponse).Brokers
	if len(live) == 0 {
		return APIVersions{}, fmt.Errorf("%w: no broker is running; start one", client.ErrUnreachable)
	}
	slices.SortFunc(live, func(a, b kmsg.MetadataResponseBroker) int { return cmp.Compare(a.NodeID, b.NodeID) })
	described, faults := make([]BrokerAPIs, len(live)), make([]error, len(live))
	var asking sync.WaitGroup
	for i, broker := range live {
		asking.Go(func() {
			described[i] = BrokerAPIs{ID: broker.NodeID, Address: net.JoinHostPort(broker.Host, fmt.Sprint(broker.Port)), Rack: *cmp.Or(broker.Rack, new(""))}
			if described[i].APIs, faults[i] = apisOf(ctx, cluster, broker.NodeID); faults[i] != nil {
				described[i].Error = faults[i].Error()
			}
		})
	}
	asking.Wait()
	return APIVersions{described}, multierror.Append(nil, faults...).ErrorOrNil()
}

// Kafka 3.9's tool lists what a broker lacks of the keys up to lastListedKey, but for those that only KRaft's controllers take.
const lastListedKey = 87

var controllerOnlyKeys = []int16{52, 53, 54, 59, 62, 63, 70, 73, 82}

// kafkasSpelling turns the library's names for requests into Kafka's.
var kafkasSpelling = strings.NewReplacer("ISR", "Isr", "SASL", "Sasl", "ID", "Id", "ACL", "Acl", "SCRAM", "Scram", "PartitionAssignments", "PartitionReassignments",
	"ListConfigResources", "ListClientMetricsResources", "Unknown", "UNKNOWN")

func apisOf(ctx context.Context, cluster *client.Cluster, broker int32) ([]API, error) {
	response, err := cluster.RequestBroker(ctx, broker, &kmsg.ApiVersionsRequest{ClientSoftwareName: "klamm", ClientSoftwareVersion: "1"})
	if err != nil {
		return nil, err
	}
	spoken, apis := response.(*kmsg.ApiVersionsResponse), map[int16]API{}
	add := func(key, oldest, newest int16) {
		api := API{Key: key, Name: kafkasSpelling.Replace(kmsg.NameForKey(key)), Oldest: oldest, Newest: newest, Usable: -1}
		if request := kmsg.RequestForKey(key); request != nil && request.MaxVersion() >= oldest {
			api.Usable = min(newest, request.MaxVersion())
		}
		apis[key] = api
	}
	for key := range int16(lastListedKey + 1) {
		if !slices.Contains(controllerOnlyKeys, key) {
			add(key, -1, -1)
		}
	}
	for _, api := range spoken.ApiKeys {
		add(api.ApiKey, api.MinVersion, api.MaxVersion)
	}
	return slices.SortedFunc(maps.Values(apis), func(a, b API) int { return cmp.Compare(a.Key, b.Key) }), client.Refusal(spoken.ErrorCode, nil)
}
