package metaops

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/zkstore"
)

type upsertion = kmsg.AlterUserSCRAMCredentialsRequestUpsertion

// pencil is the example of RFC 7677.
func pencil(t *testing.T, user string) upsertion {
	t.Helper()
	salt, err := base64.StdEncoding.DecodeString("W22ZaJ0SNY7soEsUEjb6gQ==")
	must(t, err)
	salted, err := pbkdf2.Key(sha256.New, "pencil", salt, 4096, sha256.Size)
	must(t, err)
	return upsertion{Name: user, Mechanism: 1, Iterations: 4096, Salt: salt, SaltedPassword: salted}
}

func describeUsers(t *testing.T, ops Ops, names ...string) (text string) {
	request := kmsg.NewPtrDescribeUserSCRAMCredentialsRequest()
	for _, name := range names {
		request.Users = append(request.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: name})
	}
	for _, result := range ops.DescribeUserSCRAMCredentials(t.Context(), request).Results {
		text += fmt.Sprintf("%s: code %d, %d held; ", result.User, result.ErrorCode, len(result.CredentialInfos))
	}
	return text
}

func TestCredentialsAreStoredAsKafkaStoresThem(t *testing.T) {
	ops, user := cluster(t), "CN=a b/*~"
	ops.AlterUserSCRAMCredentials(t.Context(), &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []upsertion{pencil(t, user)}})
	node, err := ops.Session.Get(t.Context(), "/config/users/CN%3Da%20b%2F%2A%7E")
	must(t, err)
	const want = `{"version":1,"config":{"SCRAM-SHA-256":"salt=W22ZaJ0SNY7soEsUEjb6gQ==,` +
		`stored_key=WG5d8oPm3OtcPnkdi4Uo7BkeZkBFzpcXkuLmtbsT4qY=,server_key=wfPLwcE6nTWhTAmQ7tl2KeoiWGPlZqQxSrmfPwDl2dU=,iterations=4096"}}`
	if string(node.Data) != want {
		t.Errorf("the znode holds %s", node.Data)
	}
	if got := describeUsers(t, ops); got != user+": code 0, 1 held; " {
		t.Errorf("all users: %s", got)
	}
	if got := describeUsers(t, ops, user, "..", user); got != user+": code 92, 0 held; ..: code 91, 0 held; " {
		t.Errorf("a repeated and an unknown user: %s", got)
	}
}

func TestOneFaultKeepsAllOfAUsersCredentials(t *testing.T) {
	ops := cluster(t)
	sha512 := func(iterations int32, sizeBytes int) upsertion {
		return upsertion{Name: "u", Mechanism: 2, Iterations: iterations, Salt: []byte("s"), SaltedPassword: make([]byte, sizeBytes)}
	}
	for _, test := range []struct {
		request kmsg.AlterUserSCRAMCredentialsRequest
		want    *kerr.Error
	}{
		{kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []upsertion{sha512(4095, 64)}}, kerr.UnacceptableCredential},
		{kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []upsertion{sha512(16385, 64)}}, kerr.UnacceptableCredential},
		{kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []upsertion{sha512(4096, 32)}}, kerr.UnacceptableCredential},
		{kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []upsertion{{Name: "u", Mechanism: 3}}}, kerr.UnsupportedSaslMechanism},
		{kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []upsertion{pencil(t, "u")}}, kerr.DuplicateResource},
		{kmsg.AlterUserSCRAMCredentialsRequest{Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: "u", Mechanism: 2}}}, kerr.ResourceNotFound},
	} {
		test.request.Upsertions = append(test.request.Upsertions, pencil(t, "u"), pencil(t, "other"))
		results := ops.AlterUserSCRAMCredentials(t.Context(), &test.request).Results
		if results[0].ErrorCode != test.want.Code || results[1].ErrorCode != 0 {
			t.Errorf("got %+v, want %s and then success", results, test.want.Message)
		}
		if got := describeUsers(t, ops); got != "other: code 0, 1 held; " {
			t.Errorf("after %s: %s", test.want.Message, got)
		}
	}
}

func TestABrokerActsOnWhatItDescribes(t *testing.T) {
	ops := cluster(t, "").asBroker(t, nil)
	ops.CreateTopics(t.Context(), &kmsg.CreateTopicsRequest{Topics: []topicRequest{counted("a", 1, 1, "min.insync.replicas=3")}})
	must(t, ops.Session.UpdateEntityConfig(t.Context(), zkstore.DefaultBrokerEntity, func(map[string]string) (map[string]string, error) {
		return map[string]string{"min.insync.replicas": "2"}, nil
	}))
	// Nothing follows the notices here.
	ops.DescribeConfigs(t.Context(), &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "a"}, {ResourceType: kmsg.ConfigResourceTypeBroker},
	}})
	if own, other := ops.Local.Topic("a").MinISR, ops.Local.Topic("b").MinISR; own != 3 || other != 2 {
		t.Errorf("min.insync.replicas in force: %d for the topic and %d by default, want 3 and 2", own, other)
	}
}
