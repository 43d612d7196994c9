package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"path"
	"time"

	"github.com/go-zookeeper/zk"

	"klamm/cmd/internal/dev/testbed"
)

// connectToEnsemble opens a session that passes no proxy.
func (w *world) connectToEnsemble() (err error) {
	var servers []string
	for _, server := range w.ensemble {
		servers = append(servers, server.clientAddress)
	}
	w.znodes, _, err = zk.Connect(servers, sessionTimeout, zk.WithLogger(log.New(io.Discard, "", 0)))
	return err
}

// watcher returns a worker that passes on each version of a znode that it sees.
func (w *world) watcher(path string, changed func([]byte, *zk.Stat) error) func(context.Context) error {
	return func(ctx context.Context) error {
		for last := int64(0); ctx.Err() == nil; {
			data, stat, events, err := w.znodes.GetW(path)
			if err != nil { // the znode is away, or the ensemble is
				rest(ctx, 20*time.Millisecond)
				continue
			}
			if stat.Mzxid > last {
				if last, err = stat.Mzxid, changed(data, stat); err != nil {
					return err
				}
			}
			select {
			case <-events:
			case <-ctx.Done():
			}
		}
		return nil
	}
}

// dropTopicID rewrites a topic's znode as tools from before Kafka 2.8 do. It ends the controller's term in the same
// step, since only a controller that has never seen the id has to find it.
func (e *strike) dropTopicID() (func() error, error) {
	topic := topicNames[e.random.IntN(len(topicNames))]
	log.Printf("  of topic %s", topic)
	return func() error { return nil }, testbed.Until(e.ctx, func() error {
		znode := "/brokers/topics/" + topic
		data, stat, err := e.znodes.Get(znode)
		var fields map[string]json.RawMessage
		if err == nil {
			err = json.Unmarshal(data, &fields)
		}
		if err != nil {
			return err
		}
		delete(fields, "topic_id")
		fields["version"] = json.RawMessage("2")
		if data, err = json.Marshal(fields); err != nil {
			return err
		}
		steps := []any{&zk.SetDataRequest{Path: znode, Data: data, Version: stat.Version}}
		if elected, _, err := e.znodes.Exists("/controller"); err != nil {
			return err
		} else if elected {
			steps = append(steps, &zk.DeleteRequest{Path: "/controller", Version: -1})
		}
		_, err = e.znodes.Multi(steps...)
		return err
	})
}

func (w *world) dumpZnodes(to io.Writer, root string) error {
	data, _, err := w.znodes.Get(root)
	var children []string
	if err == nil {
		fmt.Fprintf(to, "%s %s\n", root, data)
		children, _, err = w.znodes.Children(root)
	}
	for _, child := range children {
		if err == nil {
			err = w.dumpZnodes(to, path.Join(root, child))
		}
	}
	if errors.Is(err, zk.ErrNoNode) {
		return nil
	}
	return err
}
