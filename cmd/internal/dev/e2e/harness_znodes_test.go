package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"klamm/cmd/internal/dev/testbed"
)

// znodes is a session that reads and writes a cluster's znodes, as other tools do.
type znodes struct {
	t       *testing.T
	brokers *testbed.Cluster
	session *zk.Conn
	chroot  string
}

func (c cluster) znodes() znodes {
	c.t.Helper()
	address, chroot, chrooted := strings.Cut(c.ZooKeeper, "/")
	if chrooted {
		chroot = "/" + chroot
	}
	session, _, err := zk.Connect([]string{address}, patience, zk.WithLogger(log.New(io.Discard, "", 0)))
	must(c.t, err)
	c.t.Cleanup(session.Close)
	return znodes{c.t, c.Cluster, session, chroot}
}

// text returns a znode's data, or "" if there is no such znode.
func (z znodes) text(path string) string {
	z.t.Helper()
	data, _, err := z.session.Get(z.chroot + path)
	if !errors.Is(err, zk.ErrNoNode) {
		must(z.t, err)
	}
	return string(data)
}

func (z znodes) exists(path string) bool {
	z.t.Helper()
	exists, _, err := z.session.Exists(z.chroot + path)
	must(z.t, err)
	return exists
}

func (z znodes) create(path, text string) {
	z.t.Helper()
	_, err := z.session.Create(z.chroot+path, []byte(text), 0, zk.WorldACL(zk.PermAll))
	must(z.t, err)
}

func (z znodes) set(path, text string) {
	z.t.Helper()
	_, err := z.session.Set(z.chroot+path, []byte(text), -1)
	must(z.t, err)
}

// notify tells the brokers that the settings of an entity, such as "brokers/0", have changed.
func (z znodes) notify(entity string) {
	z.t.Helper()
	notice := fmt.Appendf(nil, `{"version":2,"entity_path":%q}`, entity)
	_, err := z.session.Create(z.chroot+"/config/changes/config_change_", notice, zk.FlagSequence, zk.WorldACL(zk.PermAll))
	must(z.t, err)
}

func (z znodes) delete(path string) { //nolint:unparam // It mirrors create and set.
	z.t.Helper()
	must(z.t, z.session.Delete(z.chroot+path, -1))
}

func (z znodes) awaitGone(path string) {
	z.t.Helper()
	eventually(z.t, func() error { return differs(path+" exists", z.exists(path), false) })
}

type partitionState struct {
	Leader int32
	ISR    ids
}

// state returns what the controller has saved for partition 0.
func (z znodes) state(topic string) partitionState {
	z.t.Helper()
	return parse[partitionState](z.t, z.text("/brokers/topics/"+topic+"/partitions/0/state"))
}

func (z znodes) controllerEpoch() int {
	z.t.Helper()
	return parse[int](z.t, z.text("/controller_epoch"))
}

// controller waits until a responsive broker holds /controller and all the others name it.
func (z znodes) controller() int32 {
	z.t.Helper()
	var holder struct{ BrokerID int32 }
	ctx := patiently(z.t)
	eventually(z.t, func() error {
		if err := json.Unmarshal([]byte(z.text("/controller")), &holder); err != nil {
			return fmt.Errorf("/controller: %w", err)
		}
		responsive := false
		for _, broker := range z.brokers.Responsive() {
			responsive = responsive || broker.ID == holder.BrokerID
			metadata, err := broker.Metadata(ctx)
			if err != nil {
				return err
			}
			if metadata.ControllerID != holder.BrokerID {
				return fmt.Errorf("broker %d takes %d for the controller, not %d", broker.ID, metadata.ControllerID, holder.BrokerID)
			}
		}
		return differs("the controller is responsive", responsive, true)
	})
	return holder.BrokerID
}
