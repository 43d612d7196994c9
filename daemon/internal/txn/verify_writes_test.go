package txn

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestNoBatchOvertakesOneThatCouldNotBeVerified(t *testing.T) {
	var s deferredWrites
	judge := func(epoch Producer, write Write, decided, wanted error) {
		t.Helper()
		want(t, s.judge(epoch, write, decided, time.Now()), wanted)
	}
	producer := Producer{7, 0}
	judge(producer, Write{Sequence: 0}, kerr.NotCoordinator, kerr.NotEnoughReplicas)
	judge(producer, Write{Sequence: 5}, kerr.NotCoordinator, kerr.NotEnoughReplicas)
	judge(producer, Write{Sequence: 5}, nil, kerr.NotEnoughReplicas)
	judge(producer, Write{Sequence: 5, Partition: ledger[1]}, nil, nil)
	judge(producer, Write{Sequence: 5, Ordered: true}, nil, nil) // another leader took the first meanwhile
	judge(Producer{7, 1}, Write{Sequence: 5}, nil, nil)
	judge(producer, Write{Sequence: 0}, nil, nil)
	judge(producer, Write{Sequence: 5}, nil, nil)
	judge(producer, Write{}, kerr.ProducerFenced, kerr.InvalidProducerEpoch)
	equal(t, len(s.current)+len(s.older), 0)
}
