package storage

import (
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

func TestIdentityIsClaimedOnce(t *testing.T) {
	r := newRig(t, settings{"log.dirs": "/data,/more"})
	equal(t, "identity", r.Identity(), logformat.Identity{Broker: meta.NoBroker})
	check(t, r.Claim(logformat.Identity{Broker: 3, Cluster: "east"}))
	check(t, r.RememberSession(-42))
	r.start(r.disk.Crash())
	equal(t, "session", r.LastSession(), -42)
	equal(t, "file", string(r.read("/more/meta.properties")), "broker.id=3\ncluster.id=east\nversion=0\n")
	mentions(t, r.Claim(logformat.Identity{Broker: 4, Cluster: "east"}), "/data/meta.properties", "broker.id=3", "4")
	mentions(t, r.Claim(logformat.Identity{Broker: 3, Cluster: "west"}), "/data/meta.properties", "east", "west", "zookeeper.connect")
	equal(t, "identity", r.Identity(), logformat.Identity{Broker: 3, Cluster: "east"})
}

func TestUnfitDirectoriesAreRefused(t *testing.T) {
	for complaint, files := range map[string]settings{
		"KRaft cluster":          {"/more/meta.properties": "version=1\nnode.id=1\ncluster.id=a"},
		"migrating to KRaft":     {"/more/__cluster_metadata-0/quorum-state": ""},
		"is damaged":             {"/more/meta.properties": "garbage"},
		"do not belong together": {"/data/meta.properties": "version=0\nbroker.id=1", "/more/meta.properties": "version=0\nbroker.id=2"},
		"cannot be used":         {"/data": "a file", "/more": "a file"},
	} {
		r := &rig{t: t, disk: vfs.NewMemory(), settings: settings{"log.dirs": "/data,/more"}}
		for path, text := range files {
			r.write(path, []byte(text))
		}
		mentions(t, r.open(r.disk), complaint, "/more")
		equal(t, "open files", r.disk.OpenFiles(), 0)
	}
	r := newRig(t, nil)
	mentions(t, r.open(r.disk), "/data is in use")
}

func TestPartitionInTwoDirectoriesIsRefused(t *testing.T) {
	r := newRig(t, settings{"log.dirs": "/data,/more"})
	r.fill(1)
	r.write("/more/orders-0/"+logformat.FileName(0, logformat.LogSuffix), nil)
	check(t, r.open(r.disk.Kill()))
	mentions(t, r.Load(t.Context()), "orders-0", "/data", "/more")
}

func (r *rig) createMany(count int) {
	var group sync.WaitGroup
	errs := make([]error, count)
	for i := range count {
		group.Go(func() { _, errs[i] = r.Create(meta.PartitionID{Topic: "many", Index: int32(i)}, ordersID) })
	}
	group.Wait()
	for _, err := range errs {
		check(r.t, err)
	}
}

func TestNewLogsSpreadEvenlyWithoutSyncs(t *testing.T) {
	r := newRig(t, settings{"log.dirs": "/data,/more,/most"})
	stop := r.watch()
	r.createMany(90)
	for _, l := range r.Logs() {
		_, err := l.BeginEpoch(1)
		check(t, err)
		check(t, l.TruncateTo(0))
		produce(t, l, plain(t, 1), 2)
	}
	equal(t, "whether anything was synced", slices.ContainsFunc(stop(), isSync), false)
	r.forgetCommitted()
	r.start(r.disk.Crash())
	for _, dir := range r.Dirs() {
		equal(t, "logs in "+dir.Path, len(dir.Logs), 30)
		equal(t, "topic id", dir.Logs[0].TopicID(), ordersID)
	}
}

func TestNewLogsAreSyncedWithinAMinuteHoweverManyFollow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, nil)
		stop, stopWatching := r.run(), r.watch()
		for index := range int32(125) {
			l, err := r.Create(meta.PartitionID{Topic: "orders", Index: index}, ordersID)
			check(t, err)
			produce(t, l, plain(t, 1), 0)
			time.Sleep(periodicInterval / 2)
		}
		synced := func(folder string) func(vfs.Operation) bool {
			return func(o vfs.Operation) bool {
				return isSync(o) && strings.Contains(o.Path, folder+"/"+logformat.EpochsName)
			}
		}
		operations := stopWatching()
		equal(t, "whether the first was synced", slices.ContainsFunc(operations, synced("orders-0")), true)
		equal(t, "whether a late one was synced", slices.ContainsFunc(operations, synced("orders-122")), false)
		check(t, stop())
	})
}

func isSync(operation vfs.Operation) bool { return strings.HasPrefix(operation.Name, "sync") }

func TestOpenFilesAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, nil)
		r.files.Capacity = 8
		r.createMany(50)
		for _, l := range slices.Concat(r.Logs(), r.Logs()) {
			produce(t, l, plain(t, 1), 0)
			equal(t, "batches", meta.Offset(len(fetchAll(t, l))), l.LogEndOffset())
		}
		equal(t, "open files, with the lock", r.disk.OpenFiles(), 9)
		stop := r.run()
		time.Sleep(2*idleCheckInterval + time.Second)
		check(t, stop())
		equal(t, "open files when idle", r.disk.OpenFiles(), 1)
		equal(t, "buffer when idle", r.Logs()[0].tail, nil)
	})
}

func TestCleanRestartLeavesLogsAlone(t *testing.T) {
	r := newRig(t, nil)
	r.fill(2000)
	check(t, r.Close())
	stop := r.watch()
	r.start(r.disk)
	_, err := r.Log(orders).BeginEpoch(1)
	check(t, err)
	check(t, r.Close())
	reads := 0
	for _, operation := range stop() {
		if strings.HasPrefix(operation.Path, ordersFolder) && operation.Name == "read" {
			reads++
		}
		changes := operation.Writes && operation.Name != "create" // Opening a file for writing counts as create.
		if changes && (strings.HasPrefix(operation.Path, ordersFolder) || strings.Contains(operation.Path, "checkpoint")) {
			t.Errorf("needless write: %v", operation)
		}
	}
	equal(t, "reads", reads, 6) // Both ends of the log, the end of each index, the topic id and the epochs.
}

func TestFlushSettings(t *testing.T) {
	survivors := func(r *rig) meta.Offset { return startRig(t, r.disk.Crash(), nil).fill(0).LogEndOffset() }
	r := newRig(t, settings{"log.flush.interval.messages": "3"})
	r.fill(7)
	equal(t, "records that flush.messages saved", survivors(r), 6)

	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, settings{"log.flush.interval.ms": "700"})
		stop := r.run()
		for _, saved := range []meta.Offset{0, 2} {
			r.fill(2)
			time.Sleep(699 * time.Millisecond)
			equal(t, "records saved early", survivors(r), saved)
			time.Sleep(2 * time.Millisecond)
			equal(t, "records that flush.ms saved", survivors(r), saved+2)
		}
		check(t, stop())
	})
}

func TestCheckpointsAreWrittenWhenTheyChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, smallSegments)
		stop, l := r.run(), r.fill(8)
		l.SetHighWatermark(7)
		check(t, l.AdvanceStartOffset(2))
		time.Sleep(61 * time.Second)
		equal(t, "high watermarks", string(r.read("/data/replication-offset-checkpoint")), "0\n1\norders 0 7\n")
		equal(t, "recovery points", string(r.read("/data/recovery-point-offset-checkpoint")), "0\n1\norders 0 6\n")
		equal(t, "start offsets", string(r.read("/data/log-start-offset-checkpoint")), "0\n1\norders 0 2\n")
		writes := r.disk.Writes()
		time.Sleep(10 * time.Minute)
		equal(t, "writes while idle", r.disk.Writes(), writes)
		check(t, stop())
	})
}

func TestOnlyDeletedFoldersAreRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, nil)
		check(t, r.Close())
		foreign := []string{"/data/backup", "/data/lost+found", "/data/t-1.ab-stray", "/data/to-delete"}
		for _, folder := range append(foreign, "/data/t-2.ab-delete") {
			r.write(folder+"/"+logformat.FileName(0, logformat.LogSuffix), plain(t, 1))
		}
		r.start(r.disk)
		stop, long := r.run(), meta.PartitionID{Topic: strings.Repeat("t", 249)}
		_, err := r.Create(long, ordersID)
		check(t, err)
		check(t, r.Delete(long))
		equal(t, "logs", len(r.Logs()), 0)
		time.Sleep(59 * time.Second)
		equal(t, "length of the name", len(r.find("/data/t*.*-delete")[0]), len("/data/")+fileNameBytesMax)
		time.Sleep(2 * time.Second)
		equal(t, "deleted folders", len(r.find("/data/t*.*-delete")), 0)
		for _, folder := range foreign {
			equal(t, "files in "+folder, len(r.find(folder+"/*")), 1)
		}
		check(t, stop())
	})
}

func TestRunningOutOfDescriptorsPasses(t *testing.T) {
	r := newRig(t, smallSegments)
	l := r.fill(6)
	r.disk.SetFault(func(operation vfs.Operation) error {
		if operation.Name == "create" {
			return syscall.EMFILE
		}
		return nil
	})
	_, err := l.AppendAsLeader(plain(t, 1), 0)
	refused(t, err, kerr.KafkaStorageError)
	_, err = r.Create(meta.PartitionID{Topic: "more"}, ordersID)
	mentions(t, err, "limit on open files")
	equal(t, "success of the flushes", r.flushQueued(t.Context()), false)
	r.disk.SetFault(nil)
	r.fill(1)
	r.createMany(1)
	r.restart()
	equal(t, "batches", len(fetchAll(t, r.Log(orders))), 7)
	equal(t, "logs", len(r.Logs()), 2)
}
