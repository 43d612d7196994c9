package daemon

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/wire"
)

const (
	handOverPollInterval = 100 * time.Millisecond
	// outageWaitMax is all the time given to a controller that, like this broker, probably cannot reach ZooKeeper.
	outageWaitMax = 2 * time.Second
	// zooKeeperSilenceMax is long enough for ZooKeeper to elect a leader, and far shorter than a service manager's timeout.
	zooKeeperSilenceMax = 5 * time.Second
)

// handOver has the controller move leadership away. It keeps asking for as long
// as Kafka's retries would take, but only while a successor is catching up and ZooKeeper answers.
func (b *broker) handOver(ctx context.Context) {
	settings := b.settings.Broker()
	if !settings.ControlledShutdown {
		return
	}
	b.log.Info("shutting down: handing over leadership")
	b.fetchers.Drain()
	link := b.peers.ControllerLink(b.view)
	defer link.Close()

	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	watching.Go(func() { giveUp(b.membership.awaitOutage(ctx)) })

	patience := settings.ControlledShutdownBackoff * time.Duration(settings.ControlledShutdownRetriesMax)
	for began := time.Now(); ; time.Sleep(handOverPollInterval) {
		remaining, err := b.askToLeave(ctx, link, settings.ControllerSocketTimeout)
		switch late := time.Since(began) >= patience; {
		case err != nil && (late || ctx.Err() != nil):
			b.log.Warn("stopping without a handover; the next controller to notice will elect new leaders", "error", cmp.Or(context.Cause(ctx), err))
		case err != nil:
			continue
		case !late && slices.ContainsFunc(remaining, b.replicas.HasLiveFollower):
			continue
		case len(remaining) > 0:
			b.log.Warn("partitions with no other in-sync replica go offline until this broker returns",
				"count", len(remaining), "first", remaining[:min(len(remaining), 10)])
		}
		return
	}
}

// awaitOutage returns an error once ZooKeeper has not answered for a while, or nil when ctx ends. It has to ask:
// the session takes two thirds of its timeout to notice a server that has gone silent.
func (m *membership) awaitOutage(ctx context.Context) error {
	silenceMax := zooKeeperSilenceMax
	if m.session.Load().Outage() != nil {
		silenceMax = outageWaitMax
	}
	for heard := time.Now(); routine.Pause(ctx, handOverPollInterval); {
		bounded, cancel := context.WithDeadline(ctx, heard.Add(silenceMax))
		err := m.session.Load().Sync(bounded)
		cancel()
		if err == nil {
			heard, silenceMax = time.Now(), zooKeeperSilenceMax
		} else if time.Since(heard) >= silenceMax {
			return fmt.Errorf("ZooKeeper has not answered for %v", silenceMax)
		}
	}
	return nil
}

// askToLeave returns the partitions that this broker still leads.
func (b *broker) askToLeave(ctx context.Context, link *wire.ControllerLink, timeout time.Duration) ([]meta.PartitionID, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request := &kmsg.ControlledShutdownRequest{BrokerID: int32(b.replicas.Self), BrokerEpoch: int64(b.replicas.BrokerEpoch())}
	answer, err := link.RequestUpTo(ctx, request, request.MaxVersion())
	if err != nil {
		return nil, err
	}
	response := answer.(*kmsg.ControlledShutdownResponse)
	remaining := make([]meta.PartitionID, len(response.PartitionsRemaining))
	for i, partition := range response.PartitionsRemaining {
		remaining[i] = meta.PartitionID{Topic: partition.Topic, Index: partition.Partition}
	}
	return remaining, kerr.ErrorForCode(response.ErrorCode)
}
