package zkstore

import (
	"bytes"
	"errors"
	"testing"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
)

// settles checks that a znode which can be read is written as something that is read, and written again unchanged.
func settles[T any](t *testing.T, data []byte, read func([]byte) (T, error), write func(T) []byte) {
	t.Helper()
	value, err := read(data)
	if err != nil {
		return
	}
	written := write(value)
	if value, err = read(written); err != nil || !bytes.Equal(write(value), written) {
		t.Fatalf("%q was written as %q, which reads as %+v, %v", data, written, value, err)
	}
}

func ofNode[T any](read func(zkclient.Node) (T, error)) func([]byte) (T, error) {
	return func(data []byte) (T, error) { return read(zkclient.Node{Exists: true, Data: data}) }
}

func errorOf[T any](_ T, err error) error { return err }

func FuzzZnodes(f *testing.F) {
	for _, seed := range []string{
		`{"version":3,"topic_id":"AQIDAAAAAAAAAAAAAAAAAA","partitions":{"0":[1,2]},"adding_replicas":{"0":[2]},"removing_replicas":{}}`,
		`{"controller_epoch":1,"leader":1,"version":1,"leader_epoch":0,"isr":[1,2]}`,
		`{"version":5,"endpoints":["A://h:1"],"listener_security_protocol_map":{"A":"SSL"},"host":"h","port":1,"rack":"r","timestamp":"1"}`,
		`{"version":1,"partitions":[{"topic":"a","partition":0,"replicas":[1,2]}]}`,
		`{"version":1,"config":{"retention.ms":"1"}}`,
		`{"version":2,"entity_path":"topics/a"}`,
		`{"version":1,"brokerid":1,"broker":1,"event":1,"block_start":"0","block_end":"999"}`,
		`{"version":1,"acls":[{"principal":"User:a","permissionType":"Allow","operation":"Read","host":"*"}]}`,
		`{"version":1,"resourceType":"Topic","name":"a","patternType":"PREFIXED"}`,
		`{"version":1,"topics":[{"topic":"a","moves":[{"partition":0,"from":[1],"to":[2]}]}]}`,
		`{"version":1,"state":"running","marks":"120d2sw"}`,
		`salt=YQ==,stored_key=YQ==,server_key=YQ==,iterations=4096`,
		`7`,
		`{"version":1,"topic":"a","topic_id":"AQIDAAAAAAAAAAAAAAAAAA","moved":{"0":3}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Add(EncodeELRState("a", meta.ELRState{}, 1))
	f.Add(EncodeThrottleRecord(ThrottleRecord{}))
	f.Add(encode(specJSON{}))
	f.Fuzz(func(t *testing.T, data []byte) {
		settles(t, data, ofNode(DecodeTopic), EncodeTopic)
		settles(t, data, ofNode(DecodeState), EncodeState)
		settles(t, data, DecodeConfig, EncodeConfig)
		settles(t, data, DecodeReassignment, EncodeReassignment)
		settles(t, data, DecodePartitionList, EncodePartitionList)
		settles(t, data, DecodeThrottleRecord, EncodeThrottleRecord)
		settles(t, data, decodeACLs, encodeACLs)
		settles(t, data,
			func(data []byte) (meta.ELRState, error) { return DecodeELRState(data, 1) },
			func(elrState meta.ELRState) []byte { return EncodeELRState("a", elrState, 1) })
		settles(t, data,
			func(data []byte) (SCRAMCredential, error) { return DecodeSCRAMCredential(string(data)) },
			func(credential SCRAMCredential) []byte { return []byte(credential.Encode()) })

		for _, path := range []string{"/kafka-acl-changes/a", "/kafka-acl-extended-changes/a"} {
			if pattern, err := decodeACLNotice(path, data); err == nil && pattern.Name == "" {
				t.Fatalf("%q names no resource, and was accepted", data)
			}
		}

		// Callers pass over a malformed znode, and try again after any other error.
		node := zkclient.Node{Exists: true, Data: data}
		_, _, dirEventErr := DecodeLogDirEvent(data)
		for i, err := range []error{
			errorOf(DecodeTopic(node)), errorOf(DecodeState(node)), errorOf(DecodeBroker(1, node)), errorOf(DecodeController(data)),
			errorOf(decodeControllerEpoch(data)), errorOf(decodeProducerIDBlockEnd(data)), errorOf(decodeConfigNotice(data)),
			dirEventErr, errorOf(DecodeReplicaDeletion(1, data)),
			errorOf(decodeSpec(data)), errorOf(decodePlan([]zkclient.Node{node}, 1)), decodeJobDocument("job status", data, new(statusJSON)),
		} {
			if err != nil && !errors.Is(err, ErrMalformed) {
				t.Fatalf("decoder %d gave %v, which is not ErrMalformed", i, err)
			}
		}
	})
}

func FuzzQuotaPaths(f *testing.F) {
	for _, seed := range []string{"users/CN%3Da%2Ab/clients/<default>", "clients/a+b", "ips/%3A%3A1", "users/%2E%2E"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, path string) {
		holder, isOne := Entity(path).quotaHolder()
		if again, _ := QuotaEntity(holder).quotaHolder(); isOne && again != holder {
			t.Fatalf("%q is %+v, which is stored as %q", path, holder, QuotaEntity(holder))
		}
	})
}
