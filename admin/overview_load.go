package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"klamm/daemon/client"
)

// growthInterval is how far apart two looks at a broker must be for the growth of its logs to stand for a rate.
const growthInterval = 2 * time.Second

const recordsWaitMax = time.Second

// brokerMeter is the last that a broker said of itself.
type brokerMeter struct {
	client.Broker
	client.BrokerLoad
	at    time.Time // zero if it has never answered
	fault error     // of the last attempt
	disks []client.Disk
	ends  map[client.Partition]int64 // of what it leads, if it does not measure
}

type brokerMeters map[int32]*brokerMeter

var unknownTraffic = client.Traffic{
	BytesIn: client.Unknown(), BytesOut: client.Unknown(), RecordsIn: client.Unknown(), RecordsOut: client.Unknown(),
	Requests: client.Unknown(), CopyBytesIn: client.Unknown(), CopyBytesOut: client.Unknown(),
}

// measureOnce looks twice if a broker's rates have to be worked out.
func (s *survey) measureOnce(ctx context.Context) error {
	err := s.readBrokers(ctx)
	if err != nil || len(s.meters.unmeasured(s.layout)) == 0 {
		return err
	}
	select {
	case <-time.After(growthInterval):
		return s.readBrokers(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (m brokerMeters) unmeasured(layout *client.Layout) []int32 {
	return slices.DeleteFunc(layout.BrokerIDs(), func(id int32) bool { return m[id].Measured || m[id].Software == "" })
}

func (s *survey) readBrokers(ctx context.Context) error {
	s.goDirect(ctx)
	var cluster *client.Cluster
	layout, err := through(ctx, s, func(c *client.Cluster) (*client.Layout, error) {
		cluster = c
		return c.Layout(ctx, nil)
	})
	if err != nil {
		if layout = s.layout; layout != nil {
			for _, meter := range s.meters {
				meter.fault = err
			}
			s.assemble(layout, s.current().Time)
		}
		return err
	}
	for _, broker := range layout.Brokers {
		s.meters[broker.ID] = cmp.Or(s.meters[broker.ID], &brokerMeter{})
		s.meters[broker.ID].Broker = broker
	}
	var asking sync.WaitGroup
	asking.Go(func() { s.readMoves(ctx, cluster, layout) })
	asking.Go(func() { s.readRecords(ctx, cluster) })
	_, errs := askEach(ctx, layout.BrokerIDs(), func(ctx context.Context, id int32) (struct{}, error) {
		return struct{}{}, s.meters[id].read(ctx, cluster, layout)
	})
	asking.Wait()
	for i, broker := range layout.Brokers {
		s.meters[broker.ID].fault = errs[i]
	}
	s.assemble(layout, time.Now())
	return nil
}

// readMoves keeps the moves that it knew if the controller does not say. The part for jobs then tells why.
func (s *survey) readMoves(ctx context.Context, cluster *client.Cluster, layout *client.Layout) {
	ctx, cancel := context.WithTimeout(ctx, brokerWaitMax)
	defer cancel()
	if moves, err := currentMoves(ctx, cluster, layout); err == nil {
		s.moves = moves
	}
}

// readRecords keeps those that it knew if ZooKeeper does not say. They only add detail, and health reports the outage.
func (s *survey) readRecords(ctx context.Context, cluster *client.Cluster) {
	ctx, cancel := context.WithTimeout(ctx, recordsWaitMax)
	defer cancel()
	if records, err := cluster.BrokerRecords(ctx); err == nil {
		s.records = records
	}
}

// goDirect connects to the brokers that ZooKeeper names. Without any it goes on through ZooKeeper, and tries again next time.
func (s *survey) goDirect(ctx context.Context) {
	if s.direct == nil && s.cluster.ViaZooKeeper() {
		if direct, err := s.cluster.ThroughBrokers(ctx); err == nil {
			s.update(func(*Overview) { s.direct = direct })
		}
	}
}

// read changes no figure unless it gets them all.
func (m *brokerMeter) read(ctx context.Context, cluster *client.Cluster, layout *client.Layout) error {
	var disks []client.Disk
	var silent map[int32]error
	var asking sync.WaitGroup
	asking.Go(func() { disks, silent = cluster.Disks(ctx, []int32{m.ID}) })
	load, err := cluster.BrokerLoad(ctx, m.ID)
	asking.Wait()
	if load.Software != "" {
		m.Software, m.Version = load.Software, cmp.Or(load.Version, m.Version)
	}
	if err = cmp.Or(err, errors.Unwrap(silent[m.ID])); err != nil {
		return err
	}
	next := brokerMeter{Broker: m.Broker, BrokerLoad: load, at: time.Now(), disks: disks}
	if !load.Measured {
		if next.ends, err = endsAt(ctx, cluster, m.ID, ledBy(layout, m.ID)); err != nil {
			return err
		}
		next.inferTraffic(m)
	}
	*m = next
	return nil
}

func ledBy(layout *client.Layout, broker int32) (led []client.Partition) {
	for _, topic := range layout.Topics {
		for _, p := range topic.Partitions {
			if p.Leader == broker {
				led = append(led, client.Partition{Topic: topic.Name, Index: p.Index})
			}
		}
	}
	return led
}

// inferTraffic works out what comes in from how the logs have grown. It knows nothing of what goes out.
func (m *brokerMeter) inferTraffic(earlier *brokerMeter) {
	m.Partitions = map[client.Partition]client.Traffic{}
	seconds := client.Figure(m.at.Sub(earlier.at).Seconds())
	for _, disk := range m.disks {
		for partition, size := range disk.SizeBytes {
			traffic, growth := unknownTraffic, (client.Figure(size)-earlier.sizeOf(partition))/seconds
			end, leads := m.ends[partition]
			if earlierEnd, led := earlier.ends[partition]; leads && led {
				traffic.RecordsIn = client.Figure(max(end-earlierEnd, 0)) / seconds
			}
			if growth < 0 { // Retention or compaction has hidden the growth.
				growth = client.Unknown()
			}
			if traffic.BytesIn, traffic.CopyBytesIn = growth, 0; !leads {
				traffic.BytesIn, traffic.RecordsIn, traffic.CopyBytesIn = 0, 0, growth
			}
			m.Partitions[partition] = traffic
		}
	}
}

func (m *brokerMeter) sizeOf(partition client.Partition) client.Figure {
	if m != nil {
		for _, disk := range m.disks {
			if size, holds := disk.SizeBytes[partition]; holds {
				return client.Figure(size)
			}
		}
	}
	return client.Unknown()
}

// assemble makes the parts of the overview that follow from the brokers' figures.
func (s *survey) assemble(layout *client.Layout, at time.Time) {
	brokers := map[int32]*BrokerSummary{}
	summaryOf := func(id int32) *BrokerSummary {
		if brokers[id] == nil {
			brokers[id] = s.meters[id].summary(id, layout.Live(id))
			brokers[id].addRecord(layout, s.records[id])
		}
		return brokers[id]
	}
	for _, id := range slices.AppendSeq(layout.BrokerIDs(), maps.Keys(layout.States)) {
		summaryOf(id)
	}
	topics, partitions := []TopicLoad{}, make([]PartitionLoad, 0, len(s.current().Partitions))
	for _, topic := range layout.Topics {
		total := TopicLoad{Topic: topic.Name, Partitions: len(topic.Partitions)}
		for _, placement := range topic.Partitions {
			p := s.meters.partition(layout, topic.Name, placement)
			p.Adding = s.moves[client.Partition{Topic: topic.Name, Index: placement.Index}].Adding
			partitions = append(partitions, p)
			total.SizeBytes, total.Traffic, total.Stale = total.SizeBytes+p.SizeBytes, total.Plus(p.Traffic), total.Stale || p.Stale
			for _, id := range p.Replicas {
				summaryOf(id).Replicas++
			}
			if p.Leader < 0 {
				total.Offline++
			} else if summaryOf(p.Leader).Leaders++; p.UnderReplicated() {
				total.UnderReplicated++
			}
		}
		topics = append(topics, total)
	}
	list := BrokerList{ClusterID: layout.ClusterID, Controller: layout.Controller, Brokers: []BrokerSummary{}}
	for _, id := range slices.Sorted(maps.Keys(brokers)) {
		list.Brokers = append(list.Brokers, *brokers[id])
	}
	clients, limits := s.meters.clients(layout), s.meters.limits(layout)
	s.update(func(o *Overview) {
		s.layout, o.Time, o.BrokerList, o.Topics, o.Partitions, o.Clients, o.Limits = layout, at, list, topics, partitions, clients, limits
	})
}

func (m *brokerMeter) summary(id int32, live bool) *BrokerSummary {
	b := &BrokerSummary{ID: id, Live: live, SizeBytes: client.Unknown(), DiskUsedPercent: client.Unknown(), Disks: []DiskUse{}, Traffic: unknownTraffic}
	if !live {
		b.Fault = "it is not registered"
	} else if m.fault != nil {
		b.Fault, b.Denied = firstLine(m.fault), isDenial(m.fault)
	}
	if m == nil {
		return b
	}
	b.Address, b.Rack, b.Software, b.Version = unlessEmpty(m.Address), unlessEmpty(m.Rack), unlessEmpty(m.Software), unlessEmpty(m.Version)
	if m.at.IsZero() {
		return b
	}
	b.AsOf, b.SizeBytes, b.Traffic = new(m.at), 0, client.Traffic{}
	for _, traffic := range m.Partitions {
		b.Traffic = b.Plus(traffic)
	}
	if b.Requests = 0; !m.Measured {
		b.BytesOut, b.RecordsOut, b.Requests, b.CopyBytesOut = client.Unknown(), client.Unknown(), client.Unknown(), client.Unknown()
	}
	for _, c := range m.Clients { // One request may be about many partitions, or none.
		b.Requests += c.Requests
	}
	for _, disk := range m.disks {
		use := diskUse(disk)
		b.Disks, b.SizeBytes = append(b.Disks, use), b.SizeBytes+use.SizeBytes
		if percent := use.UsedPercent(); percent.Known() && (!b.DiskUsedPercent.Known() || percent > b.DiskUsedPercent) {
			b.DiskUsedPercent = percent
		}
	}
	return b
}

func diskUse(disk client.Disk) DiskUse {
	use := DiskUse{Path: disk.Path, Failed: disk.Failed, Cordoned: disk.Cordoned, TotalBytes: client.Unknown(), UsableBytes: client.Unknown()}
	if disk.TotalBytes > 0 {
		use.TotalBytes, use.UsableBytes = client.Figure(disk.TotalBytes), client.Figure(disk.UsableBytes)
	}
	for _, size := range disk.SizeBytes {
		use.SizeBytes += client.Figure(size)
	}
	return use
}

func unlessEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// partition adds up its live replicas, since consumers may read from followers, and a former leader's rates take a moment to fade.
func (m brokerMeters) partition(layout *client.Layout, topic string, placement client.Placement) PartitionLoad {
	id := client.Partition{Topic: topic, Index: placement.Index}
	p := PartitionLoad{Topic: topic, Placement: placement, SizeBytes: m[placement.Leader].sizeOf(id)}
	for _, broker := range placement.Replicas {
		meter := m[broker]
		if !p.SizeBytes.Known() {
			p.SizeBytes = meter.sizeOf(id)
		}
		switch {
		case meter == nil || !layout.Live(broker):
		case broker == placement.Leader && meter.at.IsZero():
			p.Traffic = unknownTraffic
		case broker == placement.Leader:
			traffic, active := meter.Partitions[id]
			if !active && !meter.Measured {
				traffic = unknownTraffic
			}
			p.Traffic, p.Stale = p.Plus(traffic), meter.fault != nil && !isDenial(meter.fault)
		case meter.fault == nil && meter.Measured:
			p.Traffic = p.Plus(meter.Partitions[id])
		case meter.fault == nil:
			p.CopyBytesIn += meter.Partitions[id].CopyBytesIn
		}
	}
	return p
}

// clients is nil unless some broker has told of its own.
func (m brokerMeters) clients(layout *client.Layout) (clients []client.Usage) {
	at := map[[2]string]int{}
	for _, id := range layout.BrokerIDs() {
		if m[id].Measured && !m[id].at.IsZero() && clients == nil {
			clients = []client.Usage{}
		}
		for _, c := range m[id].Clients {
			if i, known := at[[2]string{c.Principal, c.ClientID}]; known {
				clients[i].Traffic = clients[i].Plus(c.Traffic)
			} else {
				at[[2]string{c.Principal, c.ClientID}], clients = len(clients), append(clients, c)
			}
		}
	}
	slices.SortFunc(clients, func(a, b client.Usage) int {
		return cmp.Or(cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.ClientID, b.ClientID))
	})
	return clients
}

func (m brokerMeters) limits(layout *client.Layout) (limits []string) {
	if unmeasured := m.unmeasured(layout); len(unmeasured) > 0 {
		limits = append(limits, fmt.Sprintf("Brokers %s do not measure traffic. What comes in is worked out from offsets and log sizes; "+
			"what goes out, clients and lag in time are unknown.", commaList(unmeasured)))
		if len(unmeasured) == len(layout.Brokers) {
			limits = append(limits, "No broker keeps events.")
		}
	}
	return limits
}
