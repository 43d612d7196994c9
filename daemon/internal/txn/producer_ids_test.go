package txn

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"klamm/daemon/internal/meta"
)

func TestABlockInReserveOutlastsAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down atomic.Bool
		var end meta.ProducerID
		ids := newProducerIDs()
		go ids.supply(t.Context(), func(context.Context) (block, error) {
			if down.Load() {
				return block{}, errors.New("ZooKeeper is down")
			}
			end += 2
			return block{end - 2, end}, nil
		}, func(error) {})
		next := func(wanted meta.ProducerID) {
			t.Helper()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			id, _ := ids.next(ctx)
			equal(t, id, wanted)
			synctest.Wait()
		}
		next(0)
		down.Store(true)
		for _, wanted := range []meta.ProducerID{1, 2, 3, meta.NoProducer} {
			next(wanted)
		}
		down.Store(false)
		next(4)
	})
}
