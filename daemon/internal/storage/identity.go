package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"

	"klamm/daemon/internal/meta"
	"klamm/daemon/textfile"
)

const (
	identityName = "meta.properties"
	sessionName  = "klamm-session.properties"
)

// Identity says whose data a disk holds. Where that is unknown it has NoBroker and "".
type Identity struct {
	Broker  meta.BrokerID
	Cluster string
}

// readProperties returns no properties for a file that is absent.
func (d *logDir) readProperties(name string) (map[string]string, error) {
	data, err := d.root.read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return map[string]string{}, nil
	}
	if err != nil {
		return nil, err
	}
	return textfile.Properties(data)
}

func (d *logDir) readIdentity() (Identity, error) {
	identity, path := Identity{Broker: meta.NoBroker}, d.root.join(identityName)
	properties, err := d.readProperties(identityName)
	if err != nil {
		return identity, fmt.Errorf("read %s: %w", path, err)
	}
	if d.belongsToKRaft(properties) {
		return identity, fmt.Errorf("log directory %s belongs to a KRaft cluster, or one migrating to KRaft, and Klamm runs only on ZooKeeper; "+
			"point log.dirs at an empty directory or at one from Kafka in ZooKeeper mode", d.root.path)
	}
	if len(properties) == 0 {
		return identity, nil
	}
	broker, err := strconv.ParseInt(properties["broker.id"], 10, 32)
	if err != nil || properties["version"] != "0" {
		return identity, fmt.Errorf("%s is damaged: it needs the lines version=0 and broker.id=NUMBER; "+
			"restore it, or delete it if the directory is certain to be this broker's", path)
	}
	return Identity{Broker: meta.BrokerID(broker), Cluster: properties["cluster.id"]}, nil
}

// checkIdentity refuses an identity that contradicts the directory's. Unknown parts contradict nothing.
func (d *logDir) checkIdentity(claimed Identity) error {
	path, own := d.root.join(identityName), d.identity
	if own.Broker != meta.NoBroker && claimed.Broker != meta.NoBroker && own.Broker != claimed.Broker {
		return fmt.Errorf("%s has broker.id=%d, but this broker is %d. Either broker.id was changed or log.dirs names another broker's data; "+
			"correct the setting, or delete that file if it was written by a start under the wrong id", path, own.Broker, claimed.Broker)
	}
	if own.Cluster != "" && claimed.Cluster != "" && own.Cluster != claimed.Cluster {
		return fmt.Errorf("%s has cluster.id=%s, but this cluster is %s. Most likely zookeeper.connect names the wrong ensemble or chroot, "+
			"or ZooKeeper has lost its data; correct the setting or restore ZooKeeper", path, own.Cluster, claimed.Cluster)
	}
	return nil
}

// Identity is what the directories' meta.properties say.
func (s *Store) Identity() Identity {
	s.identityMutex.Lock()
	defer s.identityMutex.Unlock()
	identity := Identity{Broker: meta.NoBroker}
	for _, d := range s.dirs {
		identity = identity.completedBy(d.identity)
	}
	return identity
}

func (i Identity) completedBy(other Identity) Identity {
	if i.Broker == meta.NoBroker {
		i.Broker = other.Broker
	}
	if i.Cluster == "" {
		i.Cluster = other.Cluster
	}
	return i
}

// Claim writes the identity to every directory, unless one of them belongs to another broker or cluster.
func (s *Store) Claim(identity Identity) error {
	s.identityMutex.Lock()
	defer s.identityMutex.Unlock()
	for _, d := range s.dirs {
		if err := d.checkIdentity(identity); err != nil {
			return err
		}
	}
	return s.writeToEach(func(d *logDir) error { return d.writeIdentity(identity.completedBy(d.identity)) })
}

// writeIdentity keeps whatever else Kafka put in the file, such as directory.id.
func (d *logDir) writeIdentity(identity Identity) error {
	if identity == d.identity {
		return nil
	}
	properties, err := d.readProperties(identityName)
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
	if err := d.replaceOrPostpone(identityName, data); err != nil {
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
			"file", d.root.join(sessionName), "error", err)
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
