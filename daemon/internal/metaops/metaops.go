// Package metaops answers the admin requests that only validate and then write
// znodes. Brokers and the commands' --zookeeper route both run this code.
//
// A method returns once the znodes are written, before any controller has
// acted on them. Each topic or resource in a request succeeds or fails alone.
package metaops

import (
	"context"
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/events"
	"klamm/daemon/internal/intent"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/quota"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// Ops is what the requests are answered from. It is cheap to make for each one.
type Ops struct {
	Session  *zkstore.Session
	Defaults *config.Broker
	Local    *config.Live   // nil outside a broker
	Quotas   *quota.Manager // nil outside a broker
	Self     meta.BrokerID
	// Mutate, unless nil, is asked before partitions are created or deleted, and may refuse.
	Mutate func(partitions int) error
	// TryListeners, which is nil outside a broker, says whether it could have these in place of its own.
	TryListeners func(context.Context, []meta.Endpoint) error
}

// Document answers those of Klamm's own requests that need only ZooKeeper. Any broker can: the controller learns of
// changes from there.
func (o Ops) Document(ctx context.Context, request *wire.DocumentRequest) *wire.DocumentResponse {
	var answer any
	err := o.Session.Sync(ctx)
	switch key := kmsg.Key(request.Key()); {
	case err != nil:
	case key == wire.DescribeJobs || key == wire.AlterJobs:
		answer, err = o.answerJobs(ctx, request)
	case key == wire.DescribeOwners:
		answer, err = o.Session.Owners(ctx)
	case key == wire.AlterOwners:
		var changes []intent.OwnerChange
		if err = request.Read(&changes); err == nil {
			err = o.Session.ChangeOwners(ctx, changes)
		}
	default:
		answer, err = o.answerIntent(ctx, request)
	}
	if errors.Is(err, zkclient.ErrExpired) || err != nil && ctx.Err() != nil {
		err = meta.Refuse(kerr.RequestTimedOut, "ZooKeeper did not answer: %v.", err)
	}
	return request.Answer(answer, err)
}

// settings is Defaults under the overrides that ZooKeeper holds now, which Local may not have heard of yet.
// Outside a broker, the release is the one that the brokers have published.
func (o Ops) settings(ctx context.Context) (*config.Broker, error) {
	cluster, err := o.Session.EntityConfig(ctx, zkstore.DefaultBrokerEntity)
	if err != nil {
		return nil, err
	}
	if o.Local == nil {
		releases, err := o.Session.Releases(ctx)
		if err != nil {
			return nil, err
		}
		return o.Defaults.WithRelease(config.OldestRelease(releases)).WithOverrides(cluster, nil), nil
	}
	own, err := o.Session.EntityConfig(ctx, zkstore.BrokerEntity(o.Self))
	if err != nil {
		return nil, err
	}
	return o.Defaults.WithOverrides(cluster, own), nil
}

// namesUnder lists the children of one of the cluster's permanent znodes.
func (o Ops) namesUnder(ctx context.Context, path string) ([]string, error) {
	names, err := o.Session.Children(ctx, path)
	if errors.Is(err, zkclient.ErrNoNode) {
		return nil, meta.Refuse(kerr.BrokerNotAvailable, "No broker has ever started here: %v. Check the ZooKeeper address and its chroot.", err)
	}
	return names, err
}

// outcome is err as a response states it.
func outcome(err error) (code int16, message *string) {
	switch {
	case errors.Is(err, zkclient.ErrTooLarge):
		err = meta.Refuse(kerr.InvalidRequest, "%v", err)
	case errors.Is(err, zkclient.ErrExpired), errors.Is(err, zkclient.ErrOutcomeUnknown),
		errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		err = meta.Refuse(kerr.RequestTimedOut, "ZooKeeper did not answer (%v). A change may still take effect; look before trying again.", err)
	}
	return meta.ErrorCode(err), meta.ErrorMessage(err)
}

func unknownTopic(name string) error {
	return meta.Refuse(kerr.UnknownTopicOrPartition, "Topic '%s' does not exist.", name)
}

// invalidConfig gives Kafka's code, which is INVALID_CONFIG for a topic's settings and INVALID_REQUEST for a broker's.
func invalidConfig(faults error, ofTopic bool) error {
	if faults == nil {
		return nil
	}
	code := kerr.InvalidRequest
	if ofTopic {
		code = kerr.InvalidConfig
	}
	return meta.Refuse(code, "Invalid configuration: %s.", strings.ReplaceAll(faults.Error(), "\n", ". "))
}

// distinct returns the first item with each key, and which keys came more than once.
func distinct[Item any, Key comparable](items []Item, keyOf func(Item) Key) (firsts []Item, repeated map[Key]bool) {
	repeated = make(map[Key]bool, len(items))
	for _, item := range items {
		key := keyOf(item)
		_, seen := repeated[key]
		repeated[key] = seen
		if !seen {
			firsts = append(firsts, item)
		}
	}
	return firsts, repeated
}

func repeatedInRequest(what string) error {
	return meta.Refuse(kerr.InvalidRequest, "'%s' appears more than once in the request; name it once.", what)
}

// readForTopics reads one znode for each topic. A name that no topic could have is absent, and never becomes a path.
func (o Ops) readForTopics(ctx context.Context, names []string, pathOf func(topic string) string) (map[string]zkclient.Node, error) {
	var legal, paths []string
	for _, name := range names {
		if meta.CheckTopicName(name) == nil {
			legal, paths = append(legal, name), append(paths, pathOf(name))
		}
	}
	nodes, err := o.Session.GetMany(ctx, paths)
	if err != nil {
		return nil, err
	}
	byName := make(map[string]zkclient.Node, len(nodes))
	for i, node := range nodes {
		byName[legal[i]] = node
	}
	return byName, nil
}

func topicConfigPath(topic string) string { return zkstore.TopicEntity(topic).Path() }

const (
	batchWritesMax = 250
	batchBytesMax  = 256 << 10
)

// write is one topic's share of a request: operations that apply together or not at all.
type write struct {
	ops       []zkclient.Op
	sizeBytes int // of the data; the paths of a full batch fit in what batchBytesMax leaves free
	event     events.Event
	done      func(error)
}

// batch commits many writes in one Multi, because each Multi costs ZooKeeper a disk sync.
type batch struct {
	session   *zkstore.Session
	writes    []write
	sizeBytes int
}

func (b *batch) add(ctx context.Context, next write) {
	if len(b.writes) == batchWritesMax || b.sizeBytes+next.sizeBytes > batchBytesMax {
		b.flush(ctx)
	}
	b.writes = append(b.writes, next)
	b.sizeBytes += next.sizeBytes
}

func (b *batch) flush(ctx context.Context) {
	b.commit(ctx, b.writes)
	b.writes, b.sizeBytes = nil, 0
}

// commit halves a batch that lost a race until the writes at fault stand alone.
func (b *batch) commit(ctx context.Context, writes []write) {
	var ops []zkclient.Op
	for _, write := range writes {
		ops = append(ops, write.ops...)
	}
	ops = append(ops, b.session.Audit(ctx, meta.Map(writes, func(w write) events.Event { return w.event })...)...)
	err := b.session.Commit(ctx, ops...)
	if len(writes) > 1 && lostRace(err) {
		b.commit(ctx, writes[:len(writes)/2])
		b.commit(ctx, writes[len(writes)/2:])
		return
	}
	for _, write := range writes {
		write.done(err)
	}
}

// lostRace reports that nothing was written, because a znode was not as it had been read.
func lostRace(err error) bool {
	return errors.Is(err, zkclient.ErrExists) || errors.Is(err, zkclient.ErrBadVersion) || errors.Is(err, zkclient.ErrNoNode)
}
