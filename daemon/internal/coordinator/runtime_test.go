package coordinator

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/storage"
	"klamm/daemon/internal/vfs"
)

const commitTimeout = 5 * time.Second

var home = meta.PartitionID{Topic: meta.OffsetsTopic}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// diary is a machine that remembers every entry.
type diary struct {
	Host
	entries  []string
	unusable func(Entry) bool
}

func (d *diary) Apply(entry Entry) error {
	switch {
	case d.unusable(entry):
		return errors.New("unreadable")
	case entry.Marker != nil:
		d.entries = append(d.entries, "marker")
	default:
		d.entries = append(d.entries, string(entry.Value))
	}
	return nil
}

func (d *diary) Start() {}
func (d *diary) Stop()  {}

// rig is broker 0 with a real log. Its follower never fetches, so what is written commits only when the ISR is 0 alone.
type rig struct {
	*testing.T
	replicas *replica.Manager
	runtime  *Runtime[*diary]
	state    meta.Leadership
	unusable func(Entry) bool
}

func withRig(t *testing.T, minISR string, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		settings := config.NewLive(must(config.Parse(map[string]string{"log.dirs": "/data", "min.insync.replicas": minISR, "message.max.bytes": "1000"})))
		log, view := slog.New(slog.DiscardHandler), meta.NewMetadataCache()
		view.Publish(view.Cluster().With(0, []meta.Broker{{ID: 0}, {ID: 1}}, nil))
		store := must(storage.Open(storage.Options{FS: vfs.NewMemory(), Settings: settings, Log: log}))
		if err := errors.Join(store.Load(t.Context()), store.AllLogsAccountedFor()); err != nil {
			t.Fatal(err)
		}
		defer store.Close()
		r := &rig{T: t, replicas: replica.NewManager(replica.Options{Store: store, Settings: settings, View: view, Log: log}), unusable: func(Entry) bool { return false }}
		r.runtime = New(Options{Topic: home.Topic, LoadBufferBytes: 1, CommitTimeout: commitTimeout, View: view, Log: log},
			func(host Host) *diary { return &diary{Host: host, unusable: r.unusable} })
		defer r.runtime.Close()
		r.elect(0, 0)
		test(r)
	})
}

func (r *rig) elect(leader meta.BrokerID, isr ...meta.BrokerID) {
	r.state.Leader = leader
	r.state.LeaderEpoch++
	r.setISR(isr...)
}

func (r *rig) setISR(isr ...meta.BrokerID) {
	r.state.ISR = isr
	r.state.PartitionEpoch++
	r.runtime.Update(r.replicas.ApplyLeaderAndISR([]replica.Role{{ID: home, Assignment: meta.Assignment{Replicas: []meta.BrokerID{0, 1}}, Leadership: r.state}}))
	synctest.Wait()
}

// dropFollower commits everything.
func (r *rig) dropFollower() {
	time.Sleep(time.Minute) // or the leader would wait for it to come back
	r.setISR(0)
	r.replicas.CheckISRs()
	synctest.Wait()
}

func (r *rig) do(operation func(*diary) error) error {
	_, err := Do(r.Context(), r.runtime, 0, func(d *diary) (bool, error) { return true, operation(d) })
	return err
}

func (r *rig) write(value string) error {
	return r.do(func(d *diary) error { return d.Write(record.Record{Value: []byte(value)}) })
}

func (r *rig) read() ([]string, error) {
	return Gather(r.Context(), r.runtime, func(d *diary) ([]string, error) { return slices.Clone(d.entries), nil })
}

func (r *rig) want(got, want error) {
	r.Helper()
	if !errors.Is(got, want) {
		r.Fatalf("got %v, want %v", got, want)
	}
}

// holds checks memory, and then what a reload makes of the log.
func (r *rig) holds(want ...string) {
	r.Helper()
	for range 2 {
		if got, err := r.read(); err != nil || !slices.Equal(got, want) {
			r.Fatalf("got %q (%v), want %q", got, err, want)
		}
		r.elect(0, 0)
	}
}

func TestRepliesWaitForReplicationAndTheLoopDoesNot(t *testing.T) {
	withRig(t, "1", func(r *rig) {
		r.elect(0, 0, 1)
		r.want(r.write("slow"), kerr.CoordinatorNotAvailable)
		_, err := r.read()
		r.want(err, kerr.CoordinatorNotAvailable)

		began := time.Now()
		_, err = Call(r.Context(), r.runtime, 0, func(d *diary, reply func(bool, error)) {
			d.After(time.Second, func() { reply(false, kerr.RequestTimedOut) })()
			d.After(2*time.Second, func() { reply(true, nil) })
		})
		if err != nil || time.Since(began) != 2*time.Second {
			r.Fatalf("the timer gave %v after %v", err, time.Since(began))
		}

		committed := make(chan error, 1)
		go func() {
			_, err := Call(r.Context(), r.runtime, 0, func(d *diary, reply func(bool, error)) { d.AfterCommit(func() { reply(true, nil) }) })
			committed <- err
		}()
		if synctest.Wait(); len(committed) > 0 {
			r.Fatal("AfterCommit did not wait")
		}
		r.dropFollower()
		r.want(<-committed, nil)
		r.holds("slow")
	})
}

func TestLoadingLastsUntilTheLogIsCommitted(t *testing.T) {
	withRig(t, "1", func(r *rig) {
		r.elect(0, 0, 1)
		r.want(r.write("inherited"), kerr.CoordinatorNotAvailable)
		r.elect(0, 0, 1)
		r.want(r.write("early"), kerr.CoordinatorLoadInProgress)
		r.want(r.runtime.Tell(r.Context(), func(d *diary) { r.want(d.Write(record.Record{Value: []byte("news")}), nil) }), nil)
		r.dropFollower()
		r.holds("inherited", "news")
	})
}

func TestLosingTheLeadAnswersWhoeverWaits(t *testing.T) {
	withRig(t, "1", func(r *rig) {
		r.elect(0, 0, 1)
		answers := make(chan error, 2)
		go func() { answers <- r.write("doubtful") }()
		go func() {
			_, err := Call(context.Background(), r.runtime, 0, func(*diary, func(bool, error)) {})
			answers <- err
		}()
		synctest.Wait()
		r.elect(1, 1)
		r.want(<-answers, kerr.NotCoordinator)
		r.want(<-answers, kerr.NotCoordinator)
		r.want(r.write("late"), kerr.NotCoordinator)
	})
}

func TestWriteIsFencedByTheEpochThatWasLoaded(t *testing.T) {
	withRig(t, "1", func(r *rig) {
		r.want(r.do(func(d *diary) error {
			r.state.LeaderEpoch++ // behind the runtime's back
			r.replicas.ApplyLeaderAndISR([]replica.Role{{ID: home, Assignment: meta.Assignment{Replicas: []meta.BrokerID{0, 1}}, Leadership: r.state}})
			return d.Write(record.Record{Value: []byte("stale")})
		}), kerr.NotCoordinator)
		r.elect(0, 0)
		r.holds()
	})
}

func TestRefusedWriteIsNotApplied(t *testing.T) {
	withRig(t, "2", func(r *rig) {
		r.want(r.write("unsafe"), kerr.CoordinatorNotAvailable)
		r.want(r.write(strings.Repeat("x", 1000)), kerr.MessageTooLarge)
		r.holds()
	})
}

func TestMarkersAreAppliedInTheOrderOfTheLog(t *testing.T) {
	withRig(t, "1", func(r *rig) {
		partition := must(r.replicas.Partition(home))
		mark := func() { must(partition.AppendMarker(7, 0, record.Marker{Commit: true})) }
		pend := func(d *diary, guard *replica.VerificationGuard) error {
			return d.WriteInTransaction(Transaction{Producer: 7, Guard: guard}, record.Record{Value: []byte("pending")})
		}
		guard := must(partition.Guard(7, 0))
		r.want(r.do(func(d *diary) error { return errors.Join(pend(d, &guard), pend(d, &guard)) }), nil)
		r.want(r.do(func(d *diary) error {
			mark() // in the middle of a turn
			return d.Write(record.Record{Value: []byte("plain")})
		}), nil)
		r.want(r.do(func(d *diary) error { return pend(d, &guard) }), kerr.InvalidTxnState)
		mark()
		r.holds("pending", "pending", "marker", "plain", "marker")
	})
}

func TestMachineThatMissedAnEntryIsReplaced(t *testing.T) {
	withRig(t, "1", func(r *rig) {
		failures := 3
		r.unusable = func(Entry) bool { failures--; return failures >= 0 }
		r.elect(0, 0)
		r.want(r.write("awkward"), kerr.NotCoordinator)
		synctest.Wait()
		r.want(r.write("meanwhile"), kerr.CoordinatorNotAvailable)
		time.Sleep(reloadBackoff.Max)
		r.holds("awkward")
	})
}

func TestRequestWaitsForNewsOfANewTopic(t *testing.T) {
	withRig(t, "1", func(r *rig) {
		view := r.replicas.View
		time.AfterFunc(time.Second, func() {
			view.Publish(view.Cluster().With(0, nil, []meta.Topic{{Name: home.Topic, Partitions: []meta.Partition{{Index: 0}, {Index: 1}}}}))
		})
		if now, soon := r.runtime.PartitionOf("a"), r.runtime.AwaitPartitionOf(r.Context(), "a"); now != -1 || soon != 1 {
			r.Fatalf("got partition %d and then %d, want -1 and then 1", now, soon)
		}
	})
}

func TestKeysHashAsInJava(t *testing.T) {
	for key, want := range map[string]int32{"": 0, "hello": 99162322, "Hello World": 862545276, "polygenelubricants": 0, "😀": 1772899} {
		if got := hash(key); got != want {
			t.Errorf("%q hashes to %d, want %d", key, got, want)
		}
	}
}

func TestAMachineThatPanicsIsLoadedAgain(t *testing.T) {
	withRig(t, "1", func(r *rig) {
		r.want(r.write("kept"), nil)
		r.want(r.do(func(d *diary) error { d.entries = nil; panic("a bug") }), kerr.NotCoordinator)
		time.Sleep(reloadBackoff.Max)
		r.holds("kept")
	})
}

func TestARequestNeverOvertakesNews(t *testing.T) {
	withRig(t, "1", func(r *rig) {
		for told := 1; told <= 1000; told++ {
			r.want(r.runtime.Tell(r.Context(), func(d *diary) { d.entries = append(d.entries, "news") }), nil)
			if heard, err := r.read(); err != nil || len(heard) != told {
				r.Fatalf("the machine had heard %d of %d (%v)", len(heard), told, err)
			}
		}
	})
}
