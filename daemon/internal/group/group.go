package group

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/group/offsets"
	"klamm/daemon/internal/meta"
)

// state is where a group is in its cycle, by Kafka's name for it.
type state string

const (
	empty   state = "Empty"
	joining state = "PreparingRebalance"  // waiting for every member to join
	syncing state = "CompletingRebalance" // waiting for the leader's assignment, and then for its replication
	stable  state = "Stable"
	dead    state = "Dead" // how a group that does not exist is described
)

type group struct {
	*machine
	id string

	// What the log says.
	stored  *kmsg.GroupMetadataValue
	offsets offsets.Store

	state        state
	generation   int32
	protocolType string // empty if the group has only ever stored offsets
	protocol     string
	leader       string
	emptiedAt    meta.Timestamp

	members            map[string]*member
	instances          map[string]*member // the static ones
	pendingMembers     map[string]*alarm  // ids given out with MEMBER_ID_REQUIRED and not yet used
	admitted           int                // how many members there have ever been
	joined             int                // how many have a join waiting
	supportedProtocols map[string]int     // how many speak each protocol

	deadline      alarm     // of the current state
	gatheringFrom time.Time // when the first member of an empty group arrived; zero once that wait is over
	assigned      bool      // the generation's assignment is in the log
}

func newGroup(m *machine, id string) *group {
	return &group{
		machine: m, id: id, state: empty,
		offsets: offsets.NewStore(),
		members: map[string]*member{}, instances: map[string]*member{}, pendingMembers: map[string]*alarm{}, supportedProtocols: map[string]int{},
	}
}

// dropIfVacant forgets a group of which neither the log nor any client knows.
func (g *group) dropIfVacant() {
	if g.state == empty && g.stored == nil && g.offsets.IsEmpty() && len(g.pendingMembers) == 0 && g.groups[g.id] == g {
		g.deadline.clear()
		delete(g.groups, g.id)
	}
}

// alarm is a timer that replaces its earlier self.
type alarm struct{ cancel func() }

func (a *alarm) clear() {
	if a.cancel != nil {
		a.cancel()
	}
}

func (g *group) set(a *alarm, delay time.Duration, then func()) {
	a.clear()
	a.cancel = g.host.After(delay, then)
}

// Client is who sent a request.
type Client struct {
	ID   string
	Host string // as Kafka shows it: a slash and an address
}

// Identity is who a request says it is from.
type Identity struct {
	Member     string
	Instance   *string // nil unless the member is static
	Generation int32
}

type protocol = kmsg.JoinGroupRequestProtocol

// memberMetadata is what a member states each time it joins.
type memberMetadata struct {
	client           Client
	sessionTimeout   time.Duration
	rebalanceTimeout time.Duration
	protocols        []protocol // its favourite first
}

func newMemberMetadata(client Client, sessionMillis, rebalanceMillis int32, protocols []protocol) memberMetadata {
	if rebalanceMillis <= 0 { // the first versions of the request and the record have none
		rebalanceMillis = sessionMillis
	}
	t := memberMetadata{client: client, sessionTimeout: time.Duration(sessionMillis) * time.Millisecond, rebalanceTimeout: time.Duration(rebalanceMillis) * time.Millisecond}
	for _, p := range protocols {
		if !t.supports(p.Name) {
			t.protocols = append(t.protocols, p)
		}
	}
	return t
}

func (t memberMetadata) supports(name string) bool {
	return slices.ContainsFunc(t.protocols, func(p protocol) bool { return p.Name == name })
}

func (t memberMetadata) subscription(name string) []byte {
	for _, p := range t.protocols {
		if p.Name == name {
			return p.Metadata
		}
	}
	return nil
}

func (t memberMetadata) sameProtocols(other memberMetadata) bool {
	return slices.EqualFunc(t.protocols, other.protocols, func(a, b protocol) bool { return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata) })
}

type member struct {
	memberMetadata
	id        string
	instance  *string
	seniority int

	assignment []byte
	synced     bool // it has asked for this generation's assignment
	session    alarm
	join       joinReply // nil unless its request is waiting
	sync       syncReply
}

func (g *group) add(m *member) {
	g.admitted++
	g.members[m.id], m.seniority = m, g.admitted
	if m.instance != nil {
		g.instances[*m.instance] = m
	}
	g.countProtocols(m, +1)
}

// remove takes a member out, and fails its waiting requests with err.
func (g *group) remove(m *member, err error) {
	g.answerJoin(m, nil, err)
	g.answerSync(m, err)
	m.session.clear()
	g.countProtocols(m, -1)
	delete(g.members, m.id)
	if m.instance != nil {
		delete(g.instances, *m.instance)
	}
}

func (g *group) countProtocols(m *member, change int) {
	for _, p := range m.protocols {
		if g.supportedProtocols[p.Name] += change; g.supportedProtocols[p.Name] == 0 {
			delete(g.supportedProtocols, p.Name)
		}
	}
}

// membersByAge lists the members, longest-serving first.
func (g *group) membersByAge() []*member {
	return slices.SortedFunc(maps.Values(g.members), func(a, b *member) int { return cmp.Compare(a.seniority, b.seniority) })
}

// member finds the sender of a request. The group may be nil.
func (g *group) member(id string, instance *string) (*member, error) {
	if g == nil {
		return nil, kerr.UnknownMemberID
	}
	m := g.members[id]
	if instance != nil {
		m = g.instances[*instance]
	}
	switch {
	case m == nil:
		return nil, kerr.UnknownMemberID
	case m.id != id:
		return nil, kerr.FencedInstanceID
	}
	return m, nil
}

// current is member for a request that must be of the current generation.
func (g *group) current(who Identity) (*member, error) {
	m, err := g.member(who.Member, who.Instance)
	if err == nil && who.Generation != g.generation {
		return nil, kerr.IllegalGeneration
	}
	return m, err
}

// renewSession notes a sign of life. A member whose request is waiting cannot give any, and is renewed when answered.
func (g *group) renewSession(m *member) {
	g.set(&m.session, m.sessionTimeout, func() {
		if m.join == nil && m.sync == nil {
			g.removeAndRebalance(m, "member "+m.id+" sent no heartbeat within its session timeout")
		}
	})
}

// removeAndRebalance removes a member and has the rest share out its work.
func (g *group) removeAndRebalance(m *member, reason string) {
	g.remove(m, kerr.UnknownMemberID)
	g.rebalance(reason)
}

func (m *machine) heartbeat(id string, who Identity) error {
	g := m.groups[id]
	sender, err := g.current(who)
	if err != nil {
		return err
	}
	g.renewSession(sender)
	if g.state == joining {
		return kerr.RebalanceInProgress
	}
	return nil
}

// leave removes one member. An operator may name a static one by its instance alone.
func (m *machine) leave(id string, who kmsg.LeaveGroupRequestMember) error {
	g := m.groups[id]
	if g != nil && g.pendingMembers[who.MemberID] != nil {
		g.removePendingMember(who.MemberID)
		return nil
	}
	if g != nil && who.MemberID == "" && who.InstanceID != nil && g.instances[*who.InstanceID] != nil {
		who.MemberID = g.instances[*who.InstanceID].id
	}
	leaver, err := g.member(who.MemberID, who.InstanceID)
	if err == nil {
		g.removeAndRebalance(leaver, withClientReason("member "+leaver.id+" left", who.Reason))
	}
	return err
}

func withClientReason(reason string, clients *string) string {
	const shownBytesMax = 255
	if said := text(clients); said != "" {
		return reason + ": " + said[:min(len(said), shownBytesMax)]
	}
	return reason
}
