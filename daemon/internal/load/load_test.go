package load

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"klamm/daemon/internal/meta"
)

var orders = meta.PartitionID{Topic: "orders", Index: 3}

// inTime runs a test with a running meter and a clock that jumps. Each call of second counts, and lets a second pass.
func inTime(t *testing.T, test func(t *testing.T, m *Meter, second func(count func()))) {
	synctest.Test(t, func(t *testing.T) {
		m := NewMeter()
		go m.Run(t.Context())
		time.Sleep(tickInterval / 2)
		test(t, m, func(count func()) { count(); time.Sleep(time.Second) })
	})
}

func TestANewRateIsUsableWithinFifteenSecondsAndAnIdlePartitionIsForgotten(t *testing.T) {
	inTime(t, func(t *testing.T, m *Meter, second func(func())) {
		var handle PartitionHandle
		for _, rate := range []int{1000, 50_000} {
			for range 15 {
				second(func() { m.Partition(&handle, orders).Add(BytesIn, rate) })
			}
			if got := m.Partitions()[orders]; math.Abs(got[BytesIn]/float64(rate)-1) > 0.051 || got[CopyBytesIn] != 0 {
				t.Fatalf("got %v, want %d", got, rate)
			}
		}
		time.Sleep(idleMax + time.Second)
		if left := m.Partitions(); len(left) != 0 {
			t.Fatalf("still has %v", left)
		}
		second(func() { m.Partition(&handle, orders).Add(BytesIn, 1) })
		if m.Partitions()[orders][BytesIn] == 0 {
			t.Fatal("the handle counts for nobody")
		}
	})
}

func TestAHeavyClientIsFoundAmongEndlessLightOnes(t *testing.T) {
	inTime(t, func(t *testing.T, m *Meter, second func(func())) {
		var light, heavy ClientHandle
		names := 0
		send := func(handle *ClientHandle, client Client, sizeBytes int) {
			m.Identify(handle, client)
			handle.Add(Requests, 1)
			handle.Add(BytesIn, sizeBytes)
		}
		for passed := range 25 {
			second(func() {
				for i := range 2 * clientsMax {
					names++
					send(&light, Client{"User:churn", fmt.Sprint(names, strings.Repeat("\xff", 300))}, 10)
					if i%100 == 0 && passed >= 5 {
						send(&heavy, Client{"User:flood", "flood"}, 100_000)
					}
				}
			})
		}
		rates, churn := map[Client]Rates{}, 0.0
		for _, c := range m.Clients() {
			if rates[c.Client] = c.Rates; c.Principal == "User:churn" {
				churn += c.Rates[BytesIn]
			}
			if len(c.ID) > nameBytesMax+3 || !json.Valid(must(json.Marshal(c))) {
				t.Fatalf("kept the name %q", c.ID)
			}
		}
		if flood := rates[Client{"User:flood", "flood"}][BytesIn]; len(rates) > clientsMax+2 || flood < 3.8e6 || math.Abs(churn/40_000-1) > 0.05 {
			t.Fatalf("%d clients; the flood has %v and the rest %v", len(rates), flood, churn)
		}
	})
}

func TestPrincipalsAreBoundedToo(t *testing.T) {
	inTime(t, func(t *testing.T, m *Meter, second func(func())) {
		second(func() {
			for i := range 2 * principalsMax {
				var handle ClientHandle
				m.Identify(&handle, Client{fmt.Sprint("User:", i), "c"})
				handle.Add(Requests, 1)
			}
		})
		if principals := m.Principals(); len(principals) > principalsMax+1 || principals[Others][Requests] == 0 {
			t.Fatalf("%d principals, and others have %v", len(principals), principals[Others])
		}
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestRatesSurviveTheWire(t *testing.T) {
	sent := PartitionRates{orders: {1, 2, 3, 4, 0.5, 6, 1 << 30}, {Topic: "orders"}: {}, {Topic: "b", Index: 70_000}: {CopyBytesIn: 9}}
	var received PartitionRates
	if err := json.Unmarshal(must(json.Marshal(sent)), &received); err != nil || !maps.Equal(sent, received) {
		t.Fatalf("got %v: %v", received, err)
	}
	if json.Unmarshal([]byte(`{"t":"AAAA"}`), &received) == nil {
		t.Fatal("half a row was accepted")
	}
}

// BenchmarkCountProduce is all that measuring adds to one produce request with one batch, at its leader.
func BenchmarkCountProduce(b *testing.B) {
	m := NewMeter()
	var partition PartitionHandle
	var client ClientHandle
	for b.Loop() {
		m.Identify(&client, Client{"User:ANONYMOUS", "producer-1"})
		counters := m.Partition(&partition, orders)
		for _, measure := range []Measure{Requests, BytesIn, RecordsIn} {
			client.Add(measure, 100)
			counters.Add(measure, 100)
		}
	}
}
