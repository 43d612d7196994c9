package group

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/coordinator"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/zkstore"
)

// Coordinator serves the groups whose partitions of the offsets topic this broker leads.
// It keeps what it is passed, and what it returns must not be modified in depth.
type Coordinator struct {
	*coordinator.Runtime[*machine]
	env        environment
	auditor    *auditor
	stopAudits func()
}

// NewCoordinator returns a Coordinator that must be closed.
func NewCoordinator(settings *config.Live, view *meta.MetadataCache, session func() *zkstore.Session, log *slog.Logger) *Coordinator {
	offsets, env := settings.Broker().Offsets, environment{settings: settings.Broker, uniqueID: randomUUID, log: log}
	options := coordinator.Options{
		Topic: meta.OffsetsTopic, Codec: record.Codec(offsets.Codec), LoadBufferBytes: offsets.LoadBufferBytes,
		CommitTimeout: offsets.CommitTimeout, View: view, Log: log,
	}
	ctx, stopAudits := context.WithCancel(context.Background())
	audits := &auditor{session: session, view: view, log: log}
	env.audit = func(m *machine, topics []string, forget func(map[string]meta.TopicID)) func() {
		return audits.start(ctx, m, topics, forget)
	}
	env.nameOf = func(id meta.TopicID) string {
		if topic := view.Cluster().TopicByID(id); topic != nil {
			return topic.Name
		}
		return ""
	}
	machines := coordinator.New(options, func(host coordinator.Host) *machine { return newMachine(env, host) })
	audits.tell = machines.Tell
	return &Coordinator{machines, env, audits, stopAudits}
}

// Close stops the machines and their audits, and waits for both.
func (c *Coordinator) Close() {
	c.stopAudits()
	c.Runtime.Close()
	c.auditor.running.Wait()
}

func randomUUID() string {
	var id [16]byte
	rand.Read(id[:])
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80 // version 4
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

// stored runs an operation on what the log holds, and returns once that is replicated.
func stored[R any](ctx context.Context, c *Coordinator, id string, operation func(*machine) (R, error)) (none R, err error) {
	if len(id) > stringBytesMax {
		return none, kerr.InvalidGroupID
	}
	return coordinator.Do(ctx, c.Runtime, c.AwaitPartitionOf(ctx, id), operation)
}

// live runs an operation of the membership protocol, which others' writes must not hold up.
// The empty id is good only for storing offsets.
func live[R any](ctx context.Context, c *Coordinator, id string, operation func(*machine, func(R, error))) (none R, err error) {
	if id == "" || len(id) > stringBytesMax {
		return none, kerr.InvalidGroupID
	}
	return coordinator.Call(ctx, c.Runtime, c.AwaitPartitionOf(ctx, id), operation)
}

// Join waits for the member's next generation. The only error to come with a response is MEMBER_ID_REQUIRED.
func (c *Coordinator) Join(ctx context.Context, client Client, request *kmsg.JoinGroupRequest) (*kmsg.JoinGroupResponse, error) {
	return live(ctx, c, request.Group, func(m *machine, reply func(*kmsg.JoinGroupResponse, error)) { m.join(client, request, reply) })
}

// Sync waits for the member's assignment.
func (c *Coordinator) Sync(ctx context.Context, request *kmsg.SyncGroupRequest) (*kmsg.SyncGroupResponse, error) {
	return live(ctx, c, request.Group, func(m *machine, reply func(*kmsg.SyncGroupResponse, error)) { m.sync(request, reply) })
}

// Heartbeat renews a member's session, or says why the member must join again.
func (c *Coordinator) Heartbeat(ctx context.Context, id string, who Identity) error {
	_, err := live(ctx, c, id, func(m *machine, reply func(struct{}, error)) { reply(struct{}{}, m.heartbeat(id, who)) })
	return err
}

// Leave removes members, and returns the outcome for each.
func (c *Coordinator) Leave(ctx context.Context, id string, members []kmsg.LeaveGroupRequestMember) ([]error, error) {
	return live(ctx, c, id, func(m *machine, reply func([]error, error)) {
		outcomes := meta.Map(members, func(who kmsg.LeaveGroupRequestMember) error { return m.leave(id, who) })
		reply(outcomes, nil)
	})
}

// CheckMetadata refuses a note that is too long to accompany an offset.
func (c *Coordinator) CheckMetadata(metadata string) error {
	if len(metadata) > min(c.env.settings().Offsets.MetadataBytesMax, stringBytesMax) {
		return kerr.OffsetMetadataTooLarge
	}
	return nil
}

// Commit returns nil once the offsets are replicated. Their metadata has passed CheckMetadata.
func (c *Coordinator) Commit(ctx context.Context, commit Commit) error {
	_, err := stored(ctx, c, commit.Group, func(m *machine) (struct{}, error) { return struct{}{}, m.commit(commit) })
	return err
}

// Replace is Commit, and returns the offsets that were there before, in the same order.
func (c *Coordinator) Replace(ctx context.Context, commit Commit) ([]Fetched, error) {
	return stored(ctx, c, commit.Group, func(m *machine) ([]Fetched, error) {
		replaced := m.fetch(commit.Group, meta.Map(commit.Offsets, func(c Committed) meta.PartitionID { return c.Partition }), false)
		return replaced, m.commit(commit)
	})
}

// Fetch looks up offsets; with nil partitions, all of them. With requireStable it refuses those that an open transaction may replace.
func (c *Coordinator) Fetch(ctx context.Context, id string, partitions []meta.PartitionID, requireStable bool) ([]Fetched, error) {
	return stored(ctx, c, id, func(m *machine) ([]Fetched, error) { return m.fetch(id, partitions, requireStable), nil })
}

// OffsetDeletion is the result of DeleteOffsets.
type OffsetDeletion struct {
	Deleted []Fetched
	Spared  map[meta.PartitionID]bool // because members read them
}

// DeleteOffsets removes offsets.
func (c *Coordinator) DeleteOffsets(ctx context.Context, id string, partitions []meta.PartitionID) (OffsetDeletion, error) {
	if id == "" {
		return OffsetDeletion{}, kerr.InvalidGroupID
	}
	return stored(ctx, c, id, func(m *machine) (OffsetDeletion, error) {
		before := m.fetch(id, append([]meta.PartitionID{}, partitions...), false)
		spared, err := m.deleteOffsets(id, partitions)
		return OffsetDeletion{slices.DeleteFunc(before, func(f Fetched) bool { return spared[f.Partition] }), spared}, err
	})
}

// Delete removes a group that has no members, and returns the offsets that it had.
func (c *Coordinator) Delete(ctx context.Context, id string) ([]Fetched, error) {
	return stored(ctx, c, id, func(m *machine) ([]Fetched, error) {
		before := m.fetch(id, nil, false)
		return before, m.deleteGroup(id)
	})
}

// Describe gives a group's state and members. One that does not exist is Dead.
func (c *Coordinator) Describe(ctx context.Context, id string) (kmsg.DescribeGroupsResponseGroup, error) {
	return stored(ctx, c, id, func(m *machine) (kmsg.DescribeGroupsResponseGroup, error) { return m.describe(id), nil })
}

// List gives this broker's groups. With an error, some may be missing.
func (c *Coordinator) List(ctx context.Context) ([]kmsg.ListGroupsResponseGroup, error) {
	return coordinator.Gather(ctx, c.Runtime, func(m *machine) ([]kmsg.ListGroupsResponseGroup, error) { return m.list(), nil })
}

// TopicsDeleted removes the topics' offsets, and keeps those of the topics that come with an id, for TopicsAppeared.
// Call it before the metadata shows the deletion, so that no commit to a successor can come first.
func (c *Coordinator) TopicsDeleted(ctx context.Context, deleted map[string]meta.TopicID) {
	if err := c.tellOf(ctx, deleted, (*machine).forgetTopics); err != nil {
		c.env.log.Warn("some offsets of deleted topics stay until they expire", "error", err)
	}
}

// TopicsAppeared gives topics that were deleted their offsets back. Call it before the metadata shows them, so that no consumer finds none.
func (c *Coordinator) TopicsAppeared(ctx context.Context, topics map[string]meta.TopicID) {
	if err := c.tellOf(ctx, topics, (*machine).returnOffsets); err != nil {
		c.env.log.Warn("if a deleted topic has returned, some of its offsets follow only at the next change of coordinator", "error", err)
	}
}

func (c *Coordinator) tellOf(ctx context.Context, topics map[string]meta.TopicID, news func(*machine, map[string]meta.TopicID)) error {
	if len(topics) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.env.settings().Offsets.CommitTimeout)
	defer cancel()
	return c.Tell(ctx, func(m *machine) { news(m, topics) })
}
