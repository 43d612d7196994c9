package meta

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
)

// The topics that brokers keep for themselves.
const (
	OffsetsTopic      = "__consumer_offsets"
	TransactionsTopic = "__transaction_state"
)

// KRaftMetadataTopic names the folder of a KRaft cluster's metadata log.
const KRaftMetadataTopic = "__cluster_metadata"

// topicNameLengthMax leaves room for a partition's suffix within a 255-byte file name.
const topicNameLengthMax = 249

// IsInternalTopic reports whether only brokers may write to the topic.
func IsInternalTopic(name string) bool { return name == OffsetsTopic || name == TransactionsTopic }

// CheckTopicName refuses a name that is unfit to be a znode and a folder.
func CheckTopicName(name string) error {
	illegal := func(r rune) bool {
		alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
		return !alphanumeric && r != '.' && r != '_' && r != '-'
	}
	switch {
	case name == "" || name == "." || name == "..":
		return Refuse(kerr.InvalidTopicException, "Topic name %q is not allowed; choose another.", name)
	case len(name) > topicNameLengthMax:
		return Refuse(kerr.InvalidTopicException, "Topic name has %d characters; use at most %d.", len(name), topicNameLengthMax)
	case strings.ContainsFunc(name, illegal):
		return Refuse(kerr.InvalidTopicException, "Topic name %q is not allowed; use only ASCII letters, digits, '.', '_' and '-'.", name)
	}
	return nil
}
