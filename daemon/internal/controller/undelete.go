package controller

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/events"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/undelete"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// A deleted topic returns in this order, so that no client ever sees it with fewer records, settings or offsets than it had:
//
//  1. Its name is held by a znode without partitions, beside its settings.
//  2. The brokers give its logs their names back, after which no lack of room can purge them.
//  3. The coordinators give the groups their offsets back.
//  4. Its partitions get states, led by the best of the logs that were in sync.
//  5. Its znode gets the partitions. To the term's loop it is then a topic that has been there all along.
//
// A controller that finds step 1 done takes it from there.

// returnLogsWaitMax allows for the recovery of logs that were not synced when they were deleted.
const returnLogsWaitMax = 10 * time.Minute

func (k *keeping) undelete(ctx context.Context, topic undelete.Topic) (undelete.Outcome, error) {
	node, err := k.session.LookUp(ctx, zkstore.TopicPath(topic.Name))
	if err == nil && zkstore.ReturningID(node) != topic.ID {
		err = k.holdName(ctx, topic)
	}
	if err != nil {
		return undelete.Outcome{}, err
	}
	return k.finishReturn(ctx, topic)
}

// holdName changes nothing unless the brokers say that they have what it takes.
func (k *keeping) holdName(ctx context.Context, topic undelete.Topic) error {
	reports, _, err := k.order(ctx, undelete.Order{Step: undelete.Describe, Topic: topic.Name, TopicID: topic.ID})
	if err == nil {
		_, err = topic.Elect(reports)
	}
	if err != nil {
		return err
	}
	settings := zkstore.TopicEntity(topic.Name).Path()
	stale, err := k.session.LookUp(ctx, settings)
	if err != nil {
		return err
	}
	ops := []zkclient.Op{
		zkclient.Create(zkstore.TopicPath(topic.Name), zkstore.EncodeReturning(topic.ID)), zkclient.Replace(settings, stale, zkstore.EncodeConfig(topic.Config)),
	}
	if err = k.session.CommitFenced(ctx, k.fence, ops); errors.Is(err, zkclient.ErrExists) {
		return meta.Refuse(kerr.TopicAlreadyExists, "a topic of that name exists; delete it first, and then give --topic-id %s", topic.ID)
	}
	return err
}

// finishReturn lets go of the name again if the logs turn out to be lacking.
func (k *keeping) finishReturn(ctx context.Context, topic undelete.Topic) (outcome undelete.Outcome, err error) {
	id, err := meta.ParseTopicID(topic.ID)
	if err != nil {
		return outcome, err
	}
	order := undelete.Order{Step: undelete.ReturnLogs, Topic: topic.Name, TopicID: topic.ID}
	var reports map[meta.BrokerID]undelete.Report
	// The loop notices a restart only if it follows the states, and a crash may have cost the end of a log.
	for restarted := true; restarted; {
		var asked []meta.Broker
		if reports, asked, err = k.order(ctx, order); err != nil {
			return outcome, err
		}
		states, lacking := topic.Elect(reports)
		if lacking != nil {
			return outcome, errors.Join(lacking, k.releaseName(ctx, topic))
		}
		if restarted, err = k.saveFirstStates(ctx, topic.Name, states, asked); err != nil {
			return outcome, err
		}
	}
	order.Step = undelete.ReturnOffsets
	if _, _, err := k.order(ctx, order); err != nil {
		return outcome, err
	}
	assignments := meta.Map(topic.Replicas, func(replicas []meta.BrokerID) meta.Assignment { return meta.Assignment{Replicas: replicas} })
	ops := []zkclient.Op{
		zkclient.Set(zkstore.TopicPath(topic.Name), zkstore.EncodeTopic(zkstore.Topic{ID: id, Partitions: assignments}), 0),
		zkclient.Delete(zkstore.KeptTopicPath(topic.ID), zkclient.AnyVersion), zkstore.ConfigNotice(zkstore.TopicEntity(topic.Name)),
	}
	ops = append(ops, k.session.Audit(ctx, events.Event{Kind: events.Topic, Topic: topic.Name, Summary: "undeleted topic " + topic.Name, After: topic.Config})...)
	if err := k.session.CommitFenced(ctx, k.fence, ops); err != nil {
		return outcome, err
	}
	k.Log.Info("undeleted topic", "topic", topic.Name)
	open := map[int32]bool{}
	for _, report := range reports {
		for _, log := range report[topic.ID] {
			if log.OpenTransaction {
				open[log.Partition] = true
			}
		}
	}
	return undelete.Outcome{OpenTransactions: slices.Sorted(maps.Keys(open))}, nil
}

// saveFirstStates also reports whether any of the brokers has registered again since it was asked.
func (k *keeping) saveFirstStates(ctx context.Context, name string, states map[int32]meta.Leadership, asked []meta.Broker) (restarted bool, _ error) {
	for index, state := range states {
		state.ControllerEpoch = k.fence.Epoch
		states[index] = state
	}
	if err := k.session.DeleteTree(ctx, k.fence, zkstore.PartitionsPath(name)); err != nil {
		return false, err
	}
	if err := k.session.CommitFenced(ctx, k.fence, zkstore.FirstStates(name, states)...); err != nil {
		return false, err
	}
	now, err := k.session.Brokers(ctx)
	return slices.ContainsFunc(now, func(broker meta.Broker) bool {
		return slices.ContainsFunc(asked, func(then meta.Broker) bool { return then.ID == broker.ID && then.Epoch != broker.Epoch })
	}), err
}

// releaseName posts no notice of the settings' removal, so they protect the logs until the brokers have deleted those again.
func (k *keeping) releaseName(ctx context.Context, topic undelete.Topic) error {
	ops, err := k.deletionsOf(ctx, topic)
	if err != nil {
		return err
	}
	return k.session.DeleteTree(ctx, k.fence, zkstore.TopicPath(topic.Name), append(ops, zkclient.Delete(zkstore.TopicEntity(topic.Name).Path(), zkclient.AnyVersion))...)
}

// finishReturns goes through the names that the loop has seen held. One that fails is tried again.
func (k *keeping) finishReturns(ctx context.Context) (faults error) {
	k.mu.Lock()
	names := slices.Sorted(maps.Keys(k.returning))
	clear(k.returning)
	k.mu.Unlock()
	for _, name := range names {
		node, err := k.session.LookUp(ctx, zkstore.TopicPath(name))
		var kept []undelete.Topic
		if id := zkstore.ReturningID(node); id != "" {
			if kept, err = k.read(ctx, []string{id}); err == nil && len(kept) == 0 { // It has been purged since.
				err = k.session.DeleteTree(ctx, k.fence, zkstore.TopicPath(name))
			}
		}
		if len(kept) > 0 {
			_, err = k.finishReturn(ctx, kept[0])
		}
		if faults = errors.Join(faults, err); err != nil {
			k.mu.Lock()
			k.returning[name] = true
			k.mu.Unlock()
		}
	}
	return faults
}

// order has every live broker take a step. One that fails to, such as Kafka's, has no report.
func (k *keeping) order(ctx context.Context, order undelete.Order) (map[meta.BrokerID]undelete.Report, []meta.Broker, error) {
	brokers, err := k.session.Brokers(ctx)
	if err != nil {
		return nil, nil, err
	}
	wait := reportWaitMax
	if order.Step == undelete.ReturnLogs {
		wait = returnLogsWaitMax
	}
	patience, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	answers := make([]undelete.Report, len(brokers))
	var asking sync.WaitGroup
	for i, broker := range brokers {
		asking.Go(func() {
			client := k.Peers.Client(broker)
			defer client.Close()
			if err := client.AskDocument(patience, wire.UndeleteLogs, order, &answers[i]); err != nil {
				k.Log.Info("a broker takes no part in undeleting", "broker", broker.ID, "error", err)
			}
		})
	}
	asking.Wait()
	reports := map[meta.BrokerID]undelete.Report{}
	for i, broker := range brokers {
		reports[broker.ID] = answers[i]
	}
	return reports, brokers, ctx.Err()
}
