package quota

import (
	"fmt"
	"testing"
	"time"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/config"
)

func managerWith(t *testing.T, quotas map[Entity]Rates) *Manager {
	m := NewManager(config.NewLive(config.Defaults()))
	if err := m.Set(t.Context(), quotas); err != nil {
		t.Fatal(err)
	}
	return m
}

func (m *Manager) clientOf(user, clientID string) *Client {
	c := new(Client)
	m.Identify(c, auth.User(user), clientID)
	return c
}

func TestTheMostSpecificQuotaHolds(t *testing.T) {
	u, c := Name{Text: "u"}, Name{Text: "c"}
	order := []Entity{
		{User: u, ClientID: c}, {User: u, ClientID: Default}, {User: u}, {User: Default, ClientID: c}, {User: Default, ClientID: Default},
		{User: Default}, {ClientID: c}, {ClientID: Default},
	}
	for first := range order {
		quotas := map[Entity]Rates{}
		for _, entity := range order[first:] {
			quotas[entity] = Rates{Produce: 1}
		}
		if got := managerWith(t, quotas).clientOf("u", "c").allowances[Produce].source.Entity; got != order[first] {
			t.Errorf("got %+v, want %+v", got, order[first])
		}
	}
}

func TestTheThrottleTimeMakesUpForTheExcess(t *testing.T) {
	m := managerWith(t, map[Entity]Rates{{User: Default}: {Produce: 1000}})
	for _, step := range []struct {
		user, clientID string
		after          time.Duration
		sizeBytes      int
		want           time.Duration
	}{
		{"a", "one", 0, 10_000, 0}, {"a", "another", 0, 2500, 2500 * time.Millisecond}, {"b", "one", 0, 10_000, 0}, {"a", "one", 11 * time.Second, 10_000, 0},
	} {
		if got := m.clientOf(step.user, step.clientID).Produced(m.origin.Add(step.after), step.sizeBytes).Time; got != step.want {
			t.Errorf("%+v: got %v", step, got)
		}
	}
}

func TestMemoryIsBoundedAndNoQuotaCostsNothing(t *testing.T) {
	m := managerWith(t, map[Entity]Rates{{User: Name{Text: "u"}, ClientID: Default}: {Produce: 1}})
	for i := range 5 * generationSize {
		m.clientOf("u", fmt.Sprint(i)).Produced(m.origin, 1)
	}
	if held := len(m.groups[Produce].recent) + len(m.groups[Produce].earlier); held > 2*generationSize {
		t.Errorf("%d groups are remembered", held)
	}
	free := m.clientOf("free", "c")
	if allocations := testing.AllocsPerRun(100, func() {
		if m.Identify(free, "User:free", "c") {
			t.Error("it is limited")
		}
	}); allocations > 0 {
		t.Errorf("a request allocates %v times", allocations)
	}
}

func FuzzRates(f *testing.F) {
	f.Add("9223372036854775807")
	f.Add("0.25")
	f.Fuzz(func(t *testing.T, text string) {
		for kind := range kindCount {
			if rate, err := kind.Parse(text); err == nil {
				if _, err := kind.Encode(rate); err != nil {
					t.Errorf("%q was read as a %v, and then: %v", text, kind, err)
				}
			}
		}
	})
}
