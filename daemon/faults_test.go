package daemon

import (
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/replica"
	"klamm/daemon/internal/vfs"
	"klamm/daemon/internal/zkstore"
)

// relay forwards a port to another until its context ends, and then refuses connections.
func relay(ctx context.Context, running *sync.WaitGroup, listener net.Listener, target string, connections *atomic.Int32) {
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	running.Go(func() {
		for caller, err := listener.Accept(); err == nil; caller, err = listener.Accept() {
			context.AfterFunc(ctx, func() { _ = caller.Close() })
			callee := must(net.Dial("tcp", target))
			context.AfterFunc(ctx, func() { _ = callee.Close() })
			running.Go(func() { _, _ = io.Copy(callee, caller) })
			running.Go(func() {
				_, _ = io.CopyN(caller, callee, 1)
				connections.Add(1)
				_, _ = io.Copy(caller, callee)
			})
		}
	})
}

func (b *testBroker) presence() zkstore.Presence {
	session, path := b.membership.session.Load(), zkstore.BrokerPath(b.replicas.Self)
	return must(session.PresenceOf(b.t.Context(), path, must(session.Get(b.t.Context(), path))))
}

func TestABrokerWronglyTakenForDeadReturnsAndIsSpared(t *testing.T) {
	c := startCluster(t, 1, nil)
	front, back := must(net.Listen("tcp", "127.0.0.1:0")), must(net.Listen("tcp", "127.0.0.1:0"))
	c.settings = map[string]string{"listeners": "PLAINTEXT://" + back.Addr().String(), "advertised.listeners": "PLAINTEXT://" + front.Addr().String()}
	c.brokers = append(c.brokers, nil)
	reachable, firewall := context.WithCancel(t.Context())
	var relaying sync.WaitGroup
	var answered atomic.Int32
	defer relaying.Wait()
	defer firewall()
	relay(reachable, &relaying, front, back.Addr().String(), &answered)
	if err := back.Close(); err != nil {
		t.Fatal(err)
	}
	c.start(1, t.TempDir())
	suspect, first := c.brokers[1], c.brokers[1].replicas.BrokerEpoch()
	before := suspect.presence()
	c.create(orders.Topic, nil, []int32{0, 1})
	until(t, "the controller has its sender's connection and its vigil's", func() bool { return answered.Load() >= 2 })

	firewall()
	until(t, "it has registered again", func() bool { return suspect.replicas.BrokerEpoch() > first })
	if after := suspect.presence(); before.SparedUntil != 0 || after.SparedUntil == 0 || after.Incarnation != before.Incarnation {
		t.Errorf("its presence went from %+v to %+v", before, after)
	}
}

func TestOnlyACleanStopKeepsABrokersIncarnation(t *testing.T) {
	c := startCluster(t, 1, map[string]string{"klamm.fast.failover.enable": "false"})
	dir, first := c.brokers[0].dir, c.brokers[0].presence()
	c.brokers[0].stop()
	c.start(0, dir)
	if second := c.brokers[0].presence(); second != first || second.SparedUntil == 0 {
		t.Errorf("a clean stop changed %+v to %+v", first, second)
	}
	c.brokers[0].stop()
	if err := vfs.OS.Remove(dir + "/.kafka_cleanshutdown"); err != nil {
		t.Fatal(err)
	}
	c.start(0, dir)
	if third := c.brokers[0].presence(); third.Incarnation == first.Incarnation {
		t.Error("a crash went unnoticed")
	}
}

// hangingDisks holds writes to segments for as long as gate is locked.
type hangingDisks struct {
	vfs.FS
	gate *sync.RWMutex
}

type hangingFile struct {
	vfs.File
	gate *sync.RWMutex
}

func (d hangingDisks) OpenWritable(path string) (vfs.File, error) {
	file, err := d.FS.OpenWritable(path)
	if err != nil || !strings.HasSuffix(path, ".log") {
		return file, err
	}
	return hangingFile{file, d.gate}, nil
}

func (f hangingFile) WriteAt(data []byte, position int64) (int, error) {
	f.gate.RLock()
	defer f.gate.RUnlock()
	return f.File.WriteAt(data, position)
}

func TestALeaderWhoseDiskHangsGivesWayAndLaterReturns(t *testing.T) {
	c := startCluster(t, 1, nil)
	var gate sync.RWMutex
	c.settings, c.disks, c.brokers = map[string]string{"klamm.disk.stall.timeout.ms": "300"}, hangingDisks{vfs.OS, &gate}, append(c.brokers, nil)
	c.start(1, t.TempDir())
	c.create(orders.Topic, nil, []int32{1, 0})
	c.brokers[1].write(orders, "before")

	gate.Lock()
	release := sync.OnceFunc(gate.Unlock)
	defer release()
	hung := make(chan error, 1)
	go func() {
		_, err := must(c.brokers[1].replicas.Partition(orders)).Append(batchOf(record.Builder{}, meta.NoTimestamp, "hung"), replica.AcksLeader)
		hung <- err
	}()
	c.awaitISR(orders, 0, 1)
	c.brokers[0].write(orders, "during")
	release()
	must(0, <-hung)
	c.awaitISR(orders, 0, 2)
	if epoch := c.brokers[1].store.Log(orders).EpochAt(1); epoch == 0 {
		t.Error("the write that hung outlived its leader")
	}
}

func TestALeaderThatMayHaveBeenReplacedReportsNoGapInASequence(t *testing.T) {
	c := startCluster(t, 1, nil)
	c.create(orders.Topic, nil, []int32{0})
	b := c.brokers[0]
	send := func(sequence int32) int16 {
		return b.produce(orders, 11, batchOf(record.Builder{Producer: &record.Producer{ID: 1, BaseSequence: sequence}}, 1, "a")).ErrorCode
	}
	wantCode(t, send(0), nil)
	wantCode(t, send(5), kerr.OutOfOrderSequenceNumber)
	must(0, c.zooKeeper.Close())
	until(t, "it misses ZooKeeper", func() bool { return b.membership.session.Load().Outage() != nil })
	wantCode(t, send(5), kerr.NotLeaderForPartition)
	wantCode(t, send(1), nil)
}
