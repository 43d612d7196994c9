package storage

import (
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/vfs"
)

const (
	smallDiskBytes = 100_000 // with a reserve of 5,000
	filler         = "/data/someone-elses"
)

func onDisks(t tester, capacities map[string]int64, overrides settings) *rig {
	disk := vfs.NewMemory()
	for dir, capacityBytes := range capacities {
		disk.SetCapacity(dir, capacityBytes)
	}
	return startRig(t, disk, overrides)
}

func onSmallDisk(t tester, overrides settings) *rig {
	return onDisks(t, map[string]int64{"/data": smallDiskBytes}, overrides)
}

func (r *rig) freeBytes() int64 {
	_, usableBytes, err := r.disk.Space("/data")
	check(r.t, err)
	return usableBytes
}

// leaveFree has someone else fill the volume.
func (r *rig) leaveFree(freeBytes int64) {
	check(r.t, r.disk.RemoveAll(filler))
	r.write(filler, make([]byte, r.freeBytes()-freeBytes))
}

// appendUntilRefused commits all that it appends.
func appendUntilRefused(t tester, l *Log) {
	for {
		if _, err := l.AppendAsLeader(plain(t, 10), 0); err != nil {
			refused(t, err, ErrDiskFull)
			refused(t, err, kerr.KafkaStorageError)
			return
		}
		l.SetHighWatermark(l.LogEndOffset())
	}
}

func (r *rig) signalled() bool {
	select {
	case <-r.Failures():
		return true
	default:
		return false
	}
}

func TestAppendsStopAtTheReserveWithoutAskingTheDisk(t *testing.T) {
	r := onSmallDisk(t, nil)
	l, stop := r.fill(0), r.watch()
	appendUntilRefused(t, l)
	equal(t, "whether the volume was measured", slices.ContainsFunc(stop(), func(o vfs.Operation) bool { return o.Name == "statfs" }), false)
	equal(t, "whether about the reserve is free", r.freeBytes() > 4500 && r.freeBytes() < 5500, true)
	equal(t, "fullness, as reported and signalled", [3]bool{l.DiskFull(), r.Dirs()[0].Full, r.signalled()}, [3]bool{true, true, true})
	check(t, r.CheckOnline(orders, false))
	refused(t, l.AppendAsFollower(replicated(t, l.LogEndOffset(), 0, 1), 0), ErrDiskFull)
	equal(t, "records read", meta.Offset(10*len(fetchAll(t, l))), l.LogEndOffset())

	// Readers need groups, and transactions that end. Those get half of the reserve.
	produce(t, l, markerBatch(t, record.Producer{ID: 7}, record.Marker{}), 0)
	offsets, err := r.Create(meta.PartitionID{Topic: meta.OffsetsTopic}, meta.TopicID{})
	check(t, err)
	appendUntilRefused(t, offsets)
	equal(t, "whether half of it is left", r.freeBytes() > 2000 && r.freeBytes() < 3000, true)
}

func TestAFullDirectoryResumesOnlyWellAboveTheReserve(t *testing.T) {
	r := onSmallDisk(t, nil)
	l := r.fill(1)
	for _, step := range []struct {
		freeBytes     int64
		full, changed bool
	}{{5100, false, false}, {4900, true, true}, {9900, true, false}, {10100, false, true}, {5100, false, false}} {
		r.leaveFree(step.freeBytes)
		check(t, r.dirs[0].reviewSpace())
		equal(t, "fullness and signal", [2]bool{l.DiskFull(), r.signalled()}, [2]bool{step.full, step.changed})
	}
}

func TestAQuotaKeepsADirectoryFullThoughItsVolumeHasRoom(t *testing.T) {
	r := newRig(t, nil)
	l := r.fill(1)
	r.disk.SetFault(func(operation vfs.Operation) error {
		if operation.Name == "write" {
			return syscall.EDQUOT
		}
		return nil
	})
	appendUntilRefused(t, l)
	refused(t, r.dirs[0].reviewSpace(), syscall.EDQUOT)
	equal(t, "fullness", l.DiskFull(), true)
	r.disk.SetFault(nil)
	check(t, r.dirs[0].reviewSpace())
	produce(t, l, plain(t, 1), 0)
	equal(t, "trial files", len(r.find("/data/"+trialName)), 0)
}

func TestEveryRemedyEndsTheIncidentUnaided(t *testing.T) {
	remedies := map[string]func(r *rig, l *Log){
		"retention": func(r *rig, _ *Log) {
			check(r.t, r.Store.settings.SetTopic(orders.Topic, settings{"retention.ms": "0"}))
			time.Sleep(time.Until(time.UnixMilli(int64(recently))))
		},
		"deleting records": func(r *rig, l *Log) { check(r.t, l.AdvanceStartOffset(l.LogEndOffset())) },
		"deleting the log": func(r *rig, _ *Log) { check(r.t, r.Delete(orders)) },
	}
	for name, remedy := range remedies {
		for _, lastByte := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					r := onSmallDisk(t, nil) // Everything is in the active segment.
					defer func() { check(t, r.Store.settings.SetTopic(orders.Topic, nil)) }()
					l := r.fill(0)
					l.AllowCleanup(true)
					if appendUntilRefused(t, l); lastByte {
						r.leaveFree(0)
					}
					end := l.LogEndOffset()
					remedy(r, l)
					stop := r.run()
					time.Sleep(5 * time.Second) // far less than file.delete.delay.ms or the interval of retention
					check(t, stop())
					equal(t, "fullness", r.Dirs()[0].Full, false)
					equal(t, "whether the room is back", r.freeBytes() > smallDiskBytes*8/10, true)
					if r.Log(orders) == nil {
						end = 0
					}
					r.fill(1)
					r.start(r.disk.Kill())
					equal(t, "offsets", [2]meta.Offset{r.Log(orders).LogStartOffset(), r.Log(orders).LogEndOffset()}, [2]meta.Offset{end, end + 1})
				})
			})
		}
	}
}

// Someone else takes all but a few bytes, which the store learns only from a write that is cut short.
func TestAWriteThatIsCutShortLeavesNothingBehind(t *testing.T) {
	for freeBytes := int64(0); freeBytes < 1500; freeBytes += 37 {
		r := onSmallDisk(t, smallSegments)
		l := r.fill(3)
		r.leaveFree(freeBytes)
		for !l.DiskFull() {
			end := l.LogEndOffset()
			err := l.AppendAsFollower(slices.Concat(replicated(t, end, 1, 1), replicated(t, end+1, 1, 1), replicated(t, end+2, 1, 1)), 1)
			if err = errors.Join(err, l.flush(everything), l.dir.writeNow(l.dir.checkpointAll)); err != nil {
				refused(t, err, ErrDiskFull)
			}
		}
		check(t, r.CheckOnline(orders, false))
		end := l.LogEndOffset()
		equal(t, "end after a kill", startRig(t, r.disk.Kill(), smallSegments).Log(orders).LogEndOffset(), end)

		check(t, errors.Join(r.disk.Remove(filler), r.dirs[0].reviewSpace()))
		produce(t, l, plain(t, 1), 1)
		r.restart()
		equal(t, "batches", meta.Offset(len(fetchAll(t, r.Log(orders)))), end+1)
	}
}

func TestAStoreStartsAndStopsWithNoByteFree(t *testing.T) {
	for name, stop := range map[string]func(r *rig) *vfs.Memory{
		"after a clean stop": func(r *rig) *vfs.Memory { check(r.t, r.Close()); return r.disk },
		"after a kill":       func(r *rig) *vfs.Memory { return r.disk.Kill() },
		"after a stop with no byte free": func(r *rig) *vfs.Memory {
			r.leaveFree(0)
			check(r.t, r.Close())
			return r.disk.Crash()
		},
		"without indexes and epochs": func(r *rig) *vfs.Memory {
			check(r.t, r.Close())
			r.removeFiles(ordersFolder + "*index")
			r.removeFiles(ordersFolder + logformat.EpochsName)
			return r.disk
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := onSmallDisk(t, smallSegments)
			r.fill(8)
			r.forgetCommitted()
			r.fill(12)
			r.disk = stop(r)
			r.leaveFree(0)
			r.disk.SetCapacity("/data", 1) // Nor does it get back what it deletes.
			for range 2 {
				r.start(r.disk)
				r.incarnationNow()
				check(t, errors.Join(r.Claim(logformat.Identity{Broker: 3, Cluster: "east"}), r.RememberSession(7), r.CheckOnline(orders, false)))
				equal(t, "batches", len(fetchAll(t, r.Log(orders))), 20)
				appendUntilRefused(t, r.Log(orders))
				check(t, r.Close())
			}

			r.start(r.disk)
			check(t, errors.Join(r.Claim(logformat.Identity{Broker: 3, Cluster: "east"}), r.RememberSession(8)))
			incarnation := r.incarnationNow()
			r.disk.SetCapacity("/data", 2*smallDiskBytes)
			check(t, r.dirs[0].reviewSpace())
			r.fill(1)
			r.restart()
			equal(t, "identity", r.Identity(), logformat.Identity{Broker: 3, Cluster: "east"})
			equal(t, "session", r.LastSession(), 8)
			equal(t, "incarnation", r.incarnationNow(), incarnation)
			equal(t, "batches", len(fetchAll(t, r.Log(orders))), 21)
		})
	}
}

func TestAMoveStaysOutOfTheReserve(t *testing.T) {
	r := onDisks(t, map[string]int64{"/data": 10 * smallDiskBytes, "/more": smallDiskBytes}, twoDisks)
	r.fill(550)
	second, err := r.Create(neighbour, meta.TopicID{})
	check(t, err)
	for second.SizeBytes()+r.Log(orders).SizeBytes() < smallDiskBytes-4000 {
		produce(t, second, plain(t, 10), 0)
	}
	check(t, r.Move(orders, "/more"))
	mentions(t, r.Move(neighbour, "/more"), "/more", "5000 in reserve")
	check(t, r.Move(orders, "/data"))
	check(t, r.Move(neighbour, "/more"))
}

func TestNewLogsGoByRoom(t *testing.T) {
	r := onDisks(t, map[string]int64{"/data": smallDiskBytes, "/more": 4 * smallDiskBytes}, twoDisks)
	for i := range int32(50) { // However many logs it has, the next replica may be a large one.
		r.dirs[1].reviewNewLogs(time.Now().Add(2 * newLogSpell))
		l, err := r.Create(meta.PartitionID{Topic: "single", Index: i}, meta.TopicID{})
		check(t, err)
		equal(t, "directory", l.dir.root.Path(), "/more")
	}

	r = onDisks(t, map[string]int64{"/data": smallDiskBytes, "/more": 4 * smallDiskBytes}, twoDisks)
	r.createMany(50)
	onSmall := len(r.Dirs()[0].Logs)
	equal(t, "whether a topic is spread about one to four", onSmall >= 9 && onSmall <= 11, true)
}

// copyUpTo has the log take batches from a leader whose high watermark is further on.
func copyUpTo(t tester, l *Log, end, leaderHighWatermark meta.Offset) {
	for l.LogEndOffset() < end {
		check(t, l.AppendAsFollower(replicated(t, l.LogEndOffset(), 0, 1), 0))
		l.SetHighWatermark(leaderHighWatermark)
	}
}

func TestAReplicaThatIsBeingCopiedCountsInFull(t *testing.T) {
	r := onDisks(t, map[string]int64{"/data": smallDiskBytes, "/more": 4 * smallDiskBytes}, twoDisks)
	copyUpTo(t, r.fill(0), 10, 3500)
	r.dirs[1].reviewNewLogs(time.Now())
	l, err := r.Create(neighbour, meta.TopicID{})
	check(t, err)
	equal(t, "directories", [2]string{r.Log(orders).dir.root.Path(), l.dir.root.Path()}, [2]string{"/more", "/data"})
}

func TestACopyWhoseLeaderHasLessClaimsNoRoom(t *testing.T) {
	l := newRig(t, nil).fill(0)
	copyUpTo(t, l, 10, 3500)
	l.SetHighWatermark(10) // after an unclean election
	equal(t, "bytes awaited", l.awaitedBytes(), 0)
}

func TestANewReplicaLeavesADiskThatItWouldFill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := onDisks(t, map[string]int64{"/data": smallDiskBytes, "/more": 4 * smallDiskBytes}, settings{"log.dirs": "/data,/more"})
		r.createMany(10)
		l, stop := r.Dirs()[0].Logs[0], r.run()
		for end := meta.Offset(200); end <= 2000; end += 200 {
			copyUpTo(t, l, end, 2000)
			time.Sleep(time.Second)
		}
		check(t, stop())
		equal(t, "directory", l.home().root.Path(), "/more")
		equal(t, "batches", len(fetchAll(t, l)), 2000)
		equal(t, "whether a directory was ever full", strings.Contains(r.logged.String(), "is full"), false)
	})
}
