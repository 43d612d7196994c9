package admin

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
	"klamm/daemon/planner"
)

const (
	leaderSkewPercent    = 10 // Kafka's default for leader.imbalance.per.broker.percentage
	offsetsFactorSetting = "offsets.topic.replication.factor"
)

var (
	throttleRates = []string{planner.LeaderThrottledRate, planner.FollowerThrottledRate, planner.LogDirThrottledRate}
	throttleLists = []string{planner.LeaderThrottledReplicas, planner.FollowerThrottledReplicas}
)

const permissionsNeeded = "Describe and DescribeConfigs on the cluster and on every topic"

func (d *diagnosis) checkBrokers() {
	wait := d.command("health --wait")
	if cutOff := slices.Sorted(maps.Keys(d.noZooKeeper)); len(cutOff) > 0 {
		d.find("zookeeper-unreachable", fmt.Sprintf("ZooKeeper is out of reach of brokers %s (%s); leaders go on serving, but without it none can change, "+
			"and settings and jobs were not checked", commaList(cutOff), d.noZooKeeper[cutOff[0]]),
			"start ZooKeeper's servers, or mend the network to them, and restart no broker meanwhile; then: "+wait)
	}
	if d.noController != nil && !errors.Is(d.noController, errControllerCutOff) {
		d.find("no-controller", d.noController.Error()+", so no leader can change",
			"see that ZooKeeper, or the controller quorum, is up and that a broker is running; then: "+wait)
	}
	for _, broker := range slices.Sorted(maps.Keys(d.silent)) {
		d.find("silent-broker", fmt.Sprintf("broker %d is registered but does not answer: %v", broker, d.silent[broker]),
			fmt.Sprintf("restart broker %d, or mend the network or its advertised.listeners; then: %s", broker, wait))
	}
	if i := slices.IndexFunc(d.unchecked, isDenial); i >= 0 {
		d.find("not-permitted", d.unchecked[i].Error(), "health needs "+permissionsNeeded+"; as an administrator, with this client's name for NAME: "+
			"klamm kafka-acls --add --allow-principal User:NAME --operation Describe --operation DescribeConfigs --cluster --topic '*'")
	}
	for _, err := range slices.DeleteFunc(slices.Clone(d.unchecked), isDenial) {
		d.find("unchecked", err.Error(), "the broker is up, so see its log, and whether it reaches ZooKeeper; then: "+wait)
	}
}

// checkMaintenance is there so that a reservation is not forgotten.
func (d *diagnosis) checkMaintenance() {
	for _, broker := range slices.Sorted(maps.Keys(d.States)) {
		if d.State(broker) == client.Maintenance {
			d.find("maintenance", fmt.Sprintf("broker %d is in maintenance, which may keep others from it", broker),
				"once the work is done: "+d.command("brokers activate %d --wait", broker))
		}
	}
}

func commaList(brokers []int32) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(brokers), "[]"), " ", ",")
}

func (d *diagnosis) checkInternalTopics() {
	single := map[string][]client.Partition{}
	for _, p := range d.partitions {
		if p.internal && len(p.eventual()) == 1 && len(d.open()) > 1 {
			single[p.Topic] = append(single[p.Topic], p.Partition)
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(single)) {
		loss := "transactions stop"
		if topic == "__consumer_offsets" {
			loss = "producers work while consumers stop"
		}
		d.find("unreplicated-internal-topic", fmt.Sprintf("%s has partitions with one replica: lose one broker, and %s", topic, loss),
			d.replan("--topic %s --replication-factor %d", topic, min(3, len(d.open()))), single[topic]...)
	}
	for _, topic := range d.Topics {
		// Kafka 4's __share_group_state is internal too, and is not meant to be compacted.
		isTable := topic.Name == "__consumer_offsets" || topic.Name == transactionsTopic
		if policy := valueAmong(d.configs[topic.Name], "cleanup.policy"); isTable && policy != "" && policy != "compact" {
			d.find("internal-topic-policy", fmt.Sprintf("%s has cleanup.policy=%s, so retention deletes offsets or transactions that are still in use", topic.Name, policy),
				d.command("configs --alter --topic %s --add-config cleanup.policy=compact", topic.Name))
		}
	}
	if _, missing := d.Topic("__consumer_offsets"); missing != nil {
		d.checkOffsetsTopicSettings()
	}
}

func (d *diagnosis) checkOffsetsTopicSettings() {
	for _, broker := range d.BrokerIDs() {
		factor, minISR := numberAmong(d.brokerConfigs[broker], offsetsFactorSetting), numberAmong(d.brokerConfigs[broker], minISRSetting)
		var fault string
		var wanted int
		switch {
		case factor > len(d.Brokers):
			fault, wanted = fmt.Sprintf("the number of live brokers is %d, so __consumer_offsets cannot be created", len(d.Brokers)), len(d.Brokers)
		case factor > 0 && factor < minISR:
			fault, wanted = fmt.Sprintf("min.insync.replicas is %d, so no offset can be committed", minISR), minISR
		default:
			continue
		}
		d.find("offsets-topic-settings", fmt.Sprintf("consumer groups cannot work: on broker %d, %s is %d but %s", broker, offsetsFactorSetting, factor, fault),
			fmt.Sprintf("start any missing brokers, or set %s=%d on each and restart it; then: %s", offsetsFactorSetting, wanted, d.command("health --wait")))
		return // brokers are configured alike
	}
}

// checkTopicIDs goes by the other topics, since a cluster that speaks a protocol older than 2.8 gives none an id.
func (d *diagnosis) checkTopicIDs() {
	if !slices.ContainsFunc(d.Topics, func(t client.Topic) bool { return t.ID != "" }) {
		return
	}
	for _, topic := range d.Topics {
		if topic.ID == "" {
			d.findUnlessPassing("missing-topic-id", fmt.Sprintf("topic %s has no id, and a new controller of Kafka's would give it one that its logs do not have", topic.Name),
				fmt.Sprintf(`copy topic_id from partition.metadata in a replica's folder into the znode /brokers/topics/%s; then: %s`, topic.Name, d.command("health --wait")))
		}
	}
}

func (d *diagnosis) checkLeaders() {
	preferred, displaced := map[int32]int{}, map[int32][]client.Partition{}
	for _, p := range d.partitions {
		if len(p.Replicas) == 0 {
			continue
		}
		first := p.eventual()[0]
		// A running job may yet move the partition, or elect its leader.
		if preferred[first]++; p.Leader != first && p.Move == nil && p.job == nil && d.answers(p.Leader) && slices.Contains(d.inSync(p), first) {
			displaced[first] = append(displaced[first], p.Partition)
		}
	}
	var skewed []client.Partition
	fewest, most := len(d.partitions), 0
	for _, broker := range d.BrokerIDs() {
		if len(displaced[broker])*100 > preferred[broker]*leaderSkewPercent && d.State(broker) != client.Maintenance {
			skewed = append(skewed, displaced[broker]...)
		}
		if d.State(broker) == client.Active {
			fewest, most = min(fewest, preferred[broker]), max(most, preferred[broker])
		}
	}
	slices.SortFunc(skewed, client.Partition.Compare)
	d.findAmong(skewed, "leader-skew", "the preferred replica is in sync but does not lead", d.command("elect"))
	if most > 2*fewest+2 {
		d.find("uneven-leaders", fmt.Sprintf("one broker is the preferred leader of %d partitions, another of %d", most, fewest), d.replan("")+" && "+d.command("elect"))
	}
}

func (d *diagnosis) checkRacks() {
	var brokers []planner.Broker
	var rackless []int32
	for _, broker := range d.Brokers {
		if brokers = append(brokers, planner.Broker{ID: broker.ID, Rack: broker.Rack, Cordoned: d.State(broker.ID) != client.Active}); broker.Rack == "" {
			rackless = append(rackless, broker.ID)
		}
	}
	if len(rackless) > 0 && len(rackless) < len(brokers) {
		d.find("missing-rack", "some brokers have a rack, but not "+commaList(rackless), "set broker.rack on them and restart them; then: "+d.command("health"))
	}
	var huddled []client.Partition
	crowds := planner.CrowdsRack(brokers)
	for _, p := range d.partitions {
		if crowds(p.eventual()) {
			huddled = append(huddled, p.Partition)
		}
	}
	d.findAmong(huddled, "rack-violation", "replicas share a rack although another is free", d.replan(""))
}

// checkMoves makes a finding for each job, with the cause that holds up its first move.
func (d *diagnosis) checkMoves() {
	byJob, causes := map[string][]client.Partition{}, map[string]string{}
	for _, move := range d.stuck {
		byJob[move.Job], causes[move.Job] = append(byJob[move.Job], move.Partition), cmp.Or(causes[move.Job], move.Stuck)
	}
	for _, job := range slices.Sorted(maps.Keys(byJob)) {
		d.findAmong(byJob[job], "stuck-move", "moves are stuck ("+causes[job]+")", fmt.Sprintf("remove the cause, which %s gives for each; or give up: %s",
			d.command("reassign --list"), d.command("reassign --cancel %s", cmp.Or(job, "--reassignment-json-file PLAN"))))
	}
}

func (d *diagnosis) checkThrottles() {
	if d.reassigning {
		return
	}
	leftover := func(kind, name string, configs []kmsg.DescribeConfigsResponseResourceConfig, source kmsg.ConfigSource, settings []string) {
		var set []string
		for _, config := range configs {
			// Kafka hides the rates' values, so only a value that is there and empty means none.
			if config.Source == source && slices.Contains(settings, config.Name) && (config.Value == nil || *config.Value != "") {
				set = append(set, config.Name)
			}
		}
		if slices.Sort(set); len(set) > 0 {
			d.findUnlessPassing("leftover-throttle", fmt.Sprintf("%s %s is throttled although nothing is moving, which slows recovery", kind, name),
				d.command("configs --alter --entity-type %ss --entity-name %s --delete-config %s", kind, name, strings.Join(set, ",")))
		}
	}
	for _, topic := range d.Topics {
		leftover("topic", topic.Name, d.configs[topic.Name], kmsg.ConfigSourceDynamicTopicConfig, throttleLists)
	}
	for _, broker := range d.BrokerIDs() {
		leftover("broker", strconv.Itoa(int(broker)), d.brokerConfigs[broker], kmsg.ConfigSourceDynamicBrokerConfig, throttleRates)
	}
}
