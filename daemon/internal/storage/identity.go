package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
)

const sessionName = "klamm-session.properties"

func (d *logDir) readProperties(name string) (map[string]string, error) {
	return logformat.ReadProperties(d.root.FS, d.root.Join(name))
}

// Identity is what the directories' meta.properties say.
func (s *Store) Identity() logformat.Identity {
	s.identityMutex.Lock()
	defer s.identityMutex.Unlock()
	identity := logformat.Identity{Broker: meta.NoBroker}
	for _, d := range s.dirs {
		identity = identity.Completed(d.identity)
	}
	return identity
}

// Claim writes the identity to every directory, unless one of them belongs to another broker or cluster.
func (s *Store) Claim(identity logformat.Identity) error {
	s.identityMutex.Lock()
	defer s.identityMutex.Unlock()
	for _, d := range s.dirs {
		if err := d.identity.Check(d.root.Path(), identity); err != nil {
			return err
		}
	}
	return s.writeToEach(func(d *logDir) error { return d.writeIdentity(identity.Completed(d.identity)) })
}

// writeIdentity keeps whatever else Kafka put in the file, such as directory.id.
func (d *logDir) writeIdentity(identity logformat.Identity) error {
	if identity == d.identity {
		return nil
	}
	properties, err := d.readProperties(logformat.IdentityName)
	if err != nil {
		return err
	}
	properties["version"], properties["broker.id"] = "0", strconv.Itoa(int(identity.Broker))
	if identity.Cluster != "" {
		properties["cluster.id"] = identity.Cluster
	}
	var data []byte
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		data = fmt.Appendf(data, "%s=%s\n", key, properties[key])
	}
	if err := d.replaceOrPostpone(logformat.IdentityName, data); err != nil {
		return err
	}
	d.identity = identity
	return nil
}

// readSession finds the session in the first directory that has one.
func (s *Store) readSession() int64 {
	for _, d := range s.onlineDirs() {
		properties, err := d.readProperties(sessionName)
		if err == nil && len(properties) == 0 {
			continue
		}
		session, parseErr := strconv.ParseInt(properties["session"], 10, 64)
		if err = errors.Join(err, parseErr); err == nil && properties["version"] == "1" {
			return session
		}
		s.logger.Warn("ignoring an unreadable file; registering may have to wait for the last ZooKeeper session to expire",
			"file", d.root.Join(sessionName), "error", err)
	}
	return 0
}

// LastSession is the ZooKeeper session that these disks last registered under, or 0.
func (s *Store) LastSession() int64 {
	s.identityMutex.Lock()
	defer s.identityMutex.Unlock()
	return s.session
}

// RememberSession durably records what LastSession returns, in a file that Kafka ignores.
func (s *Store) RememberSession(id int64) error {
	s.identityMutex.Lock()
	defer s.identityMutex.Unlock()
	err := s.writeToEach(func(d *logDir) error {
		return d.replaceOrPostpone(sessionName, fmt.Appendf(nil, "version=1\nsession=%d\n", id))
	})
	if err == nil {
		s.session = id
	}
	return err
}

// Contents is what can be told of the log directories before they are loaded.
type Contents struct {
	// Partitions is those that have a folder, in order.
	Partitions []meta.PartitionID
	// WithLogs is the directories that hold a log, even if only one that was set aside.
	WithLogs []string
	// Unreadable is the directories that may hold anything.
	Unreadable []string
}

// Contents lists the directories, and changes nothing in them.
func (s *Store) Contents() (Contents, error) {
	var contents Contents
	for _, d := range s.dirs {
		if d.err() != nil {
			contents.Unreadable = append(contents.Unreadable, d.root.Path())
			continue
		}
		entries, err := d.root.FS.ReadDir(d.root.Path())
		if err != nil {
			return Contents{}, fmt.Errorf("list log directory %s: %w", d.root.Path(), err)
		}
		holdsLogs := false
		for _, entry := range slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return entry.Type().IsRegular() }) {
			id, named := meta.ParsePartitionID(entry.Name()) // as the folder of set-aside logs is too
			if named && meta.CheckTopicName(id.Topic) == nil {
				contents.Partitions = append(contents.Partitions, id)
			}
			holdsLogs = holdsLogs || named || logformat.IsMarked(entry.Name(), logformat.FutureSuffix) || logformat.IsMarked(entry.Name(), logformat.StraySuffix)
		}
		if holdsLogs {
			contents.WithLogs = append(contents.WithLogs, d.root.Path())
		}
	}
	slices.SortFunc(contents.Partitions, meta.PartitionID.Compare)
	contents.Partitions = slices.Compact(contents.Partitions)
	return contents, nil
}
