package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

// brokerWaitMax is how long a registered broker may stay silent before it is not relied on.
const brokerWaitMax = 3 * time.Second

// condition is what Health and SafeToStop know of a cluster at one moment.
type condition struct {
	*client.Layout
	silent       map[int32]error  // registered, but not answering: perhaps killed a moment ago
	noZooKeeper  map[int32]string // the brokers that cannot read from it, and why
	noController error
	faults       map[client.Partition][]client.ReplicaFault
	// unchecked is why some facts are missing. While there is any, no answer is yes.
	unchecked  []error
	partitions []partitionCondition
	configs    configsByTopic
}

type partitionCondition struct {
	client.Partition
	PartitionDescription
	internal bool
	minISR   int
	job      *client.Job // the running job that has this partition, if Health has looked
	planned  []int32     // where that job has yet to put it
}

func (c *condition) answers(broker int32) bool { return c.Live(broker) && c.silent[broker] == nil }

func (c *condition) answering() []int32 {
	return slices.DeleteFunc(c.BrokerIDs(), func(id int32) bool { return !c.answers(id) })
}

// open lists the brokers that could be given a replica now.
func (c *condition) open() []int32 {
	return slices.DeleteFunc(c.answering(), func(id int32) bool { return c.State(id) != client.Active })
}

// inSync leaves out members of the ISR that are gone or take no writes, although the cluster has yet to notice.
func (c *condition) inSync(p partitionCondition) []int32 {
	return slices.DeleteFunc(slices.Clone(p.ISR), func(id int32) bool { return !c.answers(id) || c.isFaulty(p.Partition, id) })
}

func (c *condition) isFaulty(p client.Partition, broker int32) bool {
	return slices.ContainsFunc(c.faults[p], func(f client.ReplicaFault) bool { return f.Broker == broker && !leavesServing(f) })
}

// withZooKeeper lists the brokers that can answer a question about settings.
func (c *condition) withZooKeeper() []int32 {
	return slices.DeleteFunc(c.answering(), func(id int32) bool { return c.noZooKeeper[id] != "" })
}

// isDenial reports whether an ACL stood in the way, which waiting cannot mend.
func isDenial(err error) bool {
	return errors.Is(err, kerr.ClusterAuthorizationFailed) || errors.Is(err, kerr.TopicAuthorizationFailed)
}

func (c *condition) couldNotCheck(what string, err error) {
	if err != nil {
		c.unchecked = append(c.unchecked, fmt.Errorf("%s could not be checked: %w", what, err))
	}
}

// eventual is where the partition will be once any move has ended.
func (p partitionCondition) eventual() []int32 {
	if p.planned != nil {
		return p.planned
	}
	if p.Move != nil {
		return p.Move.Target()
	}
	return p.Replicas
}

// examine fails only if the cluster cannot say where its partitions are. Without any other fact it goes on.
func examine(ctx context.Context, cluster *client.Cluster) (*condition, error) {
	layout, err := cluster.Layout(ctx, nil)
	if err != nil {
		return nil, err
	}
	// A retired broker may stop or fail as it likes.
	layout.Brokers = slices.DeleteFunc(layout.Brokers, func(b client.Broker) bool { return layout.State(b.ID) == client.Retired && b.ID != layout.Controller })
	c := &condition{Layout: layout, silent: silentBrokers(ctx, cluster, layout.BrokerIDs())}
	if err := cluster.CheckAllTopicsVisible(ctx, slices.Collect(maps.Keys(c.silent))...); err != nil {
		c.unchecked = append(c.unchecked, err)
	}
	c.askForStatus(ctx, cluster)
	moves, err := c.askController(ctx, cluster)
	if err != nil {
		return nil, err
	}
	c.askForSettings(ctx, cluster)
	for _, topic := range describe(layout, c.configs, moves, DescribeOptions{}).Topics {
		minISR := minISRAmong(c.configs[topic.Name])
		for _, p := range topic.Partitions {
			c.partitions = append(c.partitions, partitionCondition{
				Partition: client.Partition{Topic: topic.Name, Index: p.Index}, PartitionDescription: p, internal: topic.Internal, minISR: minISR,
			})
		}
	}
	return c, ctx.Err() // once time is up, every broker looks silent
}

func (c *condition) askForStatus(ctx context.Context, cluster *client.Cluster) {
	brokers := c.answering()
	statuses, errs := askEach(ctx, brokers, cluster.BrokerStatus)
	c.noZooKeeper, c.faults = map[int32]string{}, map[client.Partition][]client.ReplicaFault{}
	for i, broker := range brokers {
		c.couldNotCheck(fmt.Sprint("the replicas of broker ", broker), errs[i])
		if outage := statuses[i].ZooKeeperOutage; outage != "" {
			c.noZooKeeper[broker] = outage
		}
		for _, fault := range statuses[i].Faults {
			c.faults[fault.Partition] = append(c.faults[fault.Partition], fault)
		}
	}
}

// askController returns the moves under way, or notes why it cannot.
func (c *condition) askController(ctx context.Context, cluster *client.Cluster) (map[client.Partition]client.Move, error) {
	response, err := cluster.Request(ctx, brokersRequest())
	if err != nil {
		return nil, err
	}
	var moves map[client.Partition]client.Move
	switch controller := response.(*kmsg.MetadataResponse).ControllerID; {
	case !c.Live(controller):
		c.noController = errors.New("the cluster has no controller")
	case c.silent[controller] != nil:
		c.noController = fmt.Errorf("the controller, broker %d, does not answer", controller)
	case c.noZooKeeper[controller] != "":
		c.noController = errControllerCutOff
	default:
		moves, err = currentMoves(ctx, cluster, c.Layout)
		c.noteMovesFailure(err)
	}
	return moves, nil
}

var errControllerCutOff = errors.New("the controller cannot reach ZooKeeper")

func (c *condition) noteMovesFailure(err error) {
	if isDenial(err) {
		c.couldNotCheck("the moves under way", err)
	} else if err != nil {
		c.noController = fmt.Errorf("the controller does not answer (%w)", err)
	}
}

// settingsWaitMax allows for many topics, and leaves time to report a broker that waits for ZooKeeper.
const settingsWaitMax = 15 * time.Second

// askForSettings asks brokers on either route, since ZooKeeper does not know what is in their files.
func (c *condition) askForSettings(ctx context.Context, cluster *client.Cluster) {
	able := c.withZooKeeper()
	if len(able) == 0 && len(c.noZooKeeper) > 0 {
		return // the outage is reported, and they would only wait for its end
	}
	ctx, cancel := context.WithTimeout(ctx, settingsWaitMax)
	defer cancel()
	askable := *c.Layout
	askable.Brokers = slices.DeleteFunc(slices.Clone(c.Brokers), func(b client.Broker) bool { return !slices.Contains(able, b.ID) })
	var err error
	c.configs, err = topicConfigs(ctx, cluster, &askable, true)
	c.couldNotCheck("the topics' settings", err)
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

// valueAmong returns a setting's value, or "" if it has none.
func valueAmong(configs []kmsg.DescribeConfigsResponseResourceConfig, name string) string {
	for _, config := range configs {
		if config.Name == name && config.Value != nil {
			return *config.Value
		}
	}
	return ""
}

// numberAmong returns a setting's value, or zero if it has none that is a number.
func numberAmong(configs []kmsg.DescribeConfigsResponseResourceConfig, name string) int {
	if value, err := strconv.Atoi(valueAmong(configs, name)); err == nil {
		return value
	}
	return 0
}
