package group

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
)

func pair(t *testing.T) (w *world, a, b *client) {
	w = newWorld(t, nil)
	a, b = w.client("a"), w.client("b")
	w.settle(a, b)
	w.wantGroup("Stable 2 [a-1 b-2]")
	return w, a, b
}

func TestAssignmentIsHandedOutOnlyOnceReplicated(t *testing.T) {
	w, a, b := pair(t)
	a.holds("pr")
	b.holds("qs")
	w.want(a.join().err, errWaiting)
	w.want(b.heartbeat(), kerr.RebalanceInProgress)
	w.want(b.sync("").err, kerr.RebalanceInProgress)
	w.want(b.join().sync("").err, errWaiting)
	w.want(a.sync("xy").err, errWaiting)
	w.want(a.sync("yx").err, errWaiting) // a retry cannot change it
	w.replicate()
	a.holds("x")
	b.holds("y")
}

func TestFollowerThatMissedItsAnswerCausesNoRebalanceUnlessItChanged(t *testing.T) {
	w, a, b := pair(t)
	b.join().sync("").holds("qs")
	w.want(a.heartbeat(), nil)
	b.topics = nil // as a cooperative member restates what it owns
	w.want(b.join().err, errWaiting)
	w.want(a.heartbeat(), kerr.RebalanceInProgress)
}

func TestMemberIDRequired(t *testing.T) {
	w := newWorld(t, nil)
	a, b := w.client("a"), w.client("b")
	a.version, b.version = 4, 4
	w.want(a.join().err, kerr.MemberIDRequired)
	w.want(b.join().err, kerr.MemberIDRequired)
	w.want(a.join().err, errWaiting) // for b
	w.pass(sessionTimeout)
	w.wantGroup("CompletingRebalance 1 [a-1]")
	w.want(b.join().err, kerr.UnknownMemberID)
}

func TestInitialDelayGathersMembersWithinTheRebalanceTimeout(t *testing.T) {
	w := newWorld(t, map[string]string{"group.initial.rebalance.delay.ms": "25000"})
	a := w.client("a").join()
	for _, name := range []string{"b", "c"} {
		w.pass(24 * time.Second)
		w.client(name).join()
	}
	w.pass(rebalanceTimeout - 48*time.Second - time.Millisecond)
	w.want(a.err, errWaiting)
	w.pass(time.Millisecond)
	w.wantGroup("CompletingRebalance 1 [a-1 b-2 c-3]")
}

func TestSilentMemberIsExpelled(t *testing.T) {
	w, a, b := pair(t)
	w.passBeating(sessionTimeout-time.Millisecond, b)
	w.wantGroup("Stable 2 [a-1 b-2]")
	w.pass(time.Millisecond)
	w.settle(b)
	b.holds("pqrs")
	w.want(a.heartbeat(), kerr.UnknownMemberID)
	w.want(w.commit(a.Identity, meta.NoProducer, 1, orders), kerr.UnknownMemberID)
}

func TestMemberThatDoesNotRejoinOrSyncIsExpelled(t *testing.T) {
	w, a, b := pair(t)
	a.join()
	w.passBeating(rebalanceTimeout, b)
	w.wantGroup("CompletingRebalance 3 [a-1]")
	w.passBeating(rebalanceTimeout, a)
	w.wantGroup("Empty 4 []")
}

func TestProtocolIsElectedAmongThoseThatAllSpeak(t *testing.T) {
	w := newWorld(t, nil)
	a, b, c, d := w.client("a"), w.client("b"), w.client("c"), w.client("d")
	a.protocols, b.protocols, c.protocols = []string{"own", "range", "sticky"}, []string{"sticky", "range"}, []string{"sticky", "range", "sticky"}
	w.settle(a, b, c)
	if got := *a.joined.Protocol; got != "sticky" {
		t.Fatalf("elected %s", got)
	}
	d.protocols = []string{"own"}
	w.want(d.join().err, kerr.InconsistentGroupProtocol)
	w.wantGroup("Stable 2 [a-1 b-2 c-3]")
}

func TestRefusedJoinsLeaveNoTrace(t *testing.T) {
	w := newWorld(t, nil)
	speechless, stranger := w.client("a"), w.client("b")
	speechless.protocols, stranger.Member = nil, "b-9"
	w.want(speechless.join().err, kerr.InconsistentGroupProtocol)
	w.want(stranger.join().err, kerr.UnknownMemberID)
	w.want(w.client(strings.Repeat("n", stringBytesMax)).join().err, kerr.InvalidRequest)
	w.wantGroup("Dead")
	strict := newWorld(t, map[string]string{"group.min.session.timeout.ms": "10001"})
	strict.want(strict.client("a").join().err, kerr.InvalidSessionTimeout)
}

func TestSizeLimit(t *testing.T) {
	w := newWorld(t, map[string]string{"group.max.size": "2"})
	w.settle(w.static("a"), w.static("b"))
	w.want(w.client("c").join().err, kerr.GroupMaxSizeReached)
	back := w.static("b").join()
	w.replicate()
	w.want(back.err, nil)

	w.env.settings().Groups.MembersMax = 1
	w.failOver(len(w.log))
	w.want(back.join().err, errWaiting)
	w.want(w.static("a").join().err, kerr.GroupMaxSizeReached)
	w.wantGroup("CompletingRebalance 3 [b-3]")
}

func TestStaticMemberReturnsWithoutARebalance(t *testing.T) {
	w := newWorld(t, nil)
	a, b := w.static("a"), w.static("b")
	w.settle(a, b)

	w.refusal = kerr.CoordinatorNotAvailable
	w.want(w.static("a").join().err, kerr.CoordinatorNotAvailable)
	w.want(a.heartbeat(), nil)
	w.refusal = nil

	replacement := w.static("a").join()
	w.want(replacement.err, errWaiting)
	w.replicate()
	if !replacement.joined.SkipAssignment || replacement.joined.LeaderID != replacement.Member {
		t.Fatalf("the returning leader was told %+v", replacement.joined)
	}
	replacement.sync("zzzz").holds("pr")
	w.failOver(len(w.log))
	w.want(a.heartbeat(), kerr.FencedInstanceID)
	w.want(b.heartbeat(), nil)

	older := w.static("a")
	older.version = 5
	older.join()
	w.replicate()
	if older.joined.LeaderID == older.Member {
		t.Fatal("a client that cannot skip the assignment was told that it leads")
	}

	changed := w.static("b")
	changed.topics = []string{refunds.Topic}
	changed.join()
	w.want(older.heartbeat(), kerr.RebalanceInProgress)
}

func TestStaticMemberKeepsItsPlaceUntilItsSessionEndsOrItIsRemoved(t *testing.T) {
	w := newWorld(t, nil)
	a, b := w.static("a"), w.static("b")
	w.settle(a, b)
	w.client("c").join()
	w.passBeating(rebalanceTimeout, a, b)
	w.wantGroup("CompletingRebalance 3 [a-1 b-2 c-3]")
	w.want(w.m.leave(team, kmsg.LeaveGroupRequestMember{InstanceID: a.Instance}), nil)
	w.wantGroup("PreparingRebalance 3 [b-2 c-3]")
}

func TestMembershipSurvivesItsCoordinator(t *testing.T) {
	w, a, b := pair(t)
	w.client("c").join()
	w.failOver(len(w.log))
	w.passBeating(2*sessionTimeout, a, b)
	w.wantGroup("Stable 2 [a-1 b-2]")
	b.sync("").holds("qs")
}

func TestFailedWrites(t *testing.T) {
	w, a, b := pair(t)
	w.want(b.leave(), nil)
	w.refusal = kerr.CoordinatorNotAvailable
	w.want(a.join().sync("pq").err, kerr.CoordinatorNotAvailable)
	w.wantGroup("PreparingRebalance 3 [a-1]")
	w.want(a.leave(), nil)

	w.refusal = nil
	w.pass(retryDelay)
	w.failOver(len(w.log))
	w.wantGroup("Empty 4 []")
}
