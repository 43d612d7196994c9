package zkclient

import (
	"errors"
	"fmt"
	"testing"
)

func TestFailedCommitNamesTheCulpritAndAppliesNothing(t *testing.T) {
	ctx, session := newCluster(t)
	for want, culprit := range map[error]Op{
		ErrNoNode: Set("/absent", nil, 0), ErrExists: Create("/admin", nil), ErrBadVersion: Check("/admin", 7), ErrNotEmpty: Delete("/admin", 0),
	} {
		err := session.Commit(ctx, Create("/before", nil), culprit, Create("/after", nil))
		wantError(t, err, want)
		failed, _ := errors.AsType[*PathError](err)
		equal(t, failed.Path, culprit.path)
		equal(t, read(t, session, "/before").Exists, false)
	}
}

func TestOversizedCommitIsRefusedUnsent(t *testing.T) {
	ctx, session := newCluster(t)
	wantError(t, session.Commit(ctx, Create("/huge", make([]byte, 1<<20))), ErrTooLarge)
	must(t, session.Commit(ctx, Create("/large", make([]byte, requestBytesMax-100))))
	equal(t, session.connections, 1)
}

func TestLostAnswerIsResolved(t *testing.T) {
	const path = "/marked"
	ours, theirs := []byte("ours"), []byte("theirs")
	for name, test := range map[string]struct {
		op      Op
		deliver bool
		rival   []Op // while the connection is down
		want    error
		holds   []byte
	}{
		"create arrived":                   {op: Create(path+"/child", ours), deliver: true, holds: ours},
		"create lost":                      {op: Create(path+"/child", ours), holds: ours},
		"create lost and beaten":           {op: Create(path+"/child", ours), rival: []Op{Create(path+"/child", theirs)}, want: ErrExists, holds: theirs},
		"set arrived":                      {op: Set(path, ours, 0), deliver: true, holds: ours},
		"set lost":                         {op: Set(path, ours, 0), holds: ours},
		"set lost and beaten":              {op: Set(path, ours, 0), rival: []Op{Set(path, theirs, 0)}, want: ErrBadVersion, holds: theirs},
		"set arrived, overtaken":           {op: Set(path, ours, 0), deliver: true, rival: []Op{Set(path, theirs, 1)}, want: ErrOutcomeUnknown, holds: theirs},
		"unconditional set lost":           {op: Set(path, ours, AnyVersion), holds: ours},
		"delete arrived":                   {op: Delete(path, 0), deliver: true},
		"delete lost":                      {op: Delete(path, 0)},
		"delete arrived, successor spared": {op: Delete(path, 0), deliver: true, rival: []Op{Create(path, theirs)}, want: ErrOutcomeUnknown, holds: theirs},
		"ephemeral arrived":                {op: CreateEphemeral(path+"/child", ours), deliver: true, holds: ours},
		"ephemeral lost to a twin":         {op: CreateEphemeral(path+"/child", ours), rival: []Op{CreateEphemeral(path+"/child", ours)}, want: ErrExists, holds: ours},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, server := testContext(t), startServer(t)
			proxy := startProxy(t, server)
			session, rival := connect(t, proxy.address), connect(t, server.Address())
			must(t, rival.Commit(ctx, Create(path, nil), Create("/log", nil)))
			equal(t, read(t, session, path).Version, 0)
			rivalled := make(chan error, 1)
			proxy.trap.Store(&trap{marker: path, deliver: test.deliver, meanwhile: func() { rivalled <- rival.Commit(ctx, test.rival...) }})

			wantError(t, session.Commit(ctx, test.op, CreateSequential("/log/entry", nil)), test.want)
			must(t, <-rivalled)
			equal(t, string(read(t, rival, test.op.path).Data), string(test.holds))
			entries, err := rival.Children(ctx, "/log")
			must(t, err)
			equal(t, len(entries) == 1, test.want == nil || test.deliver)
		})
	}
}

func TestBatchesKeepGroupsWholeAndWithinLimits(t *testing.T) {
	session, guard := &Session{}, Check("/epoch", 0)
	for _, dataBytes := range []int{0, 10_000} {
		var groups [][]Op
		for range 700 {
			groups = append(groups, []Op{Create("/a", make([]byte, dataBytes)), Create("/b", nil), Create("/c", nil)})
		}
		total := 0
		for _, batch := range session.batch(guard, groups) {
			equal(t, batch[0], guard)
			equal(t, (len(batch)-1)%3, 0)
			if len(batch) > BatchOpsMax || session.SizeBytes(batch) > batchBytesMax {
				t.Fatalf("a batch has %d operations and %d bytes", len(batch), session.SizeBytes(batch))
			}
			total += len(batch) - 1
		}
		equal(t, total, 2100)
	}
}

func TestCreationZxidTellsARecreatedZnode(t *testing.T) {
	ctx, session := newCluster(t)
	must(t, session.Commit(ctx, Create("/again", nil)))
	before := read(t, session, "/again")
	must(t, session.Commit(ctx, Delete("/again", 0), Create("/again", nil)))
	must(t, session.Commit(ctx, Check("/again", before.Version)))
	equal(t, read(t, session, "/again").Created > before.Created, true)
}

func TestCommitsInAnyOrderAreAllGuarded(t *testing.T) {
	ctx, session := newCluster(t)
	creations := func(prefix string) (groups [][]Op) {
		for i := range 3 * batchesInFlightMax * BatchOpsMax {
			groups = append(groups, []Op{Create(fmt.Sprint("/admin/child/", prefix, i), nil)})
		}
		return groups
	}
	must(t, session.CommitGuardedInAnyOrder(ctx, Check("/admin", 0), creations("kept")...))
	wantError(t, session.CommitGuardedInAnyOrder(ctx, Check("/admin", 1), creations("fenced")...), ErrBadVersion)
	names, err := session.Children(ctx, "/admin/child")
	must(t, err)
	equal(t, len(names), len(creations("")))
}
