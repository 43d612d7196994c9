package storage

import (
	"errors"
	"io/fs"
	"math"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/vfs"
)

var neighbour = meta.PartitionID{Topic: "neighbour"}

// besideANeighbour has 20 committed batches in four segments of orders, all closed and durable, and a second log.
func besideANeighbour(t tester, overrides settings) *rig {
	r := newRig(t, with(smallSegments, overrides))
	r.fill(20).SetHighWatermark(20)
	_, err := r.Create(neighbour, meta.TopicID{})
	check(t, err)
	r.restart()
	r.Log(orders).AllowCleanup(true)
	return r
}

func (r *rig) onlyOrdersHasFailed() {
	r.t.Helper()
	check(r.t, r.dirs[0].err())
	refused(r.t, r.CheckOnline(orders, false), kerr.KafkaStorageError)
	_, err := r.Log(orders).AppendAsLeader(plain(r.t, 1), 0)
	refused(r.t, err, kerr.KafkaStorageError)
	_, err = r.Log(orders).Read(r.Log(orders).LogStartOffset(), math.MaxInt64, 100, true)
	refused(r.t, err, kerr.KafkaStorageError)
	equal(r.t, "signals", len(r.Failures()), 1)
	produce(r.t, r.Log(neighbour), plain(r.t, 1), 0)
	r.forgetCommitted()
}

func (r *rig) incarnationNow() string {
	r.t.Helper()
	name, err := r.Incarnation()
	check(r.t, err)
	return name
}

func (r *rig) removeFiles(pattern string) {
	r.t.Helper()
	for _, path := range r.find(pattern) {
		check(r.t, r.disk.Remove(path))
	}
}

func (r *rig) panicOn(name, suffix string) {
	r.disk.SetFault(func(operation vfs.Operation) error {
		if operation.Name == name && strings.HasPrefix(operation.Path, ordersFolder) && strings.HasSuffix(operation.Path, suffix) {
			panic("a bug")
		}
		return nil
	})
}

// troubles are the ways for orders to fail.
var troubles = map[string]func(r *rig, l *Log) error{
	"a damaged batch met while truncating": func(r *rig, l *Log) error {
		data := r.read(firstLog)
		data[magicAt] = 9
		r.write(firstLog, data)
		return l.TruncateTo(1)
	},
	"a read of a segment that is gone": func(r *rig, l *Log) error {
		check(r.t, r.disk.Remove(firstLog))
		_, err := l.Read(0, 20, 100, true)
		return err
	},
	"a search in a segment that was cut short": func(r *rig, l *Log) error {
		r.write(firstLog, r.read(firstLog)[:70])
		_, _, err := l.OffsetForTime(0)
		return err
	},
	"an append to a folder that is gone": func(r *rig, l *Log) error {
		check(r.t, r.disk.RemoveAll(ordersFolder))
		_, err := l.AppendAsLeader(plain(r.t, 1), 0)
		return err
	},
	"appends to an open segment that is gone": func(r *rig, l *Log) error {
		produce(r.t, l, plain(r.t, 1), 0)
		check(r.t, r.disk.Remove(l.active().data.Path()))
		return l.releaseIdle()
	},
	"a sync that finds no room": func(r *rig, l *Log) error {
		produce(r.t, l, plain(r.t, 1), 0)
		r.disk.SetFault(func(operation vfs.Operation) error {
			if operation.Name == "sync" {
				return syscall.ENOSPC
			}
			return nil
		})
		err := l.flush(everything)
		r.disk.SetFault(nil)
		check(r.t, r.dirs[0].reviewSpace())
		return err
	},
	"a panic in an append": func(r *rig, l *Log) error {
		r.panicOn("write", logformat.LogSuffix)
		return l.AppendAsFollower(replicated(r.t, 20, 0, 1), 0)
	},
	"a panic in a truncation": func(r *rig, l *Log) error {
		r.panicOn("truncate", logformat.LogSuffix)
		return l.TruncateTo(3)
	},
	"a panic in a flush": func(r *rig, l *Log) error {
		produce(r.t, l, plain(r.t, 1), 1)
		r.panicOn("rename", ".tmp")
		r.forgetCommitted()
		return l.Failure()
	},
	"a panic in retention": func(r *rig, l *Log) error {
		check(r.t, l.AdvanceStartOffset(13))
		r.panicOn("rename", logformat.FileName(6, logformat.LogSuffix))
		r.enforceRetention(r.t.(*testing.T).Context(), time.Now())
		return l.Failure()
	},
}

func TestOneLogsTroubleCostsOnlyThatLog(t *testing.T) {
	ends := map[string]func(r *rig){
		"a restart recovers it": func(r *rig) {
			before := r.incarnationNow()
			r.restart()
			equal(r.t, "whether the incarnation goes on", r.incarnationNow() == before, false)
		},
		"it is deleted":   func(r *rig) { check(r.t, r.Delete(orders)) },
		"it is set aside": func(r *rig) { check(r.t, r.SetAside(orders, logformat.AsideDamaged, "it has failed")) },
	}
	for name, trouble := range troubles {
		for ending, end := range ends {
			t.Run(name+", and "+ending, func(t *testing.T) {
				r := besideANeighbour(t, nil)
				refused(t, trouble(r, r.Log(orders)), kerr.KafkaStorageError)
				r.disk.SetFault(nil)
				r.onlyOrdersHasFailed()
				end(r)
				check(t, r.CheckOnline(orders, false))
				r.fill(1)
				r.restart()
				equal(t, "whether the stop was clean", r.dirs[0].cleanStop, true)
				equal(t, "the neighbour's end", r.Log(neighbour).LogEndOffset(), 1)
				check(t, r.Close())
				equal(t, "open files", r.disk.OpenFiles(), 0)
			})
		}
	}
}

func TestRetentionPutsUpWithSegmentsThatAreGone(t *testing.T) {
	r := besideANeighbour(t, settings{"log.retention.bytes": "700"})
	r.removeFiles(ordersFolder + logformat.FileName(0, ".*"))
	r.enforceRetention(t.Context(), time.Now())
	check(t, r.CheckOnline(orders, false))
	equal(t, "batches", len(fetchAll(t, r.Log(orders))), 8)
	equal(t, "segments", len(r.find(ordersFolder+"*.log")), 2)
}

func TestARestartDoesNotHideAHole(t *testing.T) {
	middle := ordersFolder + logformat.FileName(6, logformat.LogSuffix)
	for remedy, batches := range map[string]int{"put it back": 20, "delete": 14} {
		r := besideANeighbour(t, nil)
		data := r.read(middle)
		check(t, r.disk.Remove(middle))
		_, err := r.Log(orders).Read(6, 20, 100, true)
		refused(t, err, fs.ErrNotExist)
		r.restart()
		r.onlyOrdersHasFailed()
		mentions(t, r.Log(orders).Failure(), middle, remedy, ordersFolder+missingName)
		if remedy == "delete" {
			check(t, r.disk.Remove(ordersFolder+missingName))
		} else {
			r.write(middle, data)
		}
		check(t, r.Close())
		r.start(r.disk)
		equal(t, "batches", len(fetchAll(t, r.Log(orders))), batches)
		equal(t, "lists of missing segments", len(r.find(ordersFolder+missingName)), 0)
	}
}

func TestALogThatCannotBeLoadedKeepsItsCheckpoints(t *testing.T) {
	for name, spoil := range map[string]func(*rig){
		"an unreadable folder":  func(r *rig) { r.disk.SetFault(failUnder(ordersFolder[:len(ordersFolder)-1], syscall.EACCES)) },
		"an unreadable segment": func(r *rig) { r.disk.SetFault(failUnder(firstLog, syscall.EACCES)) },
		"a panic":               func(r *rig) { r.panicOn("read", logformat.EpochsName) },
	} {
		t.Run(name, func(t *testing.T) {
			r := besideANeighbour(t, nil)
			check(t, r.Log(orders).AdvanceStartOffset(3))
			before := r.incarnationNow()
			check(t, r.Close())
			spoil(r)
			r.start(r.disk)
			r.onlyOrdersHasFailed()
			equal(t, "whether the incarnation goes on", r.incarnationNow() == before, false)
			r.restart()
			l := r.Log(orders)
			equal(t, "offsets", [3]meta.Offset{l.LogStartOffset(), l.HighWatermark(), l.LogEndOffset()}, [3]meta.Offset{3, 20, 20})
			equal(t, "batches", len(fetchAll(t, l)), 17)
		})
	}
}

func TestTheDirectorysOwnTroubleFailsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for cause, fault := range map[error]func() error{
			syscall.EACCES:      func() error { return syscall.EACCES },
			routine.ErrInternal: func() error { panic("a bug") },
		} {
			r := newRig(t, nil)
			r.fill(3).SetHighWatermark(3)
			r.disk.SetFault(func(operation vfs.Operation) error {
				if strings.Contains(operation.Path, "offset-checkpoint") {
					return fault()
				}
				return nil
			})
			refused(t, r.Run(t.Context()), cause)
			r.disk.SetFault(nil)
			refused(t, r.Close(), cause)
			equal(t, "clean-stop markers", len(r.find("/data/"+logformat.CleanStopName)), 0)
		}
	})
}

func needsDescriptor(operation vfs.Operation) bool {
	return operation.Name == "open" || operation.Name == "create" || operation.Name == "syncdir" || operation.Name == "readdir"
}

func needsRoom(operation vfs.Operation) bool {
	return operation.Name == "write" || operation.Name == "mkdir" || operation.Name == "rename"
}

func TestNoShortageFailsADirectory(t *testing.T) {
	works := map[string]struct {
		run     func(r *rig, l *Log) error
		mayFail bool // it cannot be undone halfway, so it may cost the log
	}{
		"appends": {run: func(r *rig, l *Log) error {
			for range 8 {
				if _, err := l.AppendAsLeader(plain(r.t, 1), 1); err != nil {
					return err
				}
			}
			return errors.Join(l.flush(everything), l.dir.writeNow(l.dir.checkpointAll))
		}},
		"retention": {run: func(r *rig, l *Log) error {
			check(r.t, l.AdvanceStartOffset(13))
			r.enforceRetention(t.Context(), time.Now())
			return nil
		}},
		"creation and deletion": {run: func(r *rig, _ *Log) error {
			err := r.Delete(neighbour)
			_, createErr := r.Create(neighbour, meta.TopicID{7})
			return errors.Join(err, createErr)
		}},
		"setting aside": {run: func(r *rig, _ *Log) error { return r.SetAside(neighbour, logformat.AsideDamaged, "a test") }},
		"truncation":    {mayFail: true, run: func(_ *rig, l *Log) error { return l.TruncateTo(15) }},
		"a move": {mayFail: true, run: func(r *rig, l *Log) error {
			err := r.Move(orders, "/more")
			for steady := true; steady && l.future.Load() != nil && l.Failure() == nil; {
				_, steady = l.advanceMove(1000)
			}
			return err
		}},
	}
	for cause, affects := range map[syscall.Errno]func(vfs.Operation) bool{syscall.EMFILE: needsDescriptor, syscall.ENOSPC: needsRoom} {
		for name, work := range works {
			t.Run(name+": "+cause.Error(), func(t *testing.T) {
				for n, met := 1, true; met; n++ {
					r, seen := besideANeighbour(t, twoDisks), 0
					r.disk.SetFault(func(operation vfs.Operation) error {
						if affects(operation) {
							if seen++; seen >= n {
								return cause
							}
						}
						return nil
					})
					if err := work.run(r, r.Log(orders)); err != nil {
						refused(t, err, cause)
					}
					met = seen >= n
					r.disk.SetFault(nil)
					for _, d := range r.dirs {
						check(t, errors.Join(d.err(), d.reviewSpace()))
					}
					if !work.mayFail || r.Log(orders).Failure() == nil {
						r.enforceRetention(t.Context(), time.Now())
						r.fill(1)
					}
					r.restart()
					l := r.Log(orders)
					equal(t, "whether what had to stay is there", l.LogStartOffset() <= 13 && l.LogEndOffset() >= 15, true)
					equal(t, "batches", meta.Offset(len(fetchAll(t, l))), l.LogEndOffset()-l.LogStartOffset())
				}
			})
		}
	}
}

func TestIdleFilesGiveWayWhenDescriptorsRunOut(t *testing.T) {
	r := besideANeighbour(t, nil)
	fetchAll(t, r.Log(orders))
	limit := r.disk.OpenFiles()
	r.disk.SetFault(func(operation vfs.Operation) error {
		if needsDescriptor(operation) && r.disk.OpenFiles() >= limit {
			return syscall.EMFILE
		}
		return nil
	})
	check(t, r.Log(orders).TruncateTo(8))
	equal(t, "batches", len(fetchAll(t, r.fill(10))), 18)
}

func TestARestartDoesNotHideALostIndexOfAborts(t *testing.T) {
	w := busy(t)
	w.restartCleanly()
	path := w.find(ordersFolder + "*" + logformat.AbortedIndexSuffix)[0]
	data := w.read(path)
	check(t, w.disk.Remove(path))
	_, _, err := w.log().ReadCommitted(0, w.log().LogEndOffset(), 1000, true)
	refused(t, err, fs.ErrNotExist)
	w.restart()
	mentions(t, w.CheckOnline(orders, false), path, "put it back")
	w.write(path, data)
	w.restart()
	w.verify()
}

func TestACreationThatLackedDescriptorsIsAskedForAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, nil)
		r.disk.SetFault(failUnder(firstLog, syscall.EMFILE))
		_, err := r.Create(orders, ordersID)
		refused(t, err, syscall.EMFILE)
		r.disk.SetFault(nil)
		stop := r.run()
		<-r.Failures()
		r.fill(1)
		check(t, stop())
	})
}
