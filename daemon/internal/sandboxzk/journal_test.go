package sandboxzk

import (
	"bytes"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"klamm/daemon/internal/vfs"
)

const storePath = testDir + "/" + storeFileName

// describe lists all that is durable about a tree, except its zxid.
func describe(t *tree) string {
	var text strings.Builder
	for _, id := range slices.Sorted(maps.Keys(t.sessions)) {
		s := t.sessions[id]
		fmt.Fprintf(&text, "session %x password=%x timeout=%v owns=%q\n", id, s.password, s.timeout, slices.Sorted(maps.Keys(s.ephemerals)))
	}
	for _, path := range slices.Sorted(maps.Keys(t.nodes)) {
		n := t.nodes[path]
		fmt.Fprintf(&text, "%s data=%.20q/%d null=%t acl=%v owner=%x created=%v modified=%v version=%d aclVersion=%d children=%q/%d/%d\n",
			path, n.data, len(n.data), n.data == nil, n.acl, n.owner, n.created, n.modified, n.version, n.aclVersion,
			slices.Sorted(maps.Keys(n.children)), n.childrenCreated, n.childrenZxid)
	}
	return text.String()
}

func contents(server *Server) (text string) {
	server.await(func(p *processor) { text = describe(p.tree) })
	return text
}

func diskHolding(t *testing.T, file []byte) *vfs.Memory {
	t.Helper()
	disk := vfs.NewMemory()
	wantError(t, vfs.MkdirAllSynced(disk, testDir), nil)
	wantError(t, vfs.ReplaceFile(disk, storePath, file), nil)
	return disk
}

func open(disk vfs.FS) (*journal, error) {
	return openJournal(disk, testDir, slog.New(slog.DiscardHandler))
}

func commit(j *journal, changes ...change) error {
	tx := j.tree.begin(1)
	for _, c := range changes {
		tx.apply(c)
	}
	j.add(tx)
	return j.sync()
}

// runUntilFailure takes a store through a snapshot and a restart, unless the disk fails first.
// It returns the last acknowledged state and the one that was being written.
func runUntilFailure(disk vfs.FS) (acknowledged, attempted string, zxid int64, err error) {
	acknowledged, attempted = describe(newTree()), describe(newTree())
	for _, run := range [][][]change{{
		{{kind: putSession, session: 7, data: []byte("password"), timeout: patience}},
		{{kind: createNode, path: "/a", acl: openACL}, {kind: createNode, path: "/a/e", acl: openACL, session: 7}},
		{{kind: setData, path: "/a", data: make([]byte, logBytesMin)}, {kind: setData, path: "/a", data: []byte("small")}},
		{{kind: setACL, path: "/a", acl: []grant{{mayRead, schemeWorld, anyone}}}},
	}, {
		{{kind: deleteNode, path: "/a/e"}, {kind: closeSession, session: 7}},
	}} {
		var j *journal
		if j, err = open(disk); err != nil {
			return
		}
		for _, changes := range run {
			err = commit(j, changes...)
			if attempted = describe(j.tree); err != nil {
				return
			}
			acknowledged, zxid = attempted, j.tree.zxid
		}
		if err = j.close(); err != nil {
			return
		}
	}
	return
}

func TestCrashAtEveryWriteKeepsWhatWasAcknowledged(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for failing := 1; ; failing++ {
		disk := vfs.NewMemory()
		disk.FailFromWrite(failing)
		acknowledged, attempted, zxid, runErr := runUntilFailure(disk)
		remains := []*vfs.Memory{disk.Crash(), disk.Kill()}
		for range 10 {
			remains = append(remains, disk.CrashTorn(random))
		}
		for _, remain := range remains {
			j, err := open(remain)
			wantError(t, err, nil)
			if got := describe(j.tree); got != acknowledged && got != attempted {
				t.Fatalf("after a crash at write %d the store holds\n%s\nwant\n%s", failing, got, acknowledged)
			}
			if j.tree.zxid <= zxid {
				t.Fatalf("after a crash at write %d the zxid fell from %#x to %#x", failing, zxid, j.tree.zxid)
			}
			// What recovery shows must itself survive a crash.
			wantEqual(t, describe(must(open(remain.Crash())).tree), describe(j.tree))
		}
		if runErr == nil {
			return
		}
		wantError(t, runErr, vfs.ErrInjected)
	}
}

func TestSnapshotsBoundTheFile(t *testing.T) {
	disk := vfs.NewMemory()
	j := must(open(disk))
	const dataBytes = 1 << 20
	for range 3 * logBytesMin / dataBytes {
		wantError(t, commit(j, change{kind: setData, path: "/", data: make([]byte, dataBytes)}), nil)
		if size := must(disk.Stat(storePath)).Size(); size > logBytesMin+2*dataBytes {
			t.Fatalf("the file has grown to %d bytes", size)
		}
	}
}

func TestTornTailIsSetAside(t *testing.T) {
	disk := vfs.NewMemory()
	j := must(open(disk))
	before, soundBytes := describe(j.tree), j.sizeBytes
	// A znode may hold anything, even the image of a block.
	wantError(t, commit(j, change{kind: setData, path: "/", data: appendBlock(nil, 0, []byte("decoy"))}), nil)
	file := must(vfs.ReadFile(disk, storePath))
	for cut := soundBytes + 1; cut < len(file); cut++ {
		for _, torn := range [][]byte{file[:cut], slices.Concat(file[:soundBytes], make([]byte, blockHeaderSize), file[cut:])} {
			disk := diskHolding(t, torn)
			wantEqual(t, describe(must(open(disk)).tree), before)
			wantEqual(t, must(vfs.ReadFile(disk, storePath+".torn-100000000")), torn[soundBytes:])
		}
	}
}

func TestDamageIsRefusedAndLeftAlone(t *testing.T) {
	file := must(os.ReadFile("testdata/version-1/store"))
	for position := range len(file) - blockHeaderSize { // The closing block holds nothing.
		damaged := bytes.Clone(file)
		damaged[position] ^= 0x10
		disk := diskHolding(t, damaged)
		_, err := open(disk)
		wantMention(t, err, storePath)
		if position >= len(fileMagic) && position < fileHeaderSize {
			wantMention(t, err, "format version")
		} else {
			wantError(t, err, errDamaged)
		}
		wantEqual(t, must(vfs.ReadFile(disk, storePath)), damaged)
		wantEqual(t, disk.OpenFiles(), 0)
	}
	wantError(t, errorOf(open(diskHolding(t, nil))), errDamaged)
}

// The file was written by the first release. Never regenerate it.
func TestFormatVersion1StillOpens(t *testing.T) {
	j := must(open(diskHolding(t, must(os.ReadFile("testdata/version-1/store")))))
	wantEqual(t, describe(j.tree), string(must(os.ReadFile("testdata/version-1/contents.txt"))))
}

func TestSecondServerIsLockedOut(t *testing.T) {
	options := Options{Dir: t.TempDir(), Address: anyAddress}
	first := must(Start(options))
	_, err := Start(options)
	wantError(t, err, vfs.ErrLocked)
	wantMention(t, err, options.Dir)
	wantError(t, first.Close(), nil)
	wantError(t, must(Start(options)).Close(), nil)
}

func TestChangeThatFailsToSyncIsShownToNobody(t *testing.T) {
	disk := vfs.NewMemory()
	server := start(t, disk)
	writer, watcher := openSession(t, server, patience), openSession(t, server, patience)
	watcher.watch(opExists, "/a")
	disk.FailFromWrite(2) // The write works, and its sync does not.
	writer.send(1, opCreate, "/a", "", openACL, 0)
	writer.wantHangUp()
	watcher.wantHangUp()
	receive(t, server.Stopped())
	wantError(t, server.Close(), vfs.ErrInjected)
	wantEqual(t, disk.OpenFiles(), 0)
}

func TestRoundSharesOneSyncAndHoldsBackReads(t *testing.T) {
	disk := vfs.NewMemory()
	p := newProcessor(must(open(disk)), nil)
	writesBefore, answered := disk.Writes(), 0
	deliver := func(out output) {
		answered += out.answered
		wantEqual(t, disk.Writes()-writesBefore, 2)
		wantEqual(t, describe(must(open(disk.Crash())).tree), describe(p.tree))
	}
	for range 10 {
		c := &client{deliver: deliver}
		p.receive(c, encode(0, int64(0), 1000, int64(0), ""))
		p.receive(c, encode(1, opCreate, "/n", "", openACL, flagSequential))
		p.receive(c, encode(2, opGetChildren, "/", true))
	}
	wantEqual(t, answered, 0)
	wantError(t, p.commit(), nil)
	wantEqual(t, answered, 30)
}
