package group

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	joinInvitationVersion     = 4
	joinSkipAssignmentVersion = 9

	// invitationsMax bounds what clients that never come back can make a group remember.
	invitationsMax = 10_000
	protocolsMax   = 256
	// nameBytesMax leaves room, in a stored string, for the suffix that makes a name a member id.
	nameBytesMax = stringBytesMax - 64
)

// joinReply answers a JoinGroup. The only error to come with a response is MEMBER_ID_REQUIRED.
type joinReply func(*kmsg.JoinGroupResponse, error)

// application is a JoinGroup being considered.
type application struct {
	*kmsg.JoinGroupRequest
	terms terms
	reply joinReply
}

func (m *machine) join(client Client, request *kmsg.JoinGroupRequest, reply joinReply) {
	if len(request.Protocols) > protocolsMax || !namesFit(client, request) {
		reply(nil, kerr.InvalidRequest)
		return
	}
	a := application{request, newTerms(client, request.SessionTimeoutMillis, request.RebalanceTimeoutMillis, request.Protocols), reply}
	if limits := m.settings().Groups; a.terms.sessionTimeout < limits.SessionTimeoutMin || a.terms.sessionTimeout > limits.SessionTimeoutMax {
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

func (g *group) consider(a application) error {
	var known *member // whom the applicant is, or takes the place of
	switch {
	case a.MemberID == "" && a.InstanceID != nil:
		known = g.instances[*a.InstanceID]
	case a.MemberID != "" && (g.invited[a.MemberID] == nil || a.InstanceID != nil):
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
			g.expel(known, "it has more members than group.max.size")
		}
		g.withdrawInvitation(a.MemberID)
		return kerr.GroupMaxSizeReached
	}

	switch {
	case known != nil && a.MemberID == "":
		return g.succeed(known, a)
	case known != nil:
		g.rejoin(known, a)
	case a.MemberID == "" && a.InstanceID == nil && a.Version >= joinInvitationVersion:
		return g.invite(a)
	default:
		g.admit(a)
	}
	return nil
}

// compatible reports whether the applicant shares a protocol with all the other members.
func (g *group) compatible(a application, known *member) bool {
	if a.ProtocolType == "" || len(g.members) > 0 && a.ProtocolType != g.protocolType {
		return false
	}
	return slices.ContainsFunc(a.terms.protocols, func(p protocol) bool {
		strangers := len(g.members) - g.speakers[p.Name]
		return strangers == 0 || strangers == 1 && known != nil && !known.speaks(p.Name)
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

func (g *group) newMemberID(a application) string {
	if a.InstanceID != nil {
		return *a.InstanceID + "-" + g.uniqueID()
	}
	return a.terms.client.ID + "-" + g.uniqueID()
}

// invite hands out an id before the wait begins, so that a client that gives up and retries does not become two members.
func (g *group) invite(a application) error {
	if len(g.invited) >= invitationsMax {
		return kerr.CoordinatorNotAvailable
	}
	response := kmsg.NewPtrJoinGroupResponse()
	id := g.newMemberID(a)
	response.MemberID, g.invited[id] = id, &alarm{}
	g.set(g.invited[id], a.terms.sessionTimeout, func() { g.withdrawInvitation(id) })
	a.reply(response, kerr.MemberIDRequired)
	return nil
}

func (g *group) withdrawInvitation(id string) {
	if expiry := g.invited[id]; expiry != nil {
		expiry.clear()
		delete(g.invited, id)
		g.endJoiningIfComplete()
		g.dropIfVacant()
	}
}

func (g *group) admit(a application) {
	m := &member{terms: a.terms, id: a.MemberID, instance: a.InstanceID}
	if m.id == "" {
		m.id = g.newMemberID(a)
	} else {
		g.invited[m.id].clear()
		delete(g.invited, m.id)
	}
	g.protocolType = a.ProtocolType
	g.add(m)
	g.holdJoin(m, a.reply)
	g.rebalance(withClientReason("member "+m.id+" arrived", a.Reason))
	if !g.gatheringFrom.IsZero() {
		g.waitForMore()
	}
}

func (g *group) rejoin(m *member, a application) {
	// A leader that joins a stable group has seen something, such as new partitions, that calls for a new assignment.
	missedAnswer := m.sameProtocols(a.terms) && m.join == nil && (g.state == syncing || g.state == stable && m.id != g.leader)
	if missedAnswer {
		g.renewSession(m)
		a.reply(g.generationFor(m), nil)
		return
	}
	g.countSpeaker(m, -1)
	m.terms = a.terms
	g.countSpeaker(m, +1)
	g.holdJoin(m, a.reply)
	g.rebalance(withClientReason("member "+m.id+" joined again", a.Reason))
}

// succeed gives a static member's place to its next incarnation, if possible without disturbing the others.
func (g *group) succeed(old *member, a application) error {
	heir := &member{terms: a.terms, id: g.newMemberID(a), instance: old.instance, assignment: old.assignment, synced: true}
	leader := g.leader
	if leader == old.id {
		leader = heir.id
	}
	seamless := g.state == stable && g.assignmentSuits(heir, old)
	if seamless {
		members := g.roster()
		members[slices.Index(members, old)] = heir
		if err := g.host.Write(g.generationRecord(leader, members, func(m *member) []byte { return m.assignment })); err != nil {
			return g.cannotStore(err)
		}
	}
	g.remove(old, kerr.FencedInstanceID)
	g.add(heir)
	g.leader, heir.seniority = leader, old.seniority
	g.holdJoin(heir, a.reply)
	if !seamless {
		g.rebalance(withClientReason("static member "+heir.id+" came back", a.Reason))
		return nil
	}

	generation := g.generation
	g.host.AfterCommit(func() {
		if g.state != stable || g.generation != generation {
			return // its join has become part of a rebalance
		}
		response := g.generationFor(heir)
		if heir.id == g.leader && a.Version >= joinSkipAssignmentVersion {
			response.SkipAssignment = true
		} else if heir.id == g.leader {
			response.LeaderID, response.Members = old.id, nil // or it would work out an assignment that nobody takes
		}
		g.answerJoin(heir, response, nil)
	})
	return nil
}

// assignmentSuits reports whether heir can carry on with what old was given.
func (g *group) assignmentSuits(heir, old *member) bool {
	members := g.roster()
	members[slices.Index(members, old)] = heir
	if electProtocol(members) != g.protocol {
		return false
	}
	before, _ := g.topicsOf(old)
	after, _ := g.topicsOf(heir)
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
		for _, peer := range g.roster() {
			response.Members = append(response.Members, kmsg.JoinGroupResponseMember{
				MemberID: peer.id, InstanceID: peer.instance, ProtocolMetadata: peer.subscription(g.protocol),
			})
		}
	}
	return response
}
