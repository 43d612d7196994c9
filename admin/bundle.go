package admin

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/client"
)

// Bundle is what WriteBundle put in an archive, and is itself there as bundle.json.
type Bundle struct {
	Time      time.Time `json:"time"`
	ClusterID string    `json:"cluster_id"`
	Files     []string  `json:"files"`
	// Incomplete says, by file, why one is missing or lacks something.
	Incomplete map[string]string `json:"incomplete"`
}

// WriteBundle writes a gzipped tar of JSON files for a post-mortem. They hold no secret and no record. What cannot be
// read is noted and left out, so it fails only if the cluster cannot say where its partitions are, or out fails.
func WriteBundle(ctx context.Context, cluster *client.Cluster, out io.Writer) (Bundle, error) {
	bundle := Bundle{Time: time.Now().UTC().Truncate(time.Second), Incomplete: map[string]string{}}
	files := map[string]any{}
	var adding sync.Mutex
	var reading sync.WaitGroup
	add := func(name string, read func() (any, error)) {
		reading.Go(func() {
			document, err := read()
			adding.Lock()
			defer adding.Unlock()
			if files[name] = document; err != nil {
				bundle.Incomplete[name] = firstLine(err)
			}
		})
	}
	add("assignments.json", func() (any, error) { return DescribeTopics(ctx, cluster, Selection{}, DescribeOptions{}) })
	add("events.json", func() (any, error) {
		list, err := ListEvents(ctx, cluster, client.EventFilter{})
		if errors.Is(err, kerr.UnsupportedVersion) {
			return client.EventList{Events: []client.Event{}, Warning: err.Error()}, nil
		}
		return list, err
	})
	add("balancer.json", func() (any, error) {
		balancer, err := cluster.Balancer(ctx)
		if errors.Is(err, client.ErrNotEnforced) {
			return struct{}{}, nil
		}
		return balancer, err
	})
	for name, selection := range map[string]ConfigSelection{
		"topics": {Type: client.Topics}, "brokers": {Type: client.Brokers, Inherited: true}, "broker-defaults": {Type: client.Brokers, Default: true},
		"users": {Type: client.Users}, "clients": {Type: client.Clients},
	} {
		add("settings/"+name+".json", func() (any, error) { return DescribeConfigs(ctx, cluster, selection) })
	}
	overview, err := Survey(ctx, cluster, HealthOptions{})
	if reading.Wait(); err != nil {
		return Bundle{}, err
	}

	bundle.ClusterID = overview.ClusterID
	files["health.json"], files["brokers.json"] = overview.Health, overview.BrokerList
	files["groups.json"], files["jobs.json"] = map[string]any{"groups": overview.Groups}, map[string]any{"jobs": overview.Jobs, "moves": overview.Moves}
	files["load.json"] = map[string]any{"topics": overview.Topics, "partitions": overview.Partitions, "clients": overview.Clients, "limits": overview.Limits}
	for part, stale := range overview.Stale {
		bundle.Incomplete[part+".json"] = stale.Cause
	}
	files["bundle.json"] = &bundle
	bundle.Files = slices.Sorted(maps.Keys(files))
	return bundle, writeArchive(out, bundle, files)
}

func writeArchive(out io.Writer, bundle Bundle, files map[string]any) error {
	compressed := gzip.NewWriter(out)
	archive := tar.NewWriter(compressed)
	for _, name := range bundle.Files {
		data, err := json.MarshalIndent(files[name], "", " ")
		if err == nil {
			err = archive.WriteHeader(&tar.Header{Name: "klamm-bundle/" + name, Mode: 0o600, Size: int64(len(data)), ModTime: bundle.Time})
		}
		if err == nil {
			_, err = archive.Write(data)
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}
