package zkstore

import (
	"context"
	"fmt"
	"math"
	"strconv"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
)

// ProducerIDBlockSize is how many producer ids a broker is given at a time.
const ProducerIDBlockSize = 1000

// AllocateProducerIDs reserves ProducerIDBlockSize ids for a broker and returns the first.
func (s *Session) AllocateProducerIDs(ctx context.Context, fence Fence, broker meta.BrokerID) (meta.ProducerID, error) {
	return s.reserveProducerIDs(ctx, broker, func(op zkclient.Op) error { return s.CommitFenced(ctx, fence, []zkclient.Op{op}) })
}

// TakeProducerIDs is AllocateProducerIDs by a broker for itself, as in a cluster of Kafka 2.8.
func (s *Session) TakeProducerIDs(ctx context.Context, broker meta.BrokerID) (meta.ProducerID, error) {
	return s.reserveProducerIDs(ctx, broker, func(op zkclient.Op) error { return s.Commit(ctx, op) })
}

func (s *Session) reserveProducerIDs(ctx context.Context, broker meta.BrokerID, commit func(zkclient.Op) error) (meta.ProducerID, error) {
	for {
		node, err := s.LookUp(ctx, producerIDBlockPath)
		if err != nil {
			return meta.NoProducer, err
		}
		last := meta.NoProducer
		if len(node.Data) > 0 {
			if last, err = decodeProducerIDBlockEnd(node.Data); err != nil {
				return meta.NoProducer, err
			}
		}
		if last > math.MaxInt64-ProducerIDBlockSize {
			return meta.NoProducer, fmt.Errorf("%s says that every producer id is used up", producerIDBlockPath)
		}
		block := encodeProducerIDBlock(broker, last+1, last+ProducerIDBlockSize)
		err = commit(zkclient.Replace(producerIDBlockPath, node, block))
		if err == nil {
			return last + 1, nil
		}
		// Kafka 2.8's brokers take their blocks themselves, so there can be a race.
		if !zkclient.LostRace(err) {
			return meta.NoProducer, err
		}
	}
}

type producerIDBlockJSON struct {
	Version int           `json:"version"`
	Broker  meta.BrokerID `json:"broker"`
	First   string        `json:"block_start"`
	Last    string        `json:"block_end"`
}

func encodeProducerIDBlock(broker meta.BrokerID, first, last meta.ProducerID) []byte {
	return encode(producerIDBlockJSON{
		Version: 1, Broker: broker, First: strconv.FormatInt(int64(first), 10), Last: strconv.FormatInt(int64(last), 10),
	})
}

func decodeProducerIDBlockEnd(data []byte) (meta.ProducerID, error) {
	const what = "producer id block"
	var document producerIDBlockJSON
	if err := decode(what, data, &document); err != nil {
		return meta.NoProducer, heldAt(producerIDBlockPath, err)
	}
	last, err := strconv.ParseUint(document.Last, 10, 63)
	if err != nil {
		return meta.NoProducer, heldAt(producerIDBlockPath, malformed(what, `"block_end" is %.40q, not a producer id`, document.Last))
	}
	return meta.ProducerID(last), nil
}
