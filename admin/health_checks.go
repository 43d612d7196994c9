package admin

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
	"klamm/daemon/planner"
)

const (
	diskFullPercent      = 90
	leaderSkewPercent    = 10 // Kafka's default for leader.imbalance.per.broker.percentage
	offsetsFactorSetting = "offsets.topic.replication.factor"
)

var (
	throttleRates = []string{planner.LeaderThrottledRate, planner.FollowerThrottledRate, planner.LogDirThrottledRate}
	throttleLists = []string{planner.LeaderThrottledReplicas, planner.FollowerThrottledReplicas}
)

func (d *diagnosis) checkBrokers() {
	if d.noController != nil {
		d.find("no-controller", d.noController.Error()+", so no leader can change",
			"see that ZooKeeper, or the controller quorum, is up and that a broker is running; then: "+d.command("health --wait"))
	}
	for _, broker := range slices.Sorted(maps.Keys(d.silent)) {
		d.find("silent-broker", fmt.Sprintf("broker %d is registered but does not answer: %v", broker, d.silent[broker]),
			fmt.Sprintf("restart broker %d, or mend the network or its advertised.listeners; then: %s", broker, d.command("health --wait")))
	}
	for _, err := range d.unchecked {
		d.find("silent-broker", err.Error(), "see the broker's log, and that this client may describe the cluster; then: "+d.command("health --wait"))
	}
}

// checkReplication reports each partition once, under the worst that is true of it.
func (d *diagnosis) checkReplication() {
	var offline, underMin, lagging []partitionCondition
	tooFew := map[string][]client.Partition{}
	minISRs := map[string]int{}
	explained := d.checkReplicaFaults()
	for _, p := range d.partitions {
		switch inSync := len(d.inSync(p)); {
		case explained[p.Partition]:
		case !d.answers(p.Leader):
			offline = append(offline, p)
		case len(p.Replicas) < p.minISR:
			tooFew[p.Topic], minISRs[p.Topic] = append(tooFew[p.Topic], p.Partition), p.minISR
		case inSync < p.minISR:
			underMin = append(underMin, p)
		case inSync < p.replicationFactor():
			lagging = append(lagging, p)
		}
	}
	names, down := d.namesAndDownBrokers(offline)
	remedy := "wait for the controller to elect leaders: " + d.command("health --wait")
	if down != "" {
		remedy = fmt.Sprintf("start the brokers that are down (%s); only if they are lost for good, give up the records that others lack: %s",
			down, d.command("kafka-leader-election --election-type unclean --all-topic-partitions"))
	}
	d.findAmong(names, "offline", "no leader, so no reads or writes", remedy)
	d.findLagging(underMin, "under-min-isr", "fewer replicas in sync than min.insync.replicas, so writes with acks=all fail")
	d.findLagging(lagging, "under-replicated", "some replicas are out of sync")
	for _, topic := range slices.Sorted(maps.Keys(tooFew)) {
		remedy := d.replan("--topic %s --replication-factor %d", topic, max(minISRs[topic], min(minISRs[topic]+1, len(d.Brokers))))
		if minISRs[topic] > len(d.Brokers) {
			remedy = "add brokers, or accept fewer copies: " + d.command("configs --alter --topic %s --add-config min.insync.replicas=1", topic)
		}
		d.findAmong(tooFew[topic], "too-few-replicas", fmt.Sprintf("fewer replicas than min.insync.replicas=%d, so writes with acks=all fail, or on newer Kafka get fewer copies than asked", minISRs[topic]), remedy)
	}
}

func (d *diagnosis) findLagging(partitions []partitionCondition, code, fault string) {
	names, down := d.namesAndDownBrokers(partitions)
	remedy := "their brokers are up; wait for them to catch up: " + d.command("health --wait")
	if down != "" {
		remedy = fmt.Sprintf("start the brokers that are down (%s); if they are lost for good: %s", down, d.replan("--drain %s", down))
	}
	d.findAmong(names, code, fault, remedy)
}

func (d *diagnosis) namesAndDownBrokers(partitions []partitionCondition) (names []client.Partition, brokers string) {
	down := map[int32]bool{}
	for _, p := range partitions {
		names = append(names, p.Partition)
		for _, broker := range p.Replicas {
			if !d.answers(broker) {
				down[broker] = true
			}
		}
	}
	return names, commaList(slices.Sorted(maps.Keys(down)))
}

func commaList(brokers []int32) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(brokers), "[]"), " ", ",")
}

func (d *diagnosis) checkInternalTopics() {
	single := map[string][]client.Partition{}
	for _, p := range d.partitions {
		if p.internal && len(p.eventual()) == 1 && len(d.Brokers) > 1 {
			single[p.Topic] = append(single[p.Topic], p.Partition)
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(single)) {
		loss := "transactions stop"
		if topic == "__consumer_offsets" {
			loss = "producers work while consumers stop"
		}
		d.find("unreplicated-internal-topic", fmt.Sprintf("%s has partitions with one replica: lose one broker, and %s", topic, loss),
			d.replan("--topic %s --replication-factor %d", topic, min(3, len(d.Brokers))), single[topic]...)
	}
	if _, missing := d.Topic("__consumer_offsets"); missing == nil {
		return
	}
	for _, broker := range d.BrokerIDs() {
		factor, minISR := numberAmong(d.brokerConfigs[broker], offsetsFactorSetting), numberAmong(d.brokerConfigs[broker], "min.insync.replicas")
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

func (d *diagnosis) checkLeaders() {
	preferred, displaced := map[int32]int{}, map[int32][]client.Partition{}
	for _, p := range d.partitions {
		if len(p.Replicas) == 0 {
			continue
		}
		first := p.Replicas[0]
		if preferred[first]++; p.Leader != first && p.Move == nil && d.answers(p.Leader) && slices.Contains(d.inSync(p), first) {
			displaced[first] = append(displaced[first], p.Partition)
		}
	}
	var skewed []client.Partition
	fewest, most := len(d.partitions), 0
	for _, broker := range d.BrokerIDs() {
		if len(displaced[broker])*100 > preferred[broker]*leaderSkewPercent {
			skewed = append(skewed, displaced[broker]...)
		}
		fewest, most = min(fewest, preferred[broker]), max(most, preferred[broker])
	}
	slices.SortFunc(skewed, client.Partition.Compare)
	d.findAmong(skewed, "leader-skew", "the preferred replica is in sync but does not lead", d.command("elect"))
	if most > 2*fewest+2 {
		d.find("uneven-leaders", fmt.Sprintf("one broker is the preferred leader of %d partitions, another of %d", most, fewest), d.replan("")+" && "+d.command("elect"))
	}
}

func (d *diagnosis) checkRacks() {
	rackOf, racks := map[int32]string{}, map[string]bool{}
	var rackless []int32
	for _, broker := range d.Brokers {
		if broker.Rack == "" {
			rackless = append(rackless, broker.ID)
		} else {
			rackOf[broker.ID], racks[broker.Rack] = broker.Rack, true
		}
	}
	if len(racks) > 0 && len(rackless) > 0 {
		d.find("missing-rack", "some brokers have a rack, but not "+commaList(rackless), "set broker.rack on them and restart them; then: "+d.command("health"))
	}
	var huddled []client.Partition
	for _, p := range d.partitions {
		spanned, unknown := map[string]bool{}, 0 // an unknown rack may be a new one
		for _, broker := range p.eventual() {
			if rack, known := rackOf[broker]; known {
				spanned[rack] = true
			} else {
				unknown++
			}
		}
		if len(spanned)+unknown < min(len(p.eventual()), len(racks)) {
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
			d.find("leftover-throttle", fmt.Sprintf("%s %s is throttled although nothing is moving, which slows recovery", kind, name),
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

func (d *diagnosis) checkDisks() {
	for _, disk := range d.disks {
		switch {
		case disk.Failed:
			d.find("failed-disk", fmt.Sprintf("log directory %s of broker %d has failed", disk.Path, disk.Broker),
				"replace the disk and restart the broker; or empty the broker: "+d.replan("--drain %d", disk.Broker))
		case disk.TotalBytes > 0 && float64(disk.TotalBytes-disk.UsableBytes)*100 >= float64(disk.TotalBytes)*diskFullPercent:
			d.find("full-disk", fmt.Sprintf("log directory %s of broker %d has %s left of %s", disk.Path, disk.Broker,
				humanize.Bytes(uint64(max(disk.UsableBytes, 0))), humanize.Bytes(uint64(disk.TotalBytes))),
				"add space or shorten retention; if other brokers have room: "+d.replan("--balance size"))
		}
	}
}
