package group

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// classicType tells these groups from those of Kafka 4's protocol.
const classicType = "classic"

func (m *machine) list() []kmsg.ListGroupsResponseGroup {
	var listed []kmsg.ListGroupsResponseGroup
	for _, g := range slices.DeleteFunc(m.sortedGroups(), (*group).onlyKeeps) {
		listed = append(listed, kmsg.ListGroupsResponseGroup{Group: g.id, ProtocolType: g.protocolType, GroupState: string(g.state), GroupType: classicType})
	}
	return listed
}

// describe shows subscriptions and assignments only while they hold.
func (m *machine) describe(id string) kmsg.DescribeGroupsResponseGroup {
	described := kmsg.NewDescribeGroupsResponseGroup()
	g := m.groups[id]
	if g == nil || g.onlyKeeps() {
		described.State = string(dead)
		return described
	}
	described.State, described.ProtocolType = string(g.state), g.protocolType
	for _, member := range g.membersByAge() {
		entry := kmsg.DescribeGroupsResponseGroupMember{MemberID: member.id, InstanceID: member.instance, ClientID: member.client.ID, ClientHost: member.client.Host}
		if g.state == stable {
			described.Protocol, entry.ProtocolMetadata, entry.MemberAssignment = g.protocol, member.subscription(g.protocol), member.assignment
		}
		described.Members = append(described.Members, entry)
	}
	return described
}
