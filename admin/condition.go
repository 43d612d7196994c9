package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

const (
	// brokerWaitMax is how long a registered broker may stay silent before it is not relied on.
	brokerWaitMax     = 3 * time.Second
	recheckPauseFirst = 100 * time.Millisecond
)

// condition is what Health and SafeToStop know of a cluster at one moment.
type condition struct {
	*client.Layout
	silent       map[int32]error // registered, but not answering: perhaps killed a moment ago
	noController error
	partitions   []partitionCondition
	configs      configsByTopic
}

type partitionCondition struct {
	client.Partition
	PartitionDescription
	internal bool
	minISR   int
}

func (c *condition) answers(broker int32) bool { return c.Live(broker) && c.silent[broker] == nil }

func (c *condition) answering() []int32 {
	return slices.DeleteFunc(c.BrokerIDs(), func(id int32) bool { return !c.answers(id) })
}

// inSync leaves out members of the ISR that are gone, although the cluster has yet to notice.
func (c *condition) inSync(p partitionCondition) []int32 {
	return slices.DeleteFunc(slices.Clone(p.ISR), func(id int32) bool { return !c.answers(id) })
}

// eventual is where the partition will be once any move has ended.
func (p partitionCondition) eventual() []int32 {
	if p.Move != nil {
		return p.Move.Target()
	}
	return p.Replicas
}

func examine(ctx context.Context, cluster *client.Cluster) (*condition, error) {
	layout, err := cluster.Layout(ctx, nil)
	if err != nil {
		return nil, err
	}
	c := &condition{Layout: layout, silent: silentBrokers(ctx, cluster, layout.BrokerIDs())}
	response, err := cluster.Request(ctx, brokersRequest())
	if err != nil {
		return nil, err
	}
	var moves map[client.Partition]client.Move
	if controller := response.(*kmsg.MetadataResponse).ControllerID; !c.Live(controller) {
		c.noController = errors.New("the cluster has no controller")
	} else if moves, err = currentMoves(ctx, cluster, layout); err != nil {
		c.noController = fmt.Errorf("the controller does not answer (%w)", err)
	}
	askable := *layout
	askable.Brokers = slices.DeleteFunc(slices.Clone(layout.Brokers), func(b client.Broker) bool { return !c.answers(b.ID) })
	if c.configs, err = topicConfigs(ctx, cluster, &askable, true); err != nil {
		return nil, err
	}
	for _, topic := range describe(layout, c.configs, moves, DescribeOptions{}).Topics {
		minISR := minISRAmong(c.configs[topic.Name])
		for _, p := range topic.Partitions {
			c.partitions = append(c.partitions, partitionCondition{client.Partition{Topic: topic.Name, Index: p.Index}, p, topic.Internal, minISR})
		}
	}
	return c, ctx.Err() // once time is up, every broker looks silent
}

func brokersRequest() *kmsg.MetadataRequest {
	return &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}
}

func silentBrokers(ctx context.Context, cluster *client.Cluster, brokers []int32) map[int32]error {
	silent := map[int32]error{}
	_, errs := askEach(ctx, brokers, func(ctx context.Context, id int32) (kmsg.Response, error) {
		return cluster.RequestBroker(ctx, id, brokersRequest())
	})
	for i, broker := range brokers {
		if errs[i] != nil {
			silent[broker] = errs[i]
		}
	}
	return silent
}

// askEach asks the brokers at the same time, and gives each brokerWaitMax to answer.
func askEach[T any](ctx context.Context, brokers []int32, ask func(context.Context, int32) (T, error)) ([]T, []error) {
	ctx, cancel := context.WithTimeout(ctx, brokerWaitMax)
	defer cancel()
	answers, errs := make([]T, len(brokers)), make([]error, len(brokers))
	var asking sync.WaitGroup
	for i, broker := range brokers {
		asking.Go(func() { answers[i], errs[i] = ask(ctx, broker) })
	}
	asking.Wait()
	return answers, errs
}

// numberAmong returns a setting's value, or zero if it has none that is a number.
func numberAmong(configs []kmsg.DescribeConfigsResponseResourceConfig, name string) int {
	for _, config := range configs {
		if config.Name == name && config.Value != nil {
			if value, err := strconv.Atoi(*config.Value); err == nil {
				return value
			}
		}
	}
	return 0
}

// recheck calls check once or, with wait, until it says that its answer is final. Waiting
// outlasts restarts, and spends at most a third of the time asking. At the deadline it returns
// the last answer and client.ErrPending.
func recheck[T any](ctx context.Context, wait bool, check func() (answer T, final bool, err error)) (last T, err error) {
	answered := false
	for {
		start := time.Now()
		answer, final, err := check()
		if err == nil {
			last, answered = answer, true
		}
		deadline, bounded := ctx.Deadline()
		if late := bounded && !time.Now().Before(deadline); !wait || final && err == nil || err != nil && !late && !errors.Is(err, client.ErrUnreachable) {
			return last, err
		}
		select {
		case <-time.After(max(recheckPauseFirst, 2*time.Since(start))):
		case <-ctx.Done():
			if answered && errors.Is(ctx.Err(), context.DeadlineExceeded) {
				return last, client.ErrPending
			}
			return last, errors.Join(err, ctx.Err())
		}
	}
}
