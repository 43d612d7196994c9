package zkstore

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
)

type ids = []meta.BrokerID

func nodeHolding(text string) zkclient.Node {
	return zkclient.Node{Exists: true, Data: []byte(text), Version: 9, Created: 77}
}

// sameDocument compares JSON, apart from key order and timestamps.
func sameDocument(t *testing.T, got []byte, want string) {
	t.Helper()
	var ours, kafkas map[string]any
	must(t, json.Unmarshal(got, &ours))
	must(t, json.Unmarshal([]byte(want), &kafkas))
	if _, isText := ours["timestamp"].(string); isText {
		ours["timestamp"] = kafkas["timestamp"]
	}
	equal(t, ours, kafkas)
}

func TestTopicFormat(t *testing.T) {
	const kafkas = `{"removing_replicas":{"0":[0]},"partitions":{"1":[2],"0":[1,2,0]},"topic_id":"R8Rr7FrKRDa6U9_QVL8naw","adding_replicas":{"0":[1,2]},"version":3}`
	topic, err := DecodeTopic(nodeHolding(kafkas))
	must(t, err)
	equal(t, topic.Partitions, []meta.Assignment{{Replicas: ids{1, 2, 0}, Adding: ids{1, 2}, Removing: ids{0}}, {Replicas: ids{2}}})
	equal(t, topic.Version, 9)
	sameDocument(t, EncodeTopic(topic), kafkas)

	topic, err = DecodeTopic(nodeHolding(`{"version":1,"partitions":{"0":[3]}}`))
	must(t, err)
	sameDocument(t, EncodeTopic(topic), `{"version":3,"partitions":{"0":[3]},"adding_replicas":{},"removing_replicas":{}}`)
}

func TestStateFormat(t *testing.T) {
	for kafkas, want := range map[string]meta.Leadership{
		`{"controller_epoch":1,"leader":0,"version":1,"leader_epoch":0,"isr":[0,2]}`: {ISR: ids{0, 2}, ControllerEpoch: 1, PartitionEpoch: 9},
		`{"controller_epoch":2,"leader":-1,"version":1,"leader_epoch":3,"isr":[],"leader_recovery_state":1}`: {
			Leader: meta.NoBroker, LeaderEpoch: 3, ISR: ids{}, ControllerEpoch: 2, PartitionEpoch: 9, Recovering: true,
		},
	} {
		state, err := DecodeState(nodeHolding(kafkas))
		must(t, err)
		equal(t, state, want)
		sameDocument(t, EncodeState(state), kafkas)
	}
}

func TestBrokerFormat(t *testing.T) {
	const current = `{"listener_security_protocol_map":{"PLAINTEXT":"PLAINTEXT"},"endpoints":["PLAINTEXT://h:1"],"jmx_port":-1,` +
		`"features":{},"host":"h","timestamp":"1798186311403","port":1,"version":5}`
	want := meta.Broker{ID: 3, Epoch: 77, Endpoints: []meta.Endpoint{{Listener: "PLAINTEXT", Host: "h", Port: 1}}}
	for _, kafkas := range []string{
		current,
		`{"version":1,"host":"h","port":1,"jmx_port":9999,"timestamp":"2"}`,
		`{"version":3,"host":null,"port":-1,"jmx_port":9999,"endpoints":["PLAINTEXT://h:1"],"rack":null}`,
		`{"version":5,"endpoints":["PLAINTEXT://h:1"],"features":{"f":{"min_version":1,"max_version":3}}}`,
	} {
		broker, err := DecodeBroker(3, nodeHolding(kafkas))
		must(t, err)
		equal(t, broker, want)
	}
	sameDocument(t, encodeBroker(want), current)
}

func TestRequestFormats(t *testing.T) {
	p := meta.PartitionID{Topic: "b_c"}
	targets, err := DecodeReassignment([]byte(`{"version":1,"partitions":[{"topic":"b_c","partition":0,"replicas":[0,2],"log_dirs":["any","any"]}]}`))
	must(t, err)
	equal(t, targets, map[meta.PartitionID]ids{p: {0, 2}})
	sameDocument(t, EncodeReassignment(targets), `{"version":1,"partitions":[{"topic":"b_c","partition":0,"replicas":[0,2]}]}`)

	partitions, err := DecodePartitionList([]byte(`{"partitions":[{"topic":"b_c","partition":0},{"topic":"b_c","partition":0}]}`))
	must(t, err)
	sameDocument(t, EncodePartitionList(partitions), `{"version":1,"partitions":[{"topic":"b_c","partition":0}]}`)

	broker, _, err := DecodeLogDirEvent([]byte(`{"version":1,"broker":4,"event":1}`))
	must(t, err)
	equal(t, broker, 4)
	broker, err = DecodeController([]byte(`{"version":2,"brokerid":5,"timestamp":"1","kraftControllerEpoch":-1}`))
	must(t, err)
	equal(t, broker, 5)
	sameDocument(t, encodeController(0), `{"version":1,"brokerid":0,"timestamp":"1798186311802"}`)
	sameDocument(t, EncodeConfig(nil), `{"version":1,"config":{}}`)
}

func failure[T any](_ T, err error) error { return err }

var decoders = map[string]func(zkclient.Node) error{
	"topic":        func(n zkclient.Node) error { return failure(DecodeTopic(n)) },
	"state":        func(n zkclient.Node) error { return failure(DecodeState(n)) },
	"broker":       func(n zkclient.Node) error { return failure(DecodeBroker(0, n)) },
	"controller":   func(n zkclient.Node) error { return failure(DecodeController(n.Data)) },
	"epoch":        func(n zkclient.Node) error { return failure(decodeControllerEpoch(n.Data)) },
	"reassignment": func(n zkclient.Node) error { return failure(DecodeReassignment(n.Data)) },
	"list":         func(n zkclient.Node) error { return failure(DecodePartitionList(n.Data)) },
	"log dir":      func(n zkclient.Node) error { _, _, err := DecodeLogDirEvent(n.Data); return err },
	"notice":       func(n zkclient.Node) error { return failure(decodeConfigNotice(n.Data)) },
	"producer ids": func(n zkclient.Node) error { return failure(decodeProducerIDBlockEnd(n.Data)) },
}

func TestGarbageIsRefused(t *testing.T) {
	for name, decode := range decoders {
		for _, garbage := range []string{"", "junk", "null", "[]", "{}", "-1", `{"version":1`, "\xff\x00"} {
			if err := decode(nodeHolding(garbage)); !errors.Is(err, ErrMalformed) {
				t.Errorf("%s %q: got %v", name, garbage, err)
			}
		}
	}
	for _, test := range []struct{ decoder, text, fault string }{
		{"topic", `{"partitions":{"0":[1],"2":[1]}}`, "partition 1 is missing"},
		{"topic", `{"partitions":{"0":[]}}`, "list is empty"},
		{"topic", `{"partitions":{"0":[1]},"topic_id":"x"}`, "not a topic id"},
		{"topic", `{"partitions":{"0":[1]},"adding_replicas":{"0":[2]}}`, "not among its replicas"},
		{"topic", `{"partitions":{"0":[1]},"removing_replicas":{"0":[1]}}`, "all of its replicas"},
		{"state", `{"controller_epoch":1,"leader_epoch":0,"isr":[0]}`, `"leader"`},
		{"broker", `{"version":5,"endpoints":["PLAINTEXT://h"]}`, "host:port"},
		{"broker", `{"version":5,"endpoints":["OTHER://h:1"]}`, "security protocol"},
		{"reassignment", `{"partitions":[{"topic":"a","partition":0,"replicas":["1"]}]}`, "JSON string"},
		{"reassignment", `{"partitions":[{"topic":"a","partition":0,"replicas":[null]}]}`, "not a broker id"},
		{"reassignment", `{"partitions":[{"topic":"a","partition":0,"replicas":[1,1]}]}`, "a-0: replicas [1 1] contain a duplicate"},
		{"list", `{"partitions":[{"topic":"a"}]}`, "entry 1"},
	} {
		if err := decoders[test.decoder](nodeHolding(test.text)); !errors.Is(err, ErrMalformed) || !strings.Contains(err.Error(), test.fault) {
			t.Errorf("%s: got %v, want %q", test.text, err, test.fault)
		}
	}
}

func TestEqualStatesKeepTheirOwnEpochsAndISRs(t *testing.T) {
	decoder, data := StateDecoder{}, EncodeState(meta.Leadership{Leader: 1, ISR: []meta.BrokerID{1, 2}})
	for version := range int32(3) {
		node := zkclient.Node{Exists: true, Data: data, Version: version}
		got, err := decoder.Decode(node)
		if want, _ := DecodeState(node); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v (%v), want %+v", got, err, want)
		}
		got.ISR[0] = 7
	}
}
