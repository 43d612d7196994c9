package storage

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/vfs"
)

// replicaSet is a compacted partition on three brokers. The leader commits alone, and its ledger has the whole history.
type replicaSet struct {
	t        tester
	replicas [3]*ledger
	leader   meta.BrokerID
	now      time.Time

	dead, tagless [3]bool // a tagless follower is Kafka's, and names no copy
	freshStarts   [3]int
}

func newReplicaSet(t tester) *replicaSet {
	s := &replicaSet{t: t}
	for id := range s.replicas {
		s.replicas[id] = newLedger(t, with(compacted, twoDisks))
	}
	s.now = s.led().now
	s.elect(0)
	return s
}

func (s *replicaSet) led() *ledger { return s.replicas[s.leader] }

func (s *replicaSet) elect(id meta.BrokerID) {
	if id != s.leader {
		s.led().log().ForgetFollowers()
	}
	next := s.replicas[id]
	next.batches, next.epoch, s.leader = slices.Clone(s.led().batches), s.led().epoch, id
	next.beginEpoch()
	next.log().SetHighWatermark(next.log().LogEndOffset())
	next.log().TrackFollowers(next.epoch, []meta.BrokerID{0, 1, 2}, func(id meta.BrokerID) bool { return !s.dead[id] })
}

func (s *replicaSet) follower(id meta.BrokerID) Follower {
	l := s.replicas[id].log()
	f := Follower{Broker: id, CopyID: l.CopyID(), Start: l.LogStartOffset(), End: l.LogEndOffset()}
	if s.tagless[id] {
		f.CopyID = NoCopyID
	}
	return f
}

// fetch copies one batch, with meanwhile between the leader's look at the follower and its read.
func (s *replicaSet) fetch(id meta.BrokerID, meanwhile ...func()) {
	if id == s.leader {
		return
	}
	leader, l, f := s.led().log(), s.replicas[id].log(), s.follower(id)
	if err := leader.NoteFollower(f, s.now); errors.Is(err, ErrStartAfresh) {
		s.freshStarts[id]++
		check(s.t, l.StartAfresh())
		return
	}
	for _, event := range meanwhile {
		event()
	}
	span, removedBelow, err := leader.ReadForFollower(f, leader.LogEndOffset(), 1, true)
	check(s.t, err)
	data := make([]byte, span.Length)
	if check(s.t, span.ReadInto(data)); len(data) > 0 {
		check(s.t, l.InheritRemovals(data, removedBelow, leader.HighWatermark()))
		check(s.t, l.AppendAsFollower(data, math.MaxInt32))
	}
	l.SetHighWatermark(leader.HighWatermark())
}

func (s *replicaSet) level(id meta.BrokerID) bool {
	return s.replicas[id].log().LogEndOffset() == s.led().log().LogEndOffset()
}

func (s *replicaSet) catchUp(id meta.BrokerID, meanwhile ...func()) {
	s.t.Helper()
	for fetches := 0; !s.level(id); fetches++ {
		equal(s.t, "whether the copy gets anywhere", fetches <= 2*len(s.led().batches)+2, true)
		s.fetch(id, meanwhile...)
	}
}

// compact makes a pass over all of a replica, due or not.
func (s *replicaSet) compact(id meta.BrokerID, passed time.Duration) {
	g := s.replicas[id]
	g.seal()
	g.log().cleaning.horizon.Store(1)
	s.now = s.now.Add(passed)
	g.now = s.now
	g.compactAfter(0)
}

// expireAll has a replica remove every tombstone and marker that it may.
func (s *replicaSet) expireAll(id meta.BrokerID) {
	for range 3 {
		s.compact(id, 2*time.Second)
	}
}

// verify checks each replica that could join the ISR against the history.
func (s *replicaSet) verify() {
	s.t.Helper()
	byMarker := func(batch record.Batch) bool {
		marker, err := batch.Marker()
		check(s.t, err)
		return !marker.Commit
	}
	want := fmt.Sprint(table(s.t, s.led().batches, byMarker))
	history, _ := s.led().producers()
	for id, g := range s.replicas {
		if !s.level(meta.BrokerID(id)) {
			continue
		}
		l := g.log()
		equal(s.t, fmt.Sprint("table of replica ", id), fmt.Sprint(table(s.t, fetchAll(s.t, l), byMarker)), want)
		equal(s.t, fmt.Sprint("stable end of replica ", id), l.unstable.stableEnd(l.LogEndOffset()), unstableOf(history).stableEnd(l.LogEndOffset()))
	}
}

// deleteWhileAway leaves replica 2 with the key a, whose tombstone the leader has removed.
func deleteWhileAway(t tester) *replicaSet {
	s := newReplicaSet(t)
	s.led().put(-1, "a")
	s.catchUp(2)
	s.dead[2] = true
	s.led().put(-1, "-a")
	s.led().put(-1, "b")
	s.led().put(-1, "c")
	s.expireAll(0)
	equal(t, "the leader's contents", s.led().contents(), "[b@2][c@3]")
	s.dead[2] = false
	return s
}

func TestAFollowerThatMissedATombstoneStartsAfresh(t *testing.T) {
	for name, meanwhile := range map[string]func(*replicaSet){
		"at once":                    func(*replicaSet) {},
		"after the leader's crash":   func(s *replicaSet) { s.led().start(s.led().disk.Crash()); s.elect(0) },
		"under a copy of the leader": func(s *replicaSet) { s.catchUp(1); s.replicas[1].restart(); s.elect(1) },
		"after the leader's disk move": func(s *replicaSet) {
			check(t, s.led().Move(orders, "/more"))
			s.led().finishMove()
			s.led().restart()
			s.elect(0)
		},
		"under a log that Kafka compacted": func(s *replicaSet) {
			check(t, s.led().disk.Remove(ordersFolder+removalsName))
			s.led().restart()
			s.elect(0)
		},
		"under a log that Kafka compacted further": func(s *replicaSet) {
			s.led().write(ordersFolder+removalsName, removalState{cleanedBelow: 1, copyID: 1}.encode())
			s.led().restart()
			s.elect(0)
		},
		"under a log whose file is damaged": func(s *replicaSet) {
			s.led().write(ordersFolder+removalsName, []byte("version=1\nremoved.below=x"))
			s.led().log().cleaning.end.store(0)
			s.led().restart()
			s.elect(0)
		},
		"under a copy of a leader that does not say": func(s *replicaSet) {
			data := slices.Concat(fetchAll(t, s.led().log())...)
			check(t, s.replicas[1].log().InheritRemovals(data, meta.NoOffset, 4))
			check(t, s.replicas[1].log().AppendAsFollower(data, math.MaxInt32))
			s.elect(1)
		},
		"after one start on another disk": func(s *replicaSet) {
			away := s.replicas[2]
			s.replicas[2] = newLedger(t, compacted)
			s.fetch(2)
			s.replicas[2] = away
		},
		"while it moves between disks": func(s *replicaSet) {
			check(t, s.replicas[2].Move(orders, "/more"))
			f := s.replicas[2].log().future.Load()
			check(t, f.AppendAsFollower(slices.Concat(fetchAll(t, s.replicas[2].log())...), math.MaxInt32))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := deleteWhileAway(t)
			meanwhile(s)
			s.catchUp(2)
			s.replicas[2].finishMove()
			equal(t, "contents", s.replicas[2].contents(), "[b@2][c@3]")
			equal(t, "fresh starts", s.freshStarts, [3]int{2: 1})
		})
	}
}

func TestAFollowerThatMissedAMarkerStartsAfresh(t *testing.T) {
	s := newReplicaSet(t)
	s.led().put(1, "a")
	s.catchUp(2)
	s.dead[2] = true
	s.led().endTransaction(1, false)
	s.led().put(1, "b")
	s.led().endTransaction(1, true)
	s.expireAll(0)
	equal(t, "the leader's contents", s.led().contents(), "[b@2][commit]")
	s.catchUp(2)
	s.verify()
}

func TestAFollowerThatMissedNoTombstoneGoesOn(t *testing.T) {
	s := newReplicaSet(t)
	s.led().put(-1, "a", "-a")
	s.catchUp(2)
	s.dead[2] = true
	s.led().put(-1, "b")
	s.led().put(-1, "b")
	s.expireAll(0)
	s.led().restart()
	s.elect(0)
	s.catchUp(2)
	s.verify()
	equal(t, "fresh starts", s.freshStarts, [3]int{})
}

func TestASlowCopyEnds(t *testing.T) {
	for _, tagless := range []bool{false, true} {
		s := deleteWhileAway(t)
		s.tagless[1] = tagless
		s.fetch(1)
		for _, key := range []string{"-b", "d", "-d", "e"} {
			s.led().put(-1, key)
		}
		for !s.level(1) {
			s.expireAll(0)
			s.elect(0)
			s.replicas[1].restart()
			s.fetch(1)
			equal(t, "fresh starts", s.freshStarts, [3]int{})
		}
		s.verify()
	}
}

func TestATombstoneThatWasHeldGoesOnceTheFollowerHasItOrIsGone(t *testing.T) {
	for name, release := range map[string]func(*replicaSet){
		"fetched":     func(s *replicaSet) { s.catchUp(1); s.fetch(1) },
		"dead":        func(s *replicaSet) { s.dead[1] = true },
		"silent":      func(s *replicaSet) { s.led().now = s.now.Add(liveFollowerHoldMax) },
		"not leading": func(s *replicaSet) { s.led().log().ForgetFollowers() },
		"reassigned":  func(s *replicaSet) { s.led().log().TrackFollowers(s.led().epoch+1, []meta.BrokerID{0, 2}, nil) },
	} {
		s := newReplicaSet(t)
		s.led().put(-1, "a")
		s.fetch(1)
		s.led().put(-1, "-a")
		s.led().put(-1, "b")
		s.expireAll(0)
		equal(t, name+": contents while it is held", s.led().contents(), "[-a@1][b@2]")
		stop := s.led().watch()
		s.led().compactAfter(time.Second)
		equal(t, name+": operations while it is held", len(stop()), 0)
		release(s)
		s.led().compactAfter(0)
		equal(t, name+": contents afterwards", s.led().contents(), "[b@2]")
	}
}

func TestAReplicaElectedInMidCopyHasNoFollowerInSyncStartAfresh(t *testing.T) {
	s := newReplicaSet(t)
	for _, key := range []string{"b", "a", "a", "-a", "c"} {
		s.led().put(-1, key)
	}
	s.fetch(2)
	s.dead[2] = true
	s.expireAll(0)
	s.fetch(1)
	s.elect(1) // unclean, with only b
	s.led().put(-1, "d")
	s.catchUp(2)
	s.led().restart()
	s.elect(1)
	s.fetch(2)
	equal(t, "fresh starts", s.freshStarts, [3]int{})
}

func TestALogThatStartsWhereItEndsKeepsNoTransactionOpenAcrossAGap(t *testing.T) {
	g := newLedger(t, compacted)
	g.put(1, "a")
	g.seal()
	check(t, g.log().AdvanceStartOffset(1))
	data := replicated(t, 5, 0, 1)
	check(t, g.log().InheritRemovals(data, 3, 6))
	check(t, g.log().AppendAsFollower(data, 0))
	g.log().SetHighWatermark(6)
	equal(t, "last stable offset", g.log().LastStableOffset(), 6)
}

func TestAFollowerThatIsCutBelowWhatItCompactedCopiesAfresh(t *testing.T) {
	for name, test := range map[string]struct {
		keys    []string
		copied  bool // the gap came from its leader
		wantEnd meta.Offset
	}{
		"compacted here":      {keys: []string{"b", "a", "c", "a"}},
		"compacted elsewhere": {keys: []string{"b", "a", "c", "a"}, copied: true},
		"with no gap":         {keys: []string{"b", "a", "c", "d"}, wantEnd: 3},
	} {
		s := newReplicaSet(t)
		for _, key := range test.keys {
			s.led().put(-1, key)
		}
		for range 3 {
			s.fetch(1)
		}
		s.compact(0, 0)
		follower := meta.BrokerID(0)
		if test.copied {
			follower = 2
			s.catchUp(2)
		}
		s.elect(1) // unclean, without the last record
		l := s.replicas[follower].log()
		check(t, l.TruncateKeeping(3, "the leader has less"))
		equal(t, name+": end", l.LogEndOffset(), test.wantEnd)
		s.catchUp(follower)
		equal(t, name+": contents", s.replicas[follower].contents(), "[b@0][a@1][c@2]")
		equal(t, name+": whether the last record was kept", slices.Contains(s.replicas[follower].keptOffsets(), 3), true)
	}
}

func TestNoCrashForgetsARemoval(t *testing.T) {
	s := newReplicaSet(t)
	s.led().put(-1, "-a")
	s.led().put(-1, "b")
	s.compact(0, 0)
	for _, disk := range crashesDuring(s.led().disk, newRandom(), func() { s.compact(0, time.Minute) }) {
		after := &ledger{world: &world{rig: startRig(t, disk, s.led().settings)}}
		if !strings.Contains(after.contents(), "-a") {
			equal(t, "offset below which tombstones are gone", after.log().removals.current().removedBelow, 1)
		}
	}
	equal(t, "contents", s.led().contents(), "[b@1]")
}

func TestReplicasAgreeWhateverIsCompactedMeanwhile(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newReplicaSet(t)
		s.tagless[2] = rapid.Bool().Draw(t, "tagless")
		keys := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c", "-a", "-b", "-c"}), 1, 2)
		anyone := func() meta.BrokerID { return meta.BrokerID(rapid.IntRange(0, 2).Draw(t, "broker")) }
		step := func(action func()) func(*rapid.T) { return func(*rapid.T) { action() } }
		onFollower := func(action func(meta.BrokerID, *ledger)) func(*rapid.T) {
			id := func() meta.BrokerID { return (s.leader + meta.BrokerID(rapid.IntRange(1, 2).Draw(t, "follower"))) % 3 }
			return step(func() { id := id(); action(id, s.replicas[id]) })
		}
		var spareDisks [3]*vfs.Memory
		t.Repeat(map[string]func(*rapid.T){
			"": step(s.verify),
			"write": step(func() {
				for range rapid.IntRange(1, 4).Draw(t, "batches") {
					id := rapid.SampledFrom([]meta.ProducerID{-1, -1, 1, 3}).Draw(t, "producer")
					if s.led().put(id, keys.Draw(t, "keys")...); id > 0 && rapid.IntRange(0, 4).Draw(t, "ends") > 0 {
						s.led().endTransaction(id, rapid.Bool().Draw(t, "commit"))
					}
				}
				s.led().log().SetHighWatermark(s.led().log().LogEndOffset())
			}),
			"fetch":    onFollower(func(id meta.BrokerID, _ *ledger) { s.fetch(id) }),
			"catch up": onFollower(func(id meta.BrokerID, _ *ledger) { s.catchUp(id) }),
			"fetch from a leader that stalls": onFollower(func(id meta.BrokerID, _ *ledger) {
				s.fetch(id, func() { s.compact(s.leader, 2*liveFollowerHoldMax); s.expireAll(s.leader) })
			}),
			"fetch amid a pass": onFollower(func(id meta.BrokerID, _ *ledger) {
				at, disk := rapid.SampledFrom([]string{".log" + logformat.CleanedSuffix, removalsName + ".tmp"}).Draw(t, "file"), s.led().disk
				disk.SetFault(func(operation vfs.Operation) error {
					if operation.Name == "write" && strings.HasSuffix(operation.Path, at) {
						s.fetch(id)
					}
					return nil
				})
				defer disk.SetFault(nil)
				s.compact(s.leader, 2*time.Second)
			}),
			"compact":     step(func() { s.compact(anyone(), time.Duration(rapid.IntRange(0, 2).Draw(t, "seconds"))*time.Second) }),
			"long after":  step(func() { s.now = s.now.Add(2 * liveFollowerHoldMax); s.expireAll(anyone()) }),
			"die or live": step(func() { id := anyone(); s.dead[id] = !s.dead[id] }),
			"elect": step(func() {
				if id := anyone(); s.level(id) {
					s.elect(id)
				}
			}),
			"crash of the leader": step(func() {
				s.led().flush()
				s.led().start(s.led().disk.Crash())
				s.elect(s.leader)
			}),
			"power cut": onFollower(func(_ meta.BrokerID, g *ledger) {
				g.start(g.disk.CrashTorn(rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))))
				g.fill(0)
			}),
			"other disk": onFollower(func(id meta.BrokerID, g *ledger) {
				disk := spareDisks[id]
				if spareDisks[id] = g.disk.Kill(); disk == nil || s.tagless[id] {
					disk = vfs.NewMemory()
				}
				g.start(disk)
				g.fill(0)
			}),
			"disk move": step(func() {
				g := s.replicas[anyone()]
				check(t, g.Move(orders, rapid.SampledFrom([]string{"/data", "/more"}).Draw(t, "to")))
				g.finishMove()
			}),
		})
		s.dead, s.freshStarts = [3]bool{}, [3]int{}
		for id := range meta.BrokerID(3) {
			s.catchUp(id, func() { s.compact(s.leader, 2*time.Second) })
			equal(t, "whether one fresh start was enough", s.freshStarts[id] <= 1, true)
		}
		s.verify()
	})
}
