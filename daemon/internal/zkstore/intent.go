package zkstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"klamm/daemon/internal/events"
	"klamm/daemon/internal/intent"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
)

// Where the operators' intent is kept. Each znode is missing until it is first needed.
const (
	BrokerStatesPath = klammPath + "/broker_states"
	balancerPath     = klammPath + "/balancer"
	rollPath         = klammPath + "/roll"
	// BalancerMemoryPath is what one controller's balancer hands on to the next.
	BalancerMemoryPath = klammPath + "/balancer_memory"

	intentFormat = 1
)

type (
	brokerStatesJSON struct {
		versionJSON
		Brokers intent.Brokers `json:"brokers"`
	}
	balancerJSON struct {
		versionJSON
		intent.Balancer
	}
	rollJSON struct {
		versionJSON
		intent.Roll
	}
	memoryJSON[T any] struct {
		versionJSON
		Memory T `json:"memory"`
	}
)

// decodeIntent leaves the document alone if there is no such znode.
func decodeIntent(path string, node zkclient.Node, document any) error {
	if !node.Exists {
		return nil
	}
	return heldAt(path, decodeVersioned("document", node.Data, intentFormat, document))
}

// EncodeBrokerStates writes the data of BrokerStatesPath.
func EncodeBrokerStates(brokers intent.Brokers) []byte {
	return encode(brokerStatesJSON{versionJSON{intentFormat}, brokers})
}

// DecodeBrokerStates reads BrokerStatesPath.
func DecodeBrokerStates(node zkclient.Node) (intent.Brokers, error) {
	var document brokerStatesJSON
	if err := decodeIntent(BrokerStatesPath, node, &document); err != nil {
		return nil, err
	}
	return document.Brokers, nil
}

// BrokerStates reads which brokers are not active.
func (s *Session) BrokerStates(ctx context.Context) (meta.BrokerStates, error) {
	node, err := s.LookUp(ctx, BrokerStatesPath)
	if err != nil {
		return nil, err
	}
	brokers, err := DecodeBrokerStates(node)
	return brokers.States(), err
}

// EncodeBalancerMemory writes the data of BalancerMemoryPath.
func EncodeBalancerMemory[T any](memory T) []byte {
	return encode(memoryJSON[T]{versionJSON{intentFormat}, memory})
}

// DecodeBalancerMemory reads BalancerMemoryPath.
func DecodeBalancerMemory[T any](node zkclient.Node) (T, error) {
	var document memoryJSON[T]
	err := decodeIntent(BalancerMemoryPath, node, &document)
	return document.Memory, err
}

// Intent reads all that operators want, and what is known of the brokers.
func (s *Session) Intent(ctx context.Context) (listing intent.Listing, err error) {
	nodes, err := s.GetMany(ctx, []string{BrokerStatesPath, balancerPath, rollPath})
	if err != nil {
		return listing, err
	}
	wanted, roll := balancerJSON{Balancer: intent.Balancer{Mode: intent.Advise}}, rollJSON{}
	listing.Brokers, err = DecodeBrokerStates(nodes[0])
	if err := errors.Join(err, decodeIntent(balancerPath, nodes[1], &wanted), decodeIntent(rollPath, nodes[2], &roll)); err != nil {
		return listing, fmt.Errorf("%w; correct or delete it", err)
	}
	if listing.Balancer = wanted.Balancer; nodes[2].Exists {
		listing.Roll = &roll.Roll
	}
	listing.Known, err = s.knownBrokers(ctx)
	return listing, err
}

func (s *Session) knownBrokers(ctx context.Context) (map[meta.BrokerID]intent.Known, error) {
	names, published, err := s.readReleases(ctx)
	if err != nil {
		return nil, err
	}
	known := map[meta.BrokerID]intent.Known{}
	for i, name := range names {
		if id, err := strconv.ParseUint(name, 10, 31); err == nil {
			known[meta.BrokerID(id)] = published[i].Known
		}
	}
	live, err := s.Brokers(ctx)
	for _, broker := range live {
		known[broker.ID] = intent.Known{Epoch: broker.Epoch, Address: broker.Endpoints[0].Address(), Rack: broker.Rack, Version: known[broker.ID].Version}
	}
	return known, err
}

// changeIntent replaces a znode with what change makes of it, or removes it if that is nil. If another writer comes
// between, change is called again.
func (s *Session) changeIntent(ctx context.Context, path string, change func(zkclient.Node) ([]byte, []events.Event, error)) error {
	for {
		node, err := s.LookUp(ctx, path)
		if err != nil {
			return err
		}
		data, changes, err := change(node)
		if err != nil || slices.Equal(data, node.Data) {
			return err
		}
		write := zkclient.Replace(path, node, data)
		if data == nil {
			write = zkclient.Delete(path, node.Version)
		}
		if err := s.Ensure(ctx, klammPath); err != nil {
			return err
		}
		if err := s.Commit(ctx, append(s.Audit(ctx, changes...), write)...); !zkclient.LostRace(err) {
			return err
		}
	}
}

// SetBalancer stores the balancer's mode, in place of whatever the znode holds.
func (s *Session) SetBalancer(ctx context.Context, wanted intent.Balancer) error {
	return s.changeIntent(ctx, balancerPath, func(node zkclient.Node) ([]byte, []events.Event, error) {
		before := balancerJSON{Balancer: intent.Balancer{Mode: intent.Advise}}
		if decodeIntent(balancerPath, node, &before) != nil {
			before.Mode = "unreadable"
		}
		e := events.Event{
			Kind: events.Balancer, Summary: "set the balancer's mode to " + string(wanted.Mode),
			Before: map[string]string{"mode": string(before.Mode)}, After: map[string]string{"mode": string(wanted.Mode)},
		}
		if wanted.Reason != "" {
			e.After["reason"] = wanted.Reason
		}
		return encode(balancerJSON{versionJSON{intentFormat}, wanted}), []events.Event{e}, nil
	})
}

// ErrRollChanged means that a rolling restart is not at the revision that a change to it was made from.
var ErrRollChanged = errors.New("another command has changed the rolling restart")

// SaveRoll stores the next revision of a rolling restart, or with end removes it.
func (s *Session) SaveRoll(ctx context.Context, next intent.Roll, end bool) error {
	return s.changeIntent(ctx, rollPath, func(node zkclient.Node) ([]byte, []events.Event, error) {
		var stored rollJSON
		switch err := decodeIntent(rollPath, node, &stored); {
		case err != nil:
			return nil, nil, err
		case end && !node.Exists, !end && stored.Revision == next.Revision && stored.Writer == next.Writer: // it has arrived twice
			return node.Data, nil, nil
		case stored.Revision != next.Revision-1:
			return nil, nil, ErrRollChanged
		case end:
			return nil, next.EventsSince(stored.Roll, end), nil
		}
		if next.Stamp = stored.Stamp; !node.Exists {
			next.Stamp = intent.Stamp{Actor: events.ActorIn(ctx), Since: time.Now().UTC().Truncate(time.Second)}
		}
		return encode(rollJSON{versionJSON{intentFormat}, next}), next.EventsSince(stored.Roll, end), nil
	})
}

// ActivateBrokers is for when no Klamm controller is there to do it. One that has just been elected reads the change.
func (s *Session) ActivateBrokers(ctx context.Context, ids []meta.BrokerID) error {
	return s.changeIntent(ctx, BrokerStatesPath, func(node zkclient.Node) ([]byte, []events.Event, error) {
		before, err := DecodeBrokerStates(node)
		if err != nil || !node.Exists {
			return nil, nil, err
		}
		after := before
		for _, id := range ids {
			after = after.With(id, intent.Broker{})
		}
		return EncodeBrokerStates(after), intent.Events(before, after), nil
	})
}
