package reassign

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
	"klamm/daemon/planner"
	"klamm/inspect"
)

const (
	sampleInterval = time.Second
	// A wait averages its rates over one to two of these, because throttled copying comes in bursts.
	rateWindow = 5 * time.Second
)

// Headway is how far some copying has come. Bytes count once for each new replica.
type Headway struct {
	BytesCopied    int64  `json:"bytes_copied"`
	BytesTotal     int64  `json:"bytes_total"`
	BytesPerSecond int64  `json:"bytes_per_second"`
	SecondsLeft    *int64 `json:"seconds_left"`    // nil unless the copying is gaining on the writes
	Stuck          string `json:"stuck,omitempty"` // why it cannot finish as things are
}

// Overview is how a whole plan stands, at one moment of a wait.
type Overview struct {
	Headway
	Finished, Planned int
	Moves             []PartitionMove // those under way
	LogDirMoves       []LogDirCopy    // likewise
}

// transfer is a partition that is being copied, waits to be, or has been.
type transfer struct {
	client.Partition
	target, adding []int32
	finished       bool
	logDirs        []client.JobLogDir // those that change disks
}

type replica struct {
	client.Partition
	broker int32
}

// sample is the sizes of some replicas at one moment.
type sample struct {
	at        time.Time
	sizeBytes map[replica]int64
	silent    map[int32]error
	copies    map[LogDirMove]inspect.Replica // what each directory has of the replicas that change disks
}

// meter keeps the samples that rates are taken against.
type meter struct{ older, newer, last sample }

func (m *meter) due() bool { return time.Since(m.last.at) >= sampleInterval }

// read takes a sample. The first one has no rates.
func (m *meter) read(ctx context.Context, cluster *client.Cluster, layout *client.Layout, transfers []transfer) gauge {
	wanted, brokers := map[client.Partition]bool{}, map[int32]bool{}
	for _, t := range transfers {
		placement, _ := layout.Placement(t.Partition) // one that has just been deleted has no replicas
		for _, id := range placement.Replicas {
			wanted[t.Partition], brokers[id] = true, true
		}
	}
	maps.DeleteFunc(brokers, func(id int32, _ bool) bool { return !layout.Live(id) })
	now := sample{at: time.Now(), sizeBytes: map[replica]int64{}}
	var disks []client.Disk
	disks, now.silent = cluster.Disks(ctx, slices.Collect(maps.Keys(brokers)))
	for _, disk := range disks {
		for partition, size := range disk.SizeBytes {
			if wanted[partition] {
				now.sizeBytes[replica{partition, disk.Broker}] = size
			}
		}
	}
	now.copies = sampleCopies(ctx, cluster, layout, transfers, now.silent)
	if m.last = now; m.newer.at.IsZero() {
		m.older, m.newer = now, now
	} else if now.at.Sub(m.newer.at) >= rateWindow {
		m.older, m.newer = m.newer, now
	}
	g := newGauge(layout, m.older, now, transfers)
	for _, id := range slices.Sorted(maps.Keys(g.writesFor)) {
		if now.silent[id] == nil {
			g.throttles[id] = throttleOf(ctx, cluster, id)
		}
	}
	return g
}

// throttleOf is the rate at which a broker may copy, or zero if it has no limit or does not say.
func throttleOf(ctx context.Context, cluster *client.Cluster, broker int32) int64 {
	resource := kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: fmt.Sprint(broker), ConfigNames: []string{planner.FollowerThrottledRate}}
	request := &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{resource}}
	ctx, cancel := context.WithTimeout(ctx, sampleInterval)
	defer cancel()
	response, err := cluster.Request(ctx, request)
	if err != nil {
		return 0
	}
	for _, resource := range response.(*kmsg.DescribeConfigsResponse).Resources {
		for _, config := range resource.Configs {
			if rate, err := strconv.ParseInt(*cmp.Or(config.Value, new("")), 10, 64); err == nil && config.Name == planner.FollowerThrottledRate {
				return rate
			}
		}
	}
	return 0
}

// gauge judges transfers by two samples.
type gauge struct {
	layout      *client.Layout
	before, now sample
	writesFor   map[int32]float64 // bytes a second that a broker must copy just to keep up
	throttles   map[int32]int64
}

func newGauge(layout *client.Layout, before, now sample, transfers []transfer) gauge {
	g := gauge{layout: layout, before: before, now: now, writesFor: map[int32]float64{}, throttles: map[int32]int64{}}
	for _, t := range transfers {
		placement, _ := layout.Placement(t.Partition)
		for _, id := range except(t.adding, placement.ISR) {
			if writes := g.growth(replica{t.Partition, placement.Leader}); writes > 0 && slices.Contains(placement.Replicas, id) {
				g.writesFor[id] += writes
			}
		}
	}
	return g
}

// growth is in bytes a second. A replica that the earlier sample lacks has none to show.
func (g gauge) growth(r replica) float64 {
	before, known := g.before.sizeBytes[r]
	if !known || !g.now.at.After(g.before.at) {
		return 0
	}
	return float64(max(g.now.sizeBytes[r]-before, 0)) / g.now.at.Sub(g.before.at).Seconds()
}

// flow is a Headway in the making.
type flow struct {
	copiedBytes, totalBytes int64
	copying, writing        float64 // bytes a second
}

func (g gauge) add(f *flow, t transfer) {
	placement, _ := g.layout.Placement(t.Partition)
	source := replica{t.Partition, placement.Leader}
	size, known := g.now.sizeBytes[source]
	for _, id := range placement.Replicas {
		if !known { // the leader is down, so the largest copy stands in
			size = max(size, g.now.sizeBytes[replica{t.Partition, id}])
		}
	}
	for _, id := range t.adding {
		copied := min(g.now.sizeBytes[replica{t.Partition, id}], size)
		if t.finished || slices.Contains(placement.ISR, id) {
			copied = size
		}
		f.copiedBytes, f.totalBytes = f.copiedBytes+copied, f.totalBytes+size
		// A copy that began since the earlier sample began at nothing.
		if _, sampled := g.before.sizeBytes[source]; g.now.at.After(g.before.at) && g.before.silent[id] == nil && (sampled || t.finished) {
			f.copying += float64(max(copied-g.before.sizeBytes[replica{t.Partition, id}], 0)) / g.now.at.Sub(g.before.at).Seconds()
			f.writing += g.growth(source)
		}
	}
	for _, dir := range t.logDirs {
		g.addLogDir(f, t, dir)
	}
}

func (f flow) headway() Headway {
	h := Headway{BytesCopied: f.copiedBytes, BytesTotal: f.totalBytes, BytesPerSecond: int64(f.copying)}
	if gain := f.copying - f.writing; gain >= 1 {
		h.SecondsLeft = new(int64(math.Ceil(float64(f.totalBytes-f.copiedBytes) / gain)))
	}
	return h
}

func (g gauge) of(t transfer) Headway {
	var f flow
	g.add(&f, t)
	h := f.headway()
	if h.Stuck = g.obstacle(t); h.Stuck != "" {
		h.SecondsLeft = nil
	}
	return h
}

// total names the first transfer that is stuck, if any is.
func (g gauge) total(transfers []transfer) Headway {
	var f flow
	stuck := ""
	for _, t := range transfers {
		g.add(&f, t)
		if reason := g.obstacle(t); stuck == "" && reason != "" {
			stuck = fmt.Sprintf("%s: %s", t.Partition, reason)
		}
	}
	h := f.headway()
	if h.Stuck = stuck; stuck != "" {
		h.SecondsLeft = nil
	}
	return h
}

func (g gauge) obstacle(t transfer) string {
	placement, err := g.layout.Placement(t.Partition)
	if t.finished || err != nil {
		return ""
	}
	if reason := g.logDirObstacle(t); reason != "" || len(t.logDirs) > 0 && len(t.adding) == 0 {
		return reason
	}
	if placement.Leader < 0 {
		return "the partition has no leader to copy from"
	}
	for _, id := range except(t.target, placement.ISR) {
		writes, throttle := g.writesFor[id], g.throttles[id]
		switch adding := slices.Contains(t.adding, id); {
		case !g.layout.Live(id) && adding:
			return fmt.Sprintf("destination broker %d is down", id)
		case !slices.Contains(placement.Replicas, id) && g.layout.State(id) != client.Active:
			return fmt.Sprintf("destination broker %d is %s; activate it, or cancel the move", id, g.layout.State(id).Phrase())
		case !g.layout.Live(id):
			return fmt.Sprintf("broker %d is down, and must be in sync for the move to end", id)
		case g.now.silent[id] != nil:
			return fmt.Sprintf("no sizes from %v", g.now.silent[id])
		case throttle > 0 && writes >= float64(throttle) && g.growth(replica{t.Partition, placement.Leader}) > g.growth(replica{t.Partition, id}):
			return fmt.Sprintf("writes of %s/s outrun broker %d's throttle of %s/s; raise it", humanize.IBytes(uint64(writes)), id, humanize.IBytes(uint64(throttle)))
		}
	}
	return ""
}

// jobObstacle says what holds up a job as a whole.
func jobObstacle(job client.Job) string {
	if job.State == "paused" && job.Waits == "" {
		return "it is paused; --resume " + job.ID + " carries on"
	}
	return job.Waits
}
