package storage

import (
	"testing"
	"time"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
)

var keepsForAnHour = settings{"klamm.deleted.topic.retention.ms": "3600000", "log.segment.delete.delay.ms": "0"}

func TestLogOfADeletedTopicReturnsAsItWasAcrossARestart(t *testing.T) {
	r := newRig(t, keepsForAnHour)
	r.fillWithHistory()
	before := offsetsOf(r.Log(orders))
	check(t, r.DeleteAndKeep(orders))
	r.deleteDue(t.Context())
	r.restart()
	r.deleteDue(t.Context())
	equal(t, "log", r.Log(orders), nil)
	mentions(t, r.Undelete(orders, meta.NewTopicID()), "kept no longer")
	check(t, r.Undelete(orders, ordersID))
	equal(t, "offsets", offsetsOf(r.Log(orders)), before)

	check(t, r.Delete(orders))
	r.restart()
	equal(t, "logs kept after an ordinary deletion", len(r.DeletedLogs()), 0)
}

func TestKeptLogThatHasLostItsEndDoesNotReturn(t *testing.T) {
	r := newRig(t, keepsForAnHour)
	r.fill(4)
	check(t, r.DeleteAndKeep(orders))
	segment := r.deleted.all()[0].Path + "/" + logformat.FileName(0, logformat.LogSuffix)
	data := r.read(segment)
	r.write(segment, data[:len(data)/2])
	mentions(t, r.Undelete(orders, ordersID), "should reach")
	equal(t, "log", r.Log(orders), nil)
}

func TestKeptLogGoesWhenItsTimeIsUpOrItIsPurgedOrItsDiskRunsShort(t *testing.T) {
	for name, end := range map[string]func(*rig){
		"time":  func(r *rig) { r.purgeDue(time.Now().Add(2 * time.Hour)) },
		"purge": func(r *rig) { r.Purge(ordersID) },
		"room":  func(r *rig) { r.dirs[0].full.Store(true) },
	} {
		r := newRig(t, keepsForAnHour)
		r.fill(4)
		check(t, r.DeleteAndKeep(orders))
		r.deleteDue(t.Context())
		kept := r.deleted.all()[0]
		equal(t, name+": gone before", kept.dir.lacks(kept.Path), false)
		end(r)
		r.deleteDue(t.Context())
		equal(t, name+": gone", kept.dir.lacks(kept.Path) && len(r.DeletedLogs()) == 0, true)
	}
}
