package e2e

import (
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestOffsetsTopicThatCannotWorkIsExplainedAndNeverLowered(t *testing.T) {
	t.Parallel()
	for culprit, faulty := range map[string]settings{
		"offsets.topic.replication.factor": {"offsets.topic.replication.factor": "3"},
		"min.insync.replicas":              {"offsets.topic.replication.factor": "1", "min.insync.replicas": "2"},
	} {
		c := newCluster(t, 1, faulty, settings{"offsets.topic.num.partitions": "1"})
		broker, commit := c.Brokers[0], kmsg.NewPtrOffsetCommitRequest()
		commit.Group, commit.Topics = "team", []kmsg.OffsetCommitRequestTopic{{
			Topic: c.createTopicWith(settings{"min.insync.replicas": "1"}, ids{0}), Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, 1),
		}}
		contains(t, c.try("health").stdout, culprit)
		eventually(t, func() error {
			if _, err := broker.Request(patiently(t), &kmsg.FindCoordinatorRequest{CoordinatorKey: "team", CoordinatorKeys: []string{"team"}}); err != nil {
				return err
			}
			response, err := broker.Request(patiently(t), commit)
			if err == nil && response.(*kmsg.OffsetCommitResponse).Topics[0].Partitions[0].ErrorCode == 0 {
				t.Fatalf("an offset was committed with %v", faulty)
			}
			if !strings.Contains(readFile(t, broker.OutputPath), culprit+" is ") {
				return errors.Join(err, errors.New("the log does not name "+culprit))
			}
			return nil
		})
		contains(t, c.try("health").stdout, culprit)
	}
}
