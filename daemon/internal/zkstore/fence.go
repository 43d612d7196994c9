package zkstore

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"klamm/daemon/internal/meta"
)

// A bulk write is split into Multis of this size, so that none holds up other requests for long.
const (
	batchOpsMax   = 500
	batchBytesMax = 512 << 10
)

// Fence is the right to write as controller. It lasts until /controller_epoch next changes.
type Fence struct {
	Epoch   meta.ControllerEpoch
	version int32 // of /controller_epoch
}

// ClaimController stands for election: it creates /controller and raises
// /controller_epoch in one step. It returns ErrExists if /controller is taken,
// even by this session, since a new term needs a new epoch.
func (s *Session) ClaimController(ctx context.Context, self meta.BrokerID) (Fence, error) {
	for {
		node, err := s.lookUp(ctx, ControllerEpochPath)
		if err != nil {
			return Fence{}, err
		}
		if !node.Exists {
			if err := s.Commit(ctx, Create(ControllerEpochPath, []byte("0"))); ignore(err, ErrExists, ErrOutcomeUnknown) != nil {
				return Fence{}, err
			}
			continue
		}
		last, err := decodeControllerEpoch(node.Data)
		if err != nil {
			return Fence{}, heldAt(ControllerEpochPath, err)
		}
		fence := Fence{Epoch: last + 1, version: node.Version + 1}
		err = s.Commit(ctx,
			createEphemeral(ControllerPath, encodeController(self)),
			Set(ControllerEpochPath, []byte(strconv.Itoa(int(fence.Epoch))), node.Version))
		if err == nil {
			return fence, nil
		}
		if !isAny(err, ErrBadVersion, ErrOutcomeUnknown) {
			return Fence{}, err
		}
	}
}

// ReleaseController deletes /controller, so that an election follows, unless there has been one already.
func (s *Session) ReleaseController(ctx context.Context, fence Fence) error {
	return ignore(s.CommitFenced(ctx, fence, []Op{Delete(ControllerPath, AnyVersion)}), ErrFenced, ErrNoNode)
}

// Controller reads who holds /controller: meta.NoBroker if no one does.
func (s *Session) Controller(ctx context.Context) (meta.BrokerID, error) {
	node, err := s.lookUp(ctx, ControllerPath)
	if err != nil || !node.Exists {
		return meta.NoBroker, err
	}
	return DecodeController(node.Data)
}

// CommitFenced applies the groups in order, each one whole or not at all, and
// only while the fence holds. After an error, some of the first groups may be applied.
func (s *Session) CommitFenced(ctx context.Context, fence Fence, groups ...[]Op) error {
	batches := s.batch(Check(ControllerEpochPath, fence.version), groups)
	for _, batch := range batches {
		if err := s.checkSize(batch); err != nil {
			return err
		}
	}
	for _, batch := range batches {
		err := s.Commit(ctx, batch...)
		if failed, ok := errors.AsType[*PathError](err); ok && failed.Path == ControllerEpochPath && isAny(err, ErrBadVersion, ErrNoNode) {
			return fmt.Errorf("controller epoch %d is over: %w", fence.Epoch, ErrFenced)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// batch packs groups into commits that each begin with guard. A group too big to share a commit gets its own.
func (s *Session) batch(guard Op, groups [][]Op) [][]Op {
	var batches [][]Op
	sizeBytes := 0
	for _, group := range groups {
		if len(group) == 0 {
			continue
		}
		groupBytes := s.SizeBytes(group)
		if len(batches) == 0 || len(batches[len(batches)-1])+len(group) > batchOpsMax || sizeBytes+groupBytes > batchBytesMax {
			batches = append(batches, []Op{guard})
			sizeBytes = s.SizeBytes([]Op{guard})
		}
		batches[len(batches)-1] = append(batches[len(batches)-1], group...)
		sizeBytes += groupBytes
	}
	return batches
}

// DeleteTree removes a znode and all below it, deepest first. It is no error if there is none.
// The root goes last, in one step with the operations in finally.
func (s *Session) DeleteTree(ctx context.Context, fence Fence, root string, finally ...Op) error {
	for {
		paths, err := s.listTree(ctx, root)
		if err != nil {
			return err
		}
		groups := make([][]Op, 0, len(paths)+1)
		for _, path := range slices.Backward(paths) {
			groups = append(groups, []Op{Delete(path, AnyVersion)})
		}
		if len(groups) == 0 {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], finally...)

		err = s.CommitFenced(ctx, fence, groups...)
		failed, ok := errors.AsType[*PathError](err)
		if treeChanged := ok && isAny(err, ErrNoNode, ErrNotEmpty) && slices.Contains(paths, failed.Path); !treeChanged {
			return err
		}
	}
}

// listTree lists root and all below it, parents before their children.
func (s *Session) listTree(ctx context.Context, root string) ([]string, error) {
	if node, err := s.lookUp(ctx, root); err != nil || !node.Exists {
		return nil, err
	}
	paths := []string{root}
	for listed := 0; listed < len(paths); {
		level := paths[listed:]
		listed = len(paths)
		children, err := readMany(ctx, level, s.Children)
		if err != nil {
			return nil, err
		}
		for i, names := range children {
			for _, name := range names {
				paths = append(paths, level[i]+"/"+name)
			}
		}
	}
	return paths, nil
}

// EnsureFeatures creates /feature, as a new Kafka cluster's first controller does, unless it exists.
func (s *Session) EnsureFeatures(ctx context.Context, fence Fence) error {
	return ignore(s.CommitFenced(ctx, fence, []Op{Create(featuresPath, []byte(noFeatures))}), ErrExists, ErrOutcomeUnknown)
}

// ProducerIDBlockSize is how many producer ids a broker is given at a time.
const ProducerIDBlockSize = 1000

// AllocateProducerIDs reserves ProducerIDBlockSize ids for a broker and returns the first.
func (s *Session) AllocateProducerIDs(ctx context.Context, fence Fence, broker meta.BrokerID) (meta.ProducerID, error) {
	return s.reserveProducerIDs(ctx, broker, func(op Op) error { return s.CommitFenced(ctx, fence, []Op{op}) })
}

// TakeProducerIDs is AllocateProducerIDs by a broker for itself, as in a cluster of Kafka 2.8.
func (s *Session) TakeProducerIDs(ctx context.Context, broker meta.BrokerID) (meta.ProducerID, error) {
	return s.reserveProducerIDs(ctx, broker, func(op Op) error { return s.Commit(ctx, op) })
}

func (s *Session) reserveProducerIDs(ctx context.Context, broker meta.BrokerID, commit func(Op) error) (meta.ProducerID, error) {
	for {
		node, err := s.lookUp(ctx, producerIDBlockPath)
		if err != nil {
			return meta.NoProducer, err
		}
		last := meta.NoProducer
		if len(node.Data) > 0 {
			if last, err = decodeProducerIDBlockEnd(node.Data); err != nil {
				return meta.NoProducer, err
			}
		}
		if last > math.MaxInt64-ProducerIDBlockSize {
			return meta.NoProducer, fmt.Errorf("%s says that every producer id is used up", producerIDBlockPath)
		}
		block := encodeProducerIDBlock(broker, last+1, last+ProducerIDBlockSize)
		err = commit(Replace(producerIDBlockPath, node, block))
		if err == nil {
			return last + 1, nil
		}
		// Kafka 2.8's brokers take their blocks themselves, so there can be a race.
		if !lostRace(err) {
			return meta.NoProducer, err
		}
	}
}

// lostRace reports whether a Replace should be tried again on a fresh read.
func lostRace(err error) bool { return isAny(err, ErrBadVersion, ErrExists, ErrOutcomeUnknown) }
