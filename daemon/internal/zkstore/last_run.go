package zkstore

import (
	"context"
	"fmt"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
)

const lastRunsPath = klammPath + "/last-runs"

type lastRunJSON struct {
	versionJSON
	Run string `json:"run"`
}

// ReplaceLastRun records the id of a broker's present start. First it gives check the id recorded before, or "" if there
// is none, so that a crash cannot erase that id before it has been acted on. An unreadable one matches no start.
func (s *Session) ReplaceLastRun(ctx context.Context, broker meta.BrokerID, run string, check func(last string) error) error {
	if err := s.Ensure(ctx, klammPath, lastRunsPath); err != nil {
		return err
	}
	path := fmt.Sprint(lastRunsPath, "/", broker)
	node, err := s.LookUp(ctx, path)
	if err != nil {
		return err
	}
	var last lastRunJSON
	if node.Exists {
		if err := decodeSafety("last run", node.Data, &last); err != nil {
			s.Log().Warn("treating this broker's disks as if they were out of date", "znode", path, "error", err)
			last.Run = "unreadable"
		}
	}
	if err := check(last.Run); err != nil {
		return err
	}
	return s.Commit(ctx, zkclient.Replace(path, node, encode(lastRunJSON{versionJSON{safetyFormat}, run})))
}
