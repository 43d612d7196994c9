package group

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
)

// retryDelay is the least time before a step that could not be taken is tried again.
const retryDelay = time.Second

type syncReply func(*kmsg.SyncGroupResponse, error)

// rebalance begins a rebalance unless one has begun, and moves it on if it can.
func (g *group) rebalance(reason string) {
	if g.state != joining {
		g.beginRebalance(reason)
	}
	g.endJoiningIfComplete()
}

func (g *group) beginRebalance(reason string) {
	g.log.Info("a group is rebalancing", "group", g.id, "generation", g.generation, "because", reason)
	if g.state == empty && g.settings().Groups.InitialRebalanceDelay > 0 {
		g.gatheringFrom = g.host.Now()
	}
	g.state = joining
	for _, m := range g.membersByAge() {
		g.answerSync(m, kerr.RebalanceInProgress)
	}
	g.set(&g.deadline, g.rebalanceTimeout(), g.endJoining)
}

// waitForMore lets members that start together share a first generation, within their rebalance timeout.
func (g *group) waitForMore() {
	patience := g.rebalanceTimeout() - g.host.Now().Sub(g.gatheringFrom)
	g.set(&g.deadline, min(g.settings().Groups.InitialRebalanceDelay, patience), g.endJoining)
}

func (g *group) rebalanceTimeout() (longest time.Duration) {
	for _, m := range g.members {
		longest = max(longest, m.rebalanceTimeout)
	}
	return longest
}

func (g *group) endJoiningIfComplete() {
	allHere := g.joined == len(g.members) && len(g.pendingMembers) == 0 && g.gatheringFrom.IsZero()
	if g.state == joining && (allHere || len(g.members) == 0) {
		g.endJoining()
	}
}

// endJoining begins the next generation with those who have joined, and with the static members whose sessions last.
func (g *group) endJoining() {
	g.gatheringFrom = time.Time{}
	for _, m := range g.membersByAge() {
		if m.join == nil && m.instance == nil {
			g.log.Info("a member did not join within the rebalance timeout; its max.poll.interval.ms may be too short", "group", g.id, "member", m.id)
			g.remove(m, kerr.UnknownMemberID)
		}
	}
	members := g.membersByAge()
	first := slices.IndexFunc(members, func(m *member) bool { return m.join != nil })
	switch {
	case len(members) == 0:
		g.becomeEmpty()
		return
	case first < 0: // nobody could lead
		g.set(&g.deadline, max(g.rebalanceTimeout(), retryDelay), g.endJoining)
		return
	}
	if leader := g.members[g.leader]; leader == nil || leader.join == nil {
		g.leader = members[first].id
	}
	g.generation++
	g.state, g.protocol, g.assigned = syncing, electProtocol(members), false
	for _, m := range members {
		m.synced, m.assignment = false, nil
		g.answerJoin(m, g.generationFor(m), nil)
	}
	g.set(&g.deadline, g.rebalanceTimeout(), g.expelUnsynced)
}

// electProtocol has each member vote for its favourite among the protocols that all speak. Seniority breaks a tie.
func electProtocol(members []*member) (winner string) {
	speakers, votes := map[string]int{}, map[string]int{}
	for _, m := range members {
		for _, p := range m.protocols {
			speakers[p.Name]++
		}
	}
	for _, m := range members {
		if i := slices.IndexFunc(m.protocols, func(p protocol) bool { return speakers[p.Name] == len(members) }); i >= 0 {
			votes[m.protocols[i].Name]++
		}
	}
	for _, p := range members[0].protocols {
		if votes[p.Name] > votes[winner] {
			winner = p.Name
		}
	}
	return winner
}

func (g *group) becomeEmpty() {
	g.generation++
	g.state, g.protocol, g.leader, g.emptiedAt = empty, "", "", meta.Timestamp(g.host.Now().UnixMilli())
	g.log.Info("a group is empty", "group", g.id, "generation", g.generation)
	g.storeEmptiness()
}

// storeEmptiness keeps trying. Until it succeeds, a new coordinator would wait out the old members' sessions.
func (g *group) storeEmptiness() {
	g.deadline.clear()
	if g.host.Write(g.generationRecord("", nil, nil)) != nil {
		g.set(&g.deadline, retryDelay, g.storeEmptiness)
		g.dropIfVacant()
	}
}

func (g *group) expelUnsynced() {
	var late *member
	for _, m := range g.membersByAge() {
		if !m.synced {
			late = m
			g.remove(m, kerr.UnknownMemberID)
		}
	}
	if late != nil {
		g.rebalance("member " + late.id + " did not ask for its assignment within the rebalance timeout")
	}
}

func (m *machine) sync(request *kmsg.SyncGroupRequest, reply syncReply) {
	g := m.groups[request.Group]
	sender, err := g.current(Identity{request.MemberID, request.InstanceID, request.Generation})
	switch {
	case err != nil:
		reply(nil, err)
	case request.ProtocolType != nil && *request.ProtocolType != g.protocolType, request.Protocol != nil && *request.Protocol != g.protocol:
		reply(nil, kerr.InconsistentGroupProtocol)
	case g.state == joining:
		reply(nil, kerr.RebalanceInProgress)
	default:
		g.answerSync(sender, kerr.RebalanceInProgress)
		sender.sync, sender.synced = reply, true
		if g.state == stable {
			g.answerSync(sender, nil)
		} else if sender.id == g.leader && !g.assigned {
			g.assign(request.GroupAssignment)
		}
	}
}

// assign stores the leader's assignment, the only one that the generation will have, and hands it out once it is replicated.
func (g *group) assign(assignments []kmsg.SyncGroupRequestGroupAssignment) {
	shares := make(map[string][]byte, len(assignments))
	for _, a := range assignments {
		shares[a.MemberID] = a.MemberAssignment
	}
	members, generation := g.membersByAge(), g.generation
	if err := g.host.Write(g.generationRecord(g.leader, members, func(m *member) []byte { return shares[m.id] })); err != nil {
		refusal := g.cannotStore(err)
		for _, m := range members {
			g.answerSync(m, refusal)
		}
		g.rebalance("its assignment could not be stored: " + err.Error())
		return
	}
	g.assigned = true
	g.host.AfterCommit(func() {
		if g.state != syncing || g.generation != generation {
			return
		}
		g.state = stable
		g.log.Info("a group is stable", "group", g.id, "generation", generation, "members", len(members), "protocol", g.protocol)
		for i, m := range members {
			m.assignment = g.stored.Members[i].Assignment
			g.answerSync(m, nil)
		}
	})
}

// cannotStore is how a member hears that its generation could not be written.
func (g *group) cannotStore(err error) error {
	if errors.Is(err, kerr.MessageTooLarge) {
		g.log.Error("a group's subscriptions and assignments are too large to store", "group", g.id, "error", err)
		return kerr.UnknownServerError
	}
	return err
}

func (g *group) answerSync(m *member, err error) {
	if m.sync == nil {
		return
	}
	if err != nil {
		m.sync(nil, err)
	} else {
		m.sync(&kmsg.SyncGroupResponse{ProtocolType: new(g.protocolType), Protocol: new(g.protocol), MemberAssignment: m.assignment}, nil)
	}
	m.sync = nil
	g.renewSession(m)
}
