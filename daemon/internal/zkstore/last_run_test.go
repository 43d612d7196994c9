package zkstore

import (
	"errors"
	"testing"

	"klamm/daemon/internal/zkclient"
)

func TestLastRunIsReplacedOnlyOnceItHasBeenChecked(t *testing.T) {
	ctx, s := newCluster(t)
	replace := func(run string, verdict error) (last string) {
		err := s.ReplaceLastRun(ctx, 3, run, func(recorded string) error {
			last = recorded
			return verdict
		})
		wantError(t, err, verdict)
		return last
	}
	equal(t, replace("A", nil), "")
	equal(t, replace("B", errors.New("the disk has failed")), "A")
	equal(t, replace("C", nil), "A")
	const path = "/klamm/last-runs/3"
	sameDocument(t, read(t, s, path).Data, `{"version":1,"run":"C"}`)
	must(t, s.Commit(ctx, zkclient.Replace(path, read(t, s, path), []byte("garbage"))))
	equal(t, replace("D", nil), "unreadable")
}
