package console

import (
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kgo"
)

// partitioner places a record with a key where the Java client does, and deals the others out in turn.
type partitioner struct {
	byKey kgo.TopicPartitioner // murmur2
	turn  uint64
}

func (partitioner) ForTopic(topic string) kgo.TopicPartitioner {
	// A random start keeps runs of one line each from all going to the first partition.
	return &partitioner{byKey: kgo.StickyKeyPartitioner(nil).ForTopic(topic), turn: uint64(rand.Uint32())}
}

// RequiresConsistency has the library offer all partitions for a key, and else only those with a leader.
func (*partitioner) RequiresConsistency(record *kgo.Record) bool { return record.Key != nil }

func (p *partitioner) Partition(record *kgo.Record, count int) int {
	if record.Key != nil {
		return p.byKey.Partition(record, count)
	}
	p.turn++
	return int(p.turn % uint64(count))
}
