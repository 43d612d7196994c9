package balancer

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"klamm/daemon/internal/intent"
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
)

var (
	firstSeed  = flag.Uint64("seed", 8, "that of the first month that TestAMonth simulates")
	months     = flag.Uint64("months", 1, "how many it simulates")
	partitions = flag.Int("partitions", 120, "how many partitions those have")
	interval   = flag.Duration("interval", 15*time.Minute, "how often their balancer looks")
)

// The month's last days have only the daily cycle. The balancer has the first two of them to come to rest.
const (
	monthDays, steadyFromDay, restFromDay = 30, 23, 25
	victim                                = 4
	growthPerDay                          = 1.02
)

// demand is what clients do with a partition, before the time of day is counted.
type demand struct {
	in, readers, peakHour float64
	grows                 bool
	hotFrom, hotUntil     time.Duration
}

func (d demand) at(elapsed time.Duration) (in float64) {
	if in = d.in; d.grows {
		in *= math.Pow(growthPerDay, min(elapsed.Hours()/24, steadyFromDay))
	}
	return in
}

// month is nine brokers in three racks, from an assignment that is even by count alone.
type month struct {
	*world
	began   time.Time
	demands []demand
	flaps   []flap

	// These are the least that had to be copied: for the dead broker, and to bring the others within a tenth of the mean.
	lostBytes, unevenBytes int64
	movesAtRest            int
}

type flap struct {
	broker      int
	from, until time.Duration
}

func newMonth(t *testing.T, seed uint64) *month {
	random := rand.New(rand.NewPCG(seed, 0))
	m := &month{world: newWorld(t, intent.Full, "a", "b", "c", "a", "b", "c", "a", "b", "c")}
	m.began, m.settings.Interval = m.now, *interval
	m.addEvenly(*partitions, 3, len(m.hosts), 0)
	someTime := func() time.Duration { return time.Duration(random.Int64N(int64((steadyFromDay - 3) * day))) }
	var topic demand
	for i := range m.parts {
		if i%12 == 0 {
			topic = demand{in: math.Exp(random.NormFloat64()) * 60e6 / float64(*partitions), readers: float64(1 + random.IntN(4)), peakHour: 12 + 6*random.Float64(), grows: random.IntN(3) == 0}
		}
		m.demands = append(m.demands, topic)
		m.demands[i].in *= math.Exp(random.NormFloat64() / 2)
	}
	for range 6 {
		hot := &m.demands[random.IntN(len(m.demands))]
		hot.hotFrom = someTime()
		hot.hotUntil = hot.hotFrom + time.Duration(2+random.IntN(46))*time.Hour
	}
	for range 12 {
		from := someTime()
		m.flaps = append(m.flaps, flap{random.IntN(len(m.hosts)), from, from + time.Duration(5+random.IntN(20))*time.Minute})
	}
	return m
}

// play has one broker die for good on the tenth day, and a new one join its rack on the sixteenth.
func (m *month) play() {
	const dies, joins = 10 * day, 16 * day
	for elapsed := time.Duration(0); elapsed < monthDays*day; elapsed = m.now.Sub(m.began) {
		m.applyDemand(elapsed)
		for id, h := range m.hosts {
			h.Live = !slices.ContainsFunc(m.flaps, func(f flap) bool { return f.broker == id && f.from <= elapsed && elapsed < f.until }) && (id != victim || elapsed < dies)
		}
		if elapsed >= dies && m.lostBytes == 0 {
			m.lostBytes = int64(m.loads(elapsed)[victim][2])
		}
		if elapsed >= joins && len(m.hosts) == 9 {
			m.addBroker(m.hosts[victim].Rack)
			for _, p := range m.parts {
				m.unevenBytes += p.sizeBytes * 3 / 9 * 9 / 10 // to within a tenth of the mean
			}
		}
		before := len(m.started)
		if m.look(); len(m.started) > before && elapsed >= restFromDay*day {
			m.movesAtRest += len(m.started[before].Moves)
		}
	}
}

func (m *month) applyDemand(elapsed time.Duration) {
	for i, d := range m.demands {
		p, mean := m.parts[i], d.at(elapsed)
		if p.in = mean * (1 + math.Cos((elapsed.Hours()-d.peakHour)*math.Pi/12)/2); d.hotFrom <= elapsed && elapsed < d.hotUntil {
			p.in *= 10
		}
		p.out, p.sizeBytes = p.in*d.readers, int64(mean*day.Seconds()) // a day's retention
	}
}

// loads has each broker's replicas, preferred leaders, bytes, and traffic as a day's mean without hot keys.
func (m *month) loads(elapsed time.Duration) [][4]float64 {
	loads := make([][4]float64, len(m.hosts))
	for i, p := range m.parts {
		in := m.demands[i].at(elapsed)
		for position, id := range p.Origin() {
			if loads[id][0], loads[id][2], loads[id][3] = loads[id][0]+1, loads[id][2]+float64(p.sizeBytes), loads[id][3]+in; position == 0 {
				loads[id][1], loads[id][3] = loads[id][1]+1, loads[id][3]+in*(2+m.demands[i].readers)
			}
		}
	}
	return loads
}

// worstExcess is how far any broker is above the mean, in each measure.
func (m *month) worstExcess(elapsed time.Duration) (excess [4]float64) {
	loads := m.loads(elapsed)
	if len(loads) > 9 {
		loads = slices.Delete(loads, victim, victim+1)
	}
	for measure := range excess {
		var most, total float64
		for _, load := range loads {
			most, total = max(most, load[measure]), total+load[measure]
		}
		excess[measure] = most*float64(len(loads))/total - 1
	}
	return excess
}

// bytesOver adds up what the brokers hold beyond a tenth over the mean.
func (m *month) bytesOver() (overBytes int64) {
	var meanBytes float64
	for _, load := range m.loads(0) {
		meanBytes += load[2] / float64(len(m.hosts))
	}
	for _, load := range m.loads(0) {
		overBytes += int64(max(load[2]-(1+stopTolerance)*meanBytes, 0))
	}
	return overBytes
}

// TestAMonth logs the rows of the table in docs/balancer.md.
func TestAMonth(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*months; seed++ {
		m := newMonth(t, seed)
		m.applyDemand(0)
		first := m.worstExcess(0)
		m.unevenBytes = m.bytesOver()
		m.play()
		last, restored, evened := m.worstExcess(monthDays*day), m.copiedBytes[job.Restore], m.copiedBytes[job.Optimise]
		t.Logf("| %d | %s | %s | %d | %d of %d | %d of %d |", seed, percents(first), percents(last), m.movesAtRest, restored/gib, m.lostBytes/gib, evened/gib, m.unevenBytes/gib)
		if m.movesAtRest > 0 || slices.Max(last[:]) > stopTolerance+1e-9 || restored > m.lostBytes*101/100 || evened > 2*m.unevenBytes {
			t.Errorf("seed %d: it has not come to rest, not evenly, or with too much copying", seed)
		}
		for _, p := range m.parts {
			if racks := meta.Map(p.Replicas, func(id meta.BrokerID) meta.BrokerID { return meta.BrokerID(m.hosts[id].Rack[0]) }); len(p.ISR) != 3 || meta.HasDuplicate(racks) {
				t.Errorf("seed %d: %v ends on %v", seed, p.ID, p.Replicas)
			}
		}
	}
}

func percents(shares [4]float64) string {
	return fmt.Sprintf("%.0f, %.0f, %.0f, %.0f", 100*shares[0], 100*shares[1], 100*shares[2], 100*shares[3])
}
