package group

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	memberIDRequiredVersion   = 4
	joinSkipAssignmentVersion = 9

	// pendingMembersMax bounds what clients that never come back can make a group remember.
	pendingMembersMax = 10_000
	protocolsMax      = 256
	// nameBytesMax leaves room, in a stored string, for the suffix that makes a name a member id.
	nameBytesMax = stringBytesMax - 64
)

// joinReply answers a JoinGroup. The only error to come with a response is MEMBER_ID_REQUIRED.
type joinReply func(*kmsg.JoinGroupResponse, error)

// joinRequest is a JoinGroup being considered.
type joinRequest struct {
	*kmsg.JoinGroupRequest
	metadata memberMetadata
	reply    joinReply
}

func (m *machine) join(client Client, request *kmsg.JoinGroupRequest, reply joinReply) {
	if len(request.Protocols) > protocolsMax || !namesFit(client, request) {
		reply(nil, kerr.InvalidRequest)
		return
	}
	a := joinRequest{request, newMemberMetadata(client, request.SessionTimeoutMillis, request.RebalanceTimeoutMillis, request.Protocols), reply}
	if limits := m.settings().Groups; a.metadata.sessionTimeout < limits.SessionTimeoutMin || a.metadata.sessionTimeout > limits.SessionTimeoutMax {
		reply(nil, kerr.InvalidSessionTimeout)
		return
	}
	g := m.groupOrNew(request.Group)
	if err := g.consider(a); err != nil {
		reply(nil, err)
	}
	g.dropIfVacant()
}

func namesFit(client Client, request *kmsg.JoinGroupRequest) bool {
	longest := max(len(client.ID), len(text(request.InstanceID)), len(request.ProtocolType))
	for _, p := range request.Protocols {
		longest = max(longest, len(p.Name))
	}
	return longest <= nameBytesMax
}

func (g *group) consider(a joinRequest) error {
	var known *member // whom the joining member is, or takes the place of
	switch {
	case a.MemberID == "" && a.InstanceID != nil:
		known = g.instances[*a.InstanceID]
	case a.MemberID != "" && (g.pendingMembers[a.MemberID] == nil || a.InstanceID != nil):
		var err error
		if known, err = g.member(a.MemberID, a.InstanceID); err != nil {
			return err
		}
	}
	if !g.compatible(a, known) {
		return kerr.InconsistentGroupProtocol
	}
	if !g.hasRoomFor(known) {
		if known != nil {
			g.removeAndRebalance(known, "it has more members than group.max.size")
		}
		g.removePendingMember(a.MemberID)
		return kerr.GroupMaxSizeReached
	}

	switch {
	case known != nil && a.MemberID == "":
		return g.replaceStaticMember(known, a)
	case known != nil:
		g.rejoin(known, a)
	case a.MemberID == "" && a.InstanceID == nil && a.Version >= memberIDRequiredVersion:
		return g.addPendingMember(a)
	default:
		g.admit(a)
	}
	return nil
}

// compatible reports whether the joining member shares a protocol with all the other members.
func (g *group) compatible(a joinRequest, known *member) bool {
	if a.ProtocolType == "" || len(g.members) > 0 && a.ProtocolType != g.protocolType {
		return false
	}
	return slices.ContainsFunc(a.metadata.protocols, func(p protocol) bool {
		strangers := len(g.members) - g.supportedProtocols[p.Name]
		return strangers == 0 || strangers == 1 && known != nil && !known.supports(p.Name)
	})
}

// hasRoomFor gives the places in a rebalance to those who come first.
func (g *group) hasRoomFor(known *member) bool {
	limit := g.settings().Groups.MembersMax
	if g.state == joining {
		return g.joined < limit || known != nil && known.join != nil
	}
	return len(g.members) < limit || known != nil
}

func (g *group) newMemberID(a joinRequest) string {
	if a.InstanceID != nil {
		return *a.InstanceID + "-" + g.uniqueID()
	}
	return a.metadata.client.ID + "-" + g.uniqueID()
}

// addPendingMember hands out an id before the wait begins, so that a client that gives up and retries does not become
// two members (KIP-394).
func (g *group) addPendingMember(a joinRequest) error {
	if len(g.pendingMembers) >= pendingMembersMax {
		return kerr.CoordinatorNotAvailable
	}
	response := kmsg.NewPtrJoinGroupResponse()
	id := g.newMemberID(a)
	response.MemberID, g.pendingMembers[id] = id, &alarm{}
	g.set(g.pendingMembers[id], a.metadata.sessionTimeout, func() { g.removePendingMember(id) })
	a.reply(response, kerr.MemberIDRequired)
	return nil
}

func (g *group) removePendingMember(id string) {
	if expiry := g.pendingMembers[id]; expiry != nil {
		expiry.clear()
		delete(g.pendingMembers, id)
		g.endJoiningIfComplete()
		g.dropIfVacant()
	}
}

func (g *group) admit(a joinRequest) {
	m := &member{memberMetadata: a.metadata, id: a.MemberID, instance: a.InstanceID}
	if m.id == "" {
		m.id = g.newMemberID(a)
	} else {
		g.pendingMembers[m.id].clear()
		delete(g.pendingMembers, m.id)
	}
	g.protocolType = a.ProtocolType
	g.add(m)
	g.holdJoin(m, a.reply)
	g.rebalance(withClientReason("member "+m.id+" arrived", a.Reason))
	if !g.gatheringFrom.IsZero() {
		g.waitForMore()
	}
}

func (g *group) rejoin(m *member, a joinRequest) {
	// A leader that joins a stable group has seen something, such as new partitions, that calls for a new assignment.
	missedAnswer := m.sameProtocols(a.metadata) && m.join == nil && (g.state == syncing || g.state == stable && m.id != g.leader)
	if missedAnswer {
		g.renewSession(m)
		a.reply(g.generationFor(m), nil)
		return
	}
	g.countProtocols(m, -1)
	m.memberMetadata = a.metadata
	g.countProtocols(m, +1)
	g.holdJoin(m, a.reply)
	g.rebalance(withClientReason("member "+m.id+" joined again", a.Reason))
}

// replaceStaticMember gives a static member's place to its next incarnation, if possible without disturbing the others.
func (g *group) replaceStaticMember(old *member, a joinRequest) error {
	replacement := &member{memberMetadata: a.metadata, id: g.newMemberID(a), instance: old.instance, assignment: old.assignment, synced: true}
	leader := g.leader
	if leader == old.id {
		leader = replacement.id
	}
	seamless := g.state == stable && g.assignmentSuits(replacement, old)
	if seamless {
		members := g.membersByAge()
		members[slices.Index(members, old)] = replacement
		if err := g.host.Write(g.generationRecord(leader, members, func(m *member) []byte { return m.assignment })); err != nil {
			return g.cannotStore(err)
		}
	}
	g.remove(old, kerr.FencedInstanceID)
	g.add(replacement)
	g.leader, replacement.seniority = leader, old.seniority
	g.holdJoin(replacement, a.reply)
	if !seamless {
		g.rebalance(withClientReason("static member "+replacement.id+" came back", a.Reason))
		return nil
	}

	generation := g.generation
	g.host.AfterCommit(func() {
		if g.state != stable || g.generation != generation {
			return // its join has become part of a rebalance
		}
		response := g.generationFor(replacement)
		if replacement.id == g.leader && a.Version >= joinSkipAssignmentVersion {
			response.SkipAssignment = true
		} else if replacement.id == g.leader {
			response.LeaderID, response.Members = old.id, nil // or it would work out an assignment that nobody takes
		}
		g.answerJoin(replacement, response, nil)
	})
	return nil
}

// assignmentSuits reports whether the replacement can carry on with what old was given.
func (g *group) assignmentSuits(replacement, old *member) bool {
	members := g.membersByAge()
	members[slices.Index(members, old)] = replacement
	if electProtocol(members) != g.protocol {
		return false
	}
	before, _ := g.topicsOf(old)
	after, _ := g.topicsOf(replacement)
	return slices.Equal(before, after)
}

// holdJoin keeps a member's request waiting, in place of any earlier one.
func (g *group) holdJoin(m *member, reply joinReply) {
	g.answerJoin(m, nil, kerr.RebalanceInProgress)
	m.join = reply
	g.joined++
}

func (g *group) answerJoin(m *member, response *kmsg.JoinGroupResponse, err error) {
	if m.join != nil {
		m.join(response, err)
		m.join = nil
		g.joined--
		g.renewSession(m)
	}
}

// generationFor tells a member of the current generation. The leader also learns everyone's subscription.
func (g *group) generationFor(m *member) *kmsg.JoinGroupResponse {
	response := &kmsg.JoinGroupResponse{
		Generation: g.generation, ProtocolType: new(g.protocolType), Protocol: new(g.protocol), LeaderID: g.leader, MemberID: m.id,
	}
	if m.id == g.leader {
		for _, peer := range g.membersByAge() {
			response.Members = append(response.Members, kmsg.JoinGroupResponseMember{
				MemberID: peer.id, InstanceID: peer.instance, ProtocolMetadata: peer.subscription(g.protocol),
			})
		}
	}
	return response
}
