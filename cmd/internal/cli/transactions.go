package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"klamm/admin"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

const transactionActions = "list, describe, describe-producers, find-hanging or abort"

type transactions struct {
	target
	id, topic                      string
	partition, broker, idleMinutes int32
	durationMillis, startOffset    int64
	marker                         admin.AbortMarker
	dryRun                         bool
}

func transactionsCommand(a *app) *cobra.Command {
	t := &transactions{target: target{app: a}}
	command := &cobra.Command{
		Use:     "kafka-transactions",
		Aliases: []string{"transactions"},
		Short:   "Show transactions, and abort one that holds readers back",
		Example: `  klamm transactions list
  klamm transactions describe-producers --topic orders --partition 0
  klamm transactions abort --topic orders --partition 0 --start-offset 1200`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unknown action %q; use %s", args[0], transactionActions)
			}
			return errors.New("give an action: " + transactionActions)
		},
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() }, // Without it, cobra would not look at Args.
	}
	t.addFlags(command) // Kafka's script has these before the action.

	list := t.action(command, "list", "List the transactional ids", "--duration-filter 60000", t.list)
	list.Flags().Int64Var(&t.durationMillis, "duration-filter", -1, "only those whose transaction began more than so many `milliseconds` ago")

	describe := t.action(command, "describe", "Show the state of a transactional id", "--transactional-id billing-1", t.describe)
	describe.Flags().StringVar(&t.id, "transactional-id", "", "the `id`")
	t.offer(describe, "transactional-id", transactionalIDs)

	producers := t.action(command, "describe-producers", "Show the producers that a partition remembers", "--topic orders --partition 0", t.describeProducers)
	t.addPartitionFlags(producers)
	t.addBrokerFlag(producers, "ask this `broker`'s replica, and not the leader")

	hanging := t.action(command, "find-hanging", "Find open transactions that no coordinator will end", "--topic orders", t.findHanging)
	t.addPartitionFlags(hanging)
	t.addBrokerFlag(hanging, "search this `broker`'s replicas")
	hanging.Flags().Int32Var(&t.idleMinutes, "max-transaction-timeout", 15, "pass over those that were written to within so many `minutes`")

	abort := t.action(command, "abort", "Abort an open transaction", "--topic orders --partition 0 --start-offset 1200 --dry-run", t.abort)
	t.addPartitionFlags(abort)
	flags := abort.Flags()
	flags.Int64Var(&t.startOffset, "start-offset", 0, "the `offset` at which the transaction starts")
	flags.Int64Var(&t.marker.ProducerID, "producer-id", 0, "name it by its producer's `id` instead, and abort it even if the coordinators cannot be asked")
	flags.Int16Var(&t.marker.ProducerEpoch, "producer-epoch", 0, "with --producer-id, that producer's `epoch`")
	flags.Int32Var(&t.marker.CoordinatorEpoch, "coordinator-epoch", 0, "with --producer-id, the `epoch` of its coordinator")
	flags.BoolVar(&t.dryRun, "dry-run", false, "check and show the change, but do not make it")

	for _, action := range command.Commands() {
		t.addFlags(action)
	}
	return command
}

func (t *transactions) action(parent *cobra.Command, name, short, example string, run func(context.Context, *usage) error) *cobra.Command {
	action := &cobra.Command{
		Use: name, Short: short, Example: "  klamm transactions " + name + " " + example, Args: noArguments,
		PreRun: func(*cobra.Command, []string) { t.started = true },
		RunE: func(command *cobra.Command, _ []string) error {
			u := newUsage(command)
			t.check(u)
			return run(command.Context(), u)
		},
	}
	action.Flags().SortFlags = false
	parent.AddCommand(action)
	return action
}

func (t *transactions) addPartitionFlags(action *cobra.Command) {
	action.Flags().StringVar(&t.topic, "topic", "", "the topic's `name`")
	action.Flags().Int32Var(&t.partition, "partition", 0, "the partition's `number`")
}

func (t *transactions) addBrokerFlag(action *cobra.Command, meaning string) {
	action.Flags().Int32Var(&t.broker, "broker-id", 0, meaning)
	t.offer(action, "broker-id", brokerNames)
}

func (t *transactions) search(u *usage) admin.ProducerSearch {
	u.atLeast("partition", int64(t.partition), 0)
	u.atLeast("broker-id", int64(t.broker), 0)
	return admin.ProducerSearch{Topic: t.topic, Partition: ifGiven(u, "partition", t.partition), Broker: ifGiven(u, "broker-id", t.broker)}
}

func (t *transactions) list(ctx context.Context, u *usage) error {
	var filter admin.TransactionFilter
	if t.durationMillis >= 0 {
		filter.LongerThan = new(durationOf(t.durationMillis, time.Millisecond))
	}
	return t.runIfSound(ctx, u, func(ctx context.Context, cluster *client.Cluster) error {
		list, err := admin.ListTransactions(ctx, cluster, filter)
		if list.Transactions == nil {
			return err
		}
		return both(err, t.print(render.TransactionList(list)))
	})
}

func (t *transactions) describe(ctx context.Context, u *usage) error {
	u.require("transactional-id")
	return t.runIfSound(ctx, u, func(ctx context.Context, cluster *client.Cluster) error {
		transaction, err := admin.DescribeTransaction(ctx, cluster, t.id)
		if err != nil {
			return err
		}
		return t.print(render.Transaction(transaction, time.Now()))
	})
}

func (t *transactions) describeProducers(ctx context.Context, u *usage) error {
	u.require("topic", "partition")
	search := t.search(u)
	return t.runIfSound(ctx, u, func(ctx context.Context, cluster *client.Cluster) error {
		producers, err := admin.DescribeProducers(ctx, cluster, search)
		if err != nil {
			return err
		}
		return t.print(render.Producers(producers))
	})
}

func (t *transactions) findHanging(ctx context.Context, u *usage) error {
	if !u.has("topic") && !u.has("broker-id") {
		u.fault("give --topic or --broker-id, to say where to search")
	}
	u.needs("partition", "topic")
	u.atLeast("max-transaction-timeout", int64(t.idleMinutes), 0)
	search, idleMin := t.search(u), durationOf(int64(t.idleMinutes), time.Minute)
	return t.runIfSound(ctx, u, func(ctx context.Context, cluster *client.Cluster) error {
		hanging, err := admin.FindHangingTransactions(ctx, cluster, search, idleMin)
		if err != nil {
			return err
		}
		return t.print(render.HangingTransactions(hanging, time.Now()))
	})
}

func (t *transactions) abort(ctx context.Context, u *usage) error {
	u.require("topic", "partition")
	u.atLeast("partition", int64(t.partition), 0)
	options := admin.AbortOptions{StartOffset: ifGiven(u, "start-offset", t.startOffset), DryRun: t.dryRun}
	if options.StartOffset == nil { // As in Kafka, it wins over the producer's flags.
		options.Marker = &t.marker
		u.oneOf("start-offset", "producer-id")
		u.needs("producer-id", "producer-epoch", "coordinator-epoch")
	}
	return t.runIfSound(ctx, u, func(ctx context.Context, cluster *client.Cluster) error {
		abort, err := admin.AbortTransaction(ctx, cluster, client.Partition{Topic: t.topic, Index: t.partition}, options)
		if err != nil {
			return err
		}
		return t.printChange(render.TransactionAbort(abort), abort.Warnings)
	})
}

// transactionalIDs returns what it could learn along with any error, as groupNames does.
func transactionalIDs(ctx context.Context, cluster *client.Cluster) (ids []string, err error) {
	list, err := admin.ListTransactions(ctx, cluster, admin.TransactionFilter{})
	for _, transaction := range list.Transactions {
		ids = append(ids, transaction.ID)
	}
	return ids, err
}
