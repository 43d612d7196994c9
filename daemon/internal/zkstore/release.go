package zkstore

import (
	"context"
	"fmt"
	"slices"

	"klamm/daemon/internal/intent"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
)

const (
	releasesPath  = klammPath + "/releases"
	releaseFormat = 1
)

type releaseJSON struct {
	versionJSON
	Release string `json:"inter_broker_protocol_version"`
	intent.Known
}

// PublishRelease stores a broker's inter.broker.protocol.version, for the commands that store settings without asking a broker.
// With it goes what must still be known when the broker is down.
func (s *Session) PublishRelease(ctx context.Context, id meta.BrokerID, release string, known intent.Known) error {
	path, data := fmt.Sprint(releasesPath, "/", id), encode(releaseJSON{versionJSON{releaseFormat}, release, known})
	for {
		node, err := s.LookUp(ctx, path)
		if err != nil || slices.Equal(node.Data, data) {
			return err
		}
		if err := s.Ensure(ctx, klammPath, releasesPath); err != nil {
			return err
		}
		if err := s.Commit(ctx, zkclient.Replace(path, node, data)); !zkclient.LostRace(err) {
			return err
		}
	}
}

// Releases reads what the live brokers have published, or if none of them has, what any broker ever did.
// A broker that has left for good thus does not hold a running cluster to its release.
func (s *Session) Releases(ctx context.Context) ([]string, error) {
	names, published, err := s.readReleases(ctx)
	if err != nil || len(names) == 0 {
		return nil, err
	}
	liveNames, err := s.Children(ctx, BrokersPath)
	if zkclient.Ignore(err, zkclient.ErrNoNode) != nil {
		return nil, err
	}
	var live, all []string
	for i, document := range published {
		if all = append(all, document.Release); slices.Contains(liveNames, names[i]) {
			live = append(live, document.Release)
		}
	}
	if len(live) > 0 {
		return live, nil
	}
	return all, nil
}

// readReleases leaves out those that are unreadable.
func (s *Session) readReleases(ctx context.Context) (names []string, published []releaseJSON, err error) {
	listed, nodes, err := s.ReadFolder(ctx, releasesPath)
	for i, node := range nodes {
		var document releaseJSON
		if err := decodeVersioned("broker's release", node.Data, releaseFormat, &document); err != nil {
			s.Log().Warn("ignoring a broker's release", "znode", releasesPath+"/"+listed[i], "error", err)
		} else {
			names, published = append(names, listed[i]), append(published, document)
		}
	}
	return names, published, err
}
