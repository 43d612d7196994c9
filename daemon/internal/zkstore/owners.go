package zkstore

import (
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/intent"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
)

const (
	// The owners of objects are spread over ownerBuckets znodes: one would be too small, and one each too slow to read.
	ownersPath   = klammPath + "/owners"
	ownerBuckets = 32
	ownersFormat = 1
)

type ownersJSON struct {
	versionJSON
	Owners map[string]string `json:"owners"`
}

func ownerBucket(object string) string {
	return fmt.Sprint(ownersPath, "/", crc32.ChecksumIEEE([]byte(object))%ownerBuckets)
}

func decodeOwners(path string, node zkclient.Node) (map[string]string, error) {
	document := ownersJSON{Owners: map[string]string{}}
	if !node.Exists {
		return document.Owners, nil
	}
	err := decodeVersioned("list of owners", node.Data, ownersFormat, &document)
	if document.Owners == nil {
		document.Owners = map[string]string{}
	}
	return document.Owners, heldAt(path, err)
}

// Owners reads who owns each object that has an owner.
func (s *Session) Owners(ctx context.Context) (map[string]string, error) {
	names, nodes, err := s.ReadFolder(ctx, ownersPath)
	all := map[string]string{}
	for i, node := range nodes {
		owners, err := decodeOwners(ownersPath+"/"+names[i], node)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, owners)
	}
	return all, err
}

// ChangeOwners refuses a change whose object has neither the owner that it expects nor the one that it gives.
func (s *Session) ChangeOwners(ctx context.Context, changes []intent.OwnerChange) error {
	if err := s.Ensure(ctx, klammPath, ownersPath); err != nil {
		return err
	}
	for _, changes := range meta.GroupBy(slices.Clone(changes), func(c intent.OwnerChange) string { return ownerBucket(c.Object) }) {
		err := s.updateOwners(ctx, ownerBucket(changes[0].Object), func(owners map[string]string) error {
			for _, change := range changes {
				if now := owners[change.Object]; now != change.From && now != change.To {
					return meta.Refuse(kerr.InvalidUpdateVersion, "the owner of %s has just changed to %q", change.Object, now)
				}
				owners[change.Object] = change.To
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// ForgetOwner follows a topic's final end.
func (s *Session) ForgetOwner(ctx context.Context, topicID string) error {
	object := intent.TopicObject(topicID)
	return s.updateOwners(ctx, ownerBucket(object), func(owners map[string]string) error {
		delete(owners, object)
		return nil
	})
}

func (s *Session) updateOwners(ctx context.Context, path string, change func(map[string]string) error) error {
	return s.Update(ctx, path, func(node zkclient.Node) ([]zkclient.Op, error) {
		before, err := decodeOwners(path, node)
		if err != nil {
			return nil, err
		}
		after := maps.Clone(before)
		err = change(after)
		if maps.DeleteFunc(after, func(_, owner string) bool { return owner == "" }); err != nil || maps.Equal(before, after) {
			return nil, err
		}
		return []zkclient.Op{zkclient.Replace(path, node, encode(ownersJSON{versionJSON{ownersFormat}, after}))}, nil
	})
}
