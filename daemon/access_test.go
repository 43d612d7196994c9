package daemon

import (
	"bytes"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

// vault and ghost name topics, groups and transactions. Only the first exist.
const vault, ghost = "vault", "ghost"

var vault0 = meta.PartitionID{Topic: vault}

// startGuarded runs a broker whose first listener is anonymous, and so subject to ACLs.
func startGuarded(t *testing.T) (*testCluster, *testBroker) {
	c := startCluster(t, 1, map[string]string{
		"listeners": "PLAINTEXT://127.0.0.1:0,SASL_PLAINTEXT://127.0.0.1:0", "security.inter.broker.protocol": "SASL_PLAINTEXT",
		"sasl.enabled.mechanisms": "PLAIN", "sasl.mechanism.inter.broker.protocol": "PLAIN",
		"listener.name.sasl_plaintext.plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required
			username="broker" password="secret" user_broker="secret";`,
		"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer", "super.users": "User:broker",
		"offsets.topic.num.partitions": "1", "offsets.topic.replication.factor": "1",
		"transaction.state.log.num.partitions": "1", "transaction.state.log.replication.factor": "1", "transaction.state.log.min.isr": "1",
	})
	return c, c.brokers[0]
}

// grant replaces what the anonymous user may do. Each grant is "Operation ResourceType name".
func (b *testBroker) grant(grants ...string) {
	b.t.Helper()
	wanted := b.security.Authorizer.ACLs()
	for pattern := range wanted {
		wanted[pattern] = nil
	}
	for _, grant := range grants {
		words := strings.Fields(grant)
		pattern := auth.Pattern{Type: must(kmsg.ParseACLResourceType(words[1])), Name: words[2], Kind: kmsg.ACLResourcePatternTypeLiteral}
		wanted[pattern] = append(wanted[pattern], auth.Entry{
			Principal: auth.Anonymous, Host: "127.0.0.1", Operation: must(kmsg.ParseACLOperation(words[0])), Permission: kmsg.ACLPermissionTypeAllow,
		})
	}
	for pattern, entries := range wanted {
		if err := b.membership.session.Load().UpdateACLs(b.t.Context(), pattern, func([]auth.Entry) []auth.Entry { return entries }); err != nil {
			b.t.Fatal(err)
		}
	}
	maps.DeleteFunc(wanted, func(_ auth.Pattern, entries []auth.Entry) bool { return entries == nil })
	until(b.t, "the ACLs are in force", func() bool { return reflect.DeepEqual(b.security.Authorizer.ACLs(), wanted) })
}

var everything = []string{"All Topic *", "All Group *", "All TransactionalId *", "All Cluster kafka-cluster"}

// about makes a request with the name in every string and one item in every list. With no name, it asks about all there is.
func about(key kmsg.Key, version int16, name string, id meta.TopicID) kmsg.Request {
	if key == wire.DescribeRecordTimes {
		return wire.NewDocumentRequest(key, fmt.Appendf(nil, `[{"topic":%q}]`, name))
	} else if wire.OwnRequests[key] != "" {
		return wire.NewDocumentRequest(key, []byte("{}"))
	}
	request := key.Request()
	var fill func(value reflect.Value)
	fill = func(value reflect.Value) {
		switch value.Kind() {
		case reflect.String:
			value.SetString(name)
		case reflect.Array:
			value.Set(reflect.ValueOf([16]byte(id)))
		case reflect.Pointer:
			value.Set(reflect.New(value.Type().Elem()))
			fill(value.Elem())
		case reflect.Slice:
			value.Set(reflect.MakeSlice(value.Type(), 1, 1))
			fill(value.Index(0))
		case reflect.Struct:
			if defaulted, ok := value.Addr().Interface().(interface{ Default() }); ok {
				defaulted.Default()
			}
			for field, inner := range value.Fields() {
				if field.IsExported() && field.Name != "UnknownTags" {
					fill(inner)
				}
			}
		default:
		}
	}
	if name != "" {
		fill(reflect.ValueOf(request).Elem())
	}
	request.SetVersion(version)
	switch request := request.(type) {
	case *kmsg.ProduceRequest:
		request.Acks, request.TransactionID = 1, nil
	case *kmsg.MetadataRequest:
		request.AllowAutoTopicCreation = true
	case *kmsg.DeleteTopicsRequest:
		request.TimeoutMillis = 0
		for i := range request.Topics {
			request.Topics[i].TopicID = meta.TopicID{}
		}
	}
	return request
}

// codesIn lists the errors anywhere in a response.
func codesIn(value any) (codes []error) {
	var search func(reflect.Value)
	search = func(value reflect.Value) {
		switch value.Kind() {
		case reflect.Slice:
			for i := range value.Len() {
				search(value.Index(i))
			}
		case reflect.Struct:
			for field, inner := range value.Fields() {
				if field.Name == "ErrorCode" && inner.Int() != 0 {
					codes = append(codes, kerr.ErrorForCode(int16(inner.Int())))
				}
				search(inner)
			}
		default:
		}
	}
	search(reflect.ValueOf(value).Elem())
	return codes
}

func isDenial(code error) bool { return strings.Contains(code.Error(), "AUTHORIZATION_FAILED") }

// state is every znode and the end of every log.
func (b *testBroker) state() map[string]string {
	state, session := map[string]string{}, b.membership.session.Load()
	for queue := []string{"/"}; len(queue) > 0; queue = queue[1:] {
		node := must(session.Get(b.t.Context(), queue[0]))
		state[queue[0]] = fmt.Sprint(node.Version, string(node.Data))
		for _, child := range must(session.Children(b.t.Context(), queue[0])) {
			queue = append(queue, path.Join(queue[0], child))
		}
	}
	for _, topic := range b.view.Cluster().Topics() {
		log := b.store.Log(meta.PartitionID{Topic: topic.Name})
		state[topic.Name] = fmt.Sprint(log.LogStartOffset(), log.LogEndOffset())
	}
	return state
}

// startWithVault gives the broker a topic, a group and a transactional id to guard.
func startWithVault(t *testing.T) (*testBroker, meta.TopicID) {
	c, b := startGuarded(t)
	b.grant(everything...)
	id := c.create(vault, nil, []int32{0})
	b.write(vault0, vault)
	for _, setup := range []kmsg.Request{
		&kmsg.FindCoordinatorRequest{Version: 1, CoordinatorKey: vault}, &kmsg.FindCoordinatorRequest{Version: 1, CoordinatorKey: vault, CoordinatorType: 1},
		&kmsg.OffsetCommitRequest{Version: 5, Group: vault, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{{Topic: vault, Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, 1)}}},
		&kmsg.InitProducerIDRequest{TransactionalID: new(vault), TransactionTimeoutMillis: 60_000},
	} {
		until(t, "there is a group and a transactional id", func() bool { return codesIn(ask[kmsg.Response](b, setup)) == nil })
	}
	return b, id
}

func TestAUserWithNoACLsCanNeitherChangeNorLearnAnything(t *testing.T) {
	b, id := startWithVault(t)
	for _, key := range []kmsg.Key{kmsg.Metadata, kmsg.ListGroups, kmsg.ListTransactions, kmsg.DescribeLogDirs} {
		request := key.Request()
		if !bytes.Contains(ask[kmsg.Response](b, request).AppendTo(nil), []byte(vault)) {
			t.Fatalf("%s has nothing to hide", key.Name())
		}
	}
	b.awaitEvent("set the offsets") // the last of those that are stored in the background
	b.grant()
	before := b.state()

	// These set up a connection, or list only what the caller may see.
	neverDenied := []kmsg.Key{kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate, kmsg.DescribeCluster, kmsg.ListGroups, kmsg.ListTransactions, wire.DescribeEvents, wire.DescribeRecordTimes}
	for _, api := range ask[*kmsg.ApiVersionsResponse](b, &kmsg.ApiVersionsRequest{}).ApiKeys {
		for key, version := kmsg.Key(api.ApiKey), api.MinVersion; version <= api.MaxVersion; version++ {
			name := fmt.Sprintf("%s v%d", wire.NameOf(key), version)
			ofReal, ofNone := ask[kmsg.Response](b, about(key, version, vault, id)), ask[kmsg.Response](b, about(key, version, ghost, id))
			codes := codesIn(ofReal)
			silent := slices.Contains(neverDenied, key) || key == kmsg.DescribeLogDirs && version < 3 // which has no error code
			if !silent && (codes == nil || slices.ContainsFunc(codes, func(code error) bool { return !isDenial(code) })) {
				t.Errorf("%s is answered with %v", name, codes)
			}
			if !bytes.Equal(ofReal.AppendTo(nil), bytes.ReplaceAll(ofNone.AppendTo(nil), []byte(ghost), []byte(vault))) {
				t.Errorf("%s tells what exists from what does not:\n%+v\n%+v", name, ofReal, ofNone)
			}
			if listing := ask[kmsg.Response](b, about(key, version, "", id)); bytes.Contains(listing.AppendTo(nil), []byte(vault)) {
				t.Errorf("%s gives away a name: %+v", name, listing)
			}
		}
	}
	if after := b.state(); !maps.Equal(before, after) {
		t.Errorf("the cluster has changed from\n%v\nto\n%v", before, after)
	}
}

func TestEachRequestNeedsExactlyItsPermissions(t *testing.T) {
	b, id := startWithVault(t)
	const onTopic, onGroup, onID, onCluster = " Topic vault", " Group vault", " TransactionalId vault", " Cluster kafka-cluster"
	for _, row := range []struct {
		key     kmsg.Key
		version int16
		needs   []string
	}{
		{kmsg.Produce, 11, []string{"Write" + onTopic}},
		{kmsg.ListOffsets, 9, []string{"Describe" + onTopic}},
		{kmsg.OffsetForLeaderEpoch, 4, []string{"Describe" + onTopic}},
		{kmsg.Metadata, 12, []string{"Describe" + onTopic}},
		{kmsg.DescribeProducers, 0, []string{"Read" + onTopic}},
		{kmsg.DeleteRecords, 2, []string{"Delete" + onTopic}},
		{kmsg.CreateTopics, 7, []string{"Create" + onTopic}},
		{kmsg.CreateTopics, 7, []string{"Create" + onCluster}},
		{kmsg.CreatePartitions, 3, []string{"Alter" + onTopic}},
		{kmsg.DescribeConfigs, 4, []string{"DescribeConfigs" + onCluster}},
		{kmsg.OffsetCommit, 9, []string{"Read" + onGroup, "Read" + onTopic}},
		{kmsg.OffsetFetch, 7, []string{"Describe" + onGroup, "Describe" + onTopic}},
		{kmsg.OffsetFetch, 9, []string{"Describe" + onGroup, "Describe" + onTopic}},
		{kmsg.OffsetDelete, 0, []string{"Delete" + onGroup, "Read" + onTopic}},
		{kmsg.Heartbeat, 4, []string{"Read" + onGroup}},
		{kmsg.DeleteGroups, 2, []string{"Delete" + onGroup}},
		{kmsg.InitProducerID, 5, []string{"Write" + onID}},
		{kmsg.AddPartitionsToTxn, 3, []string{"Write" + onID, "Write" + onTopic}},
		{kmsg.AddPartitionsToTxn, 5, []string{"ClusterAction" + onCluster}},
		{kmsg.AddOffsetsToTxn, 4, []string{"Write" + onID, "Read" + onGroup}},
		{kmsg.TxnOffsetCommit, 4, []string{"Write" + onID, "Read" + onGroup, "Read" + onTopic}},
		{kmsg.DescribeACLs, 3, []string{"Describe" + onCluster}},
		{kmsg.CreateACLs, 3, []string{"Alter" + onCluster}},
		{wire.AlterJobs, 0, []string{"Alter" + onCluster}},
		{wire.AlterIntent, 0, []string{"Alter" + onCluster}},
		{wire.AlterBrokerStates, 0, []string{"Alter" + onCluster}},
		{wire.AlterDeletedTopics, 0, []string{"Alter" + onCluster}},
		{wire.DescribeDeletedTopics, 0, []string{"Describe" + onCluster}},
		{wire.UndeleteLogs, 0, []string{"ClusterAction" + onCluster}},
		{wire.ProbeBroker, 0, []string{"ClusterAction" + onCluster}},
		{wire.FetchBackup, 0, []string{"ClusterAction" + onCluster}},
		{wire.AlterOwners, 0, []string{"Alter" + onCluster}},
		{wire.DescribeOwners, 0, []string{"Describe" + onCluster}},
		{wire.DescribeAccess, 0, []string{"Describe" + onCluster}},
		{wire.DescribeIntent, 0, []string{"Describe" + onCluster}},
		{wire.DescribeBalancer, 0, []string{"Describe" + onCluster}},
		{kmsg.DeleteTopics, 5, []string{"Delete" + onTopic}},
	} {
		for missing := range len(row.needs) + 1 {
			grants := slices.Delete(slices.Clone(row.needs), missing, min(missing+1, len(row.needs)))
			b.grant(grants...)
			codes := codesIn(ask[kmsg.Response](b, about(row.key, row.version, vault, id)))
			if slices.ContainsFunc(codes, isDenial) != (missing < len(row.needs)) {
				t.Errorf("%s v%d with %q is answered with %v", wire.NameOf(row.key), row.version, grants, codes)
			}
		}
	}
}

func TestMetadataShowsAndCreatesOnlyWhatIsAllowed(t *testing.T) {
	c, b := startGuarded(t)
	b.grant(everything...)
	id := c.create(vault, nil, []int32{0})
	b.grant("Read Topic "+ghost, "Create Topic new", "Write Topic new")
	request := &kmsg.MetadataRequest{Version: 12, AllowAutoTopicCreation: true, IncludeTopicAuthorizedOperations: true,
		Topics: []kmsg.MetadataRequestTopic{{Topic: new("new")}, {Topic: new(ghost)}, {TopicID: id}}}
	topics := ask[*kmsg.MetadataResponse](b, request).Topics
	wantCode(t, topics[0].ErrorCode, nil)
	wantCode(t, topics[1].ErrorCode, kerr.TopicAuthorizationFailed)
	wantCode(t, topics[2].ErrorCode, kerr.TopicAuthorizationFailed)
	const operations = 1<<kmsg.ACLOperationCreate | 1<<kmsg.ACLOperationWrite | 1<<kmsg.ACLOperationDescribe
	if topics[0].AuthorizedOperations != operations || topics[2].Topic != nil || b.view.Cluster().Topic(ghost) != nil {
		t.Errorf("got %+v", topics)
	}
}

func TestAFetchSessionFollowsTheACLs(t *testing.T) {
	c, b := startGuarded(t)
	b.grant(everything...)
	id := c.create(vault, nil, []int32{0})
	b.write(vault0, "record")
	request, partition := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	partition.PartitionMaxBytes = 1 << 20
	request.Version, request.SessionEpoch = 13, 0
	request.Topics = []kmsg.FetchRequestTopic{{TopicID: id, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}

	b.grant("Read Topic " + vault)
	request.ReplicaID = 1
	wantCode(t, ask[*kmsg.FetchResponse](b, request).Topics[0].Partitions[0].ErrorCode, kerr.TopicAuthorizationFailed)
	request.ReplicaID = -1
	for _, want := range []error{nil, kerr.TopicAuthorizationFailed, nil} {
		if b.grant(); want == nil {
			b.grant("Read Topic " + vault)
		}
		response := ask[*kmsg.FetchResponse](b, request)
		answer := response.Topics[0].Partitions[0]
		if wantCode(t, answer.ErrorCode, want); (len(answer.RecordBatches) > 0) != (want == nil) {
			t.Errorf("%d bytes of records came with %v", len(answer.RecordBatches), want)
		}
		request.SessionID, request.SessionEpoch, request.Topics = response.SessionID, request.SessionEpoch+1, nil
	}
}
