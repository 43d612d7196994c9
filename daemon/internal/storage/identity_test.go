package storage

import (
	"fmt"
	"testing"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/vfs"
)

func TestKRaftIsKnownByItsFilesAndNotByAFoldersName(t *testing.T) {
	for name, text := range map[string]string{
		"quorum-state": "{}",
		"00000000000000000000-0000000000.checkpoint": "",
		logformat.TopicIDName:                        "version: 0\ntopic_id: AAAAAAAAAAAAAAAAAAAAAQ",
	} {
		r := &rig{t: t, disk: vfs.NewMemory()}
		r.write("/data/__cluster_metadata-0/"+name, []byte(text))
		mentions(t, r.open(r.disk), "KRaft")
		_, err := logformat.ReadIdentity(r.disk, "/data")
		refused(t, err, logformat.ErrKRaft)
	}

	r, id := newRig(t, nil), meta.PartitionID{Topic: meta.KRaftMetadataTopic}
	l, err := r.Create(id, meta.NewTopicID())
	check(t, err)
	produce(t, l, plain(t, 3), 0)
	r.restart()
	equal(t, "batches", len(fetchAll(t, r.Log(id))), 1)
}

func TestContentsCountEveryFolderThatMayHoldRecords(t *testing.T) {
	for path, want := range map[string]string{
		"lost+found/x":                          "{[] [] []}",
		"a-file-0":                              "{[] [] []}",
		"orders-0.5e1f-delete/x":                "{[] [] []}",
		"orders-0/x":                            "{[orders-0] [/data] []}",
		"orders-0.5e1f-future/x":                "{[] [/data] []}",
		"orders-0.5e1f-stray/x":                 "{[] [/data] []}",
		logformat.AsideFolderName + "/orders/x": "{[] [/data] []}",
	} {
		r := &rig{t: t, disk: vfs.NewMemory()}
		r.write("/data/"+path, nil)
		check(t, r.open(r.disk))
		contents, err := r.Contents()
		check(t, err)
		equal(t, path, fmt.Sprint(contents), want)
	}
}
