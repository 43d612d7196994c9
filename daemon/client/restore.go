package client

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/hashicorp/go-multierror"

	"klamm/daemon/internal/backup"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/restore"
	"klamm/daemon/internal/vfs"
	"klamm/daemon/internal/zkroute"
)

// RestoreOptions are the options of Restore.
type RestoreOptions struct {
	Execute           bool // without it, nothing is written
	AllowMissingDisks bool // go on although a broker that held replicas is not among the sources
	// LostACLs must be set if no source has the ACLs: "none" restores none, and "closed" also shuts out all but super users.
	LostACLs string
}

// Restoration is a cluster as it is, or would be, restored.
type Restoration struct {
	ClusterID  string              `json:"cluster_id"`
	Executed   bool                `json:"executed"`
	Facts      []RestoredFact      `json:"facts"`
	Partitions []RestoredPartition `json:"partitions"`
}

// RestoredFact is something that ZooKeeper held.
type RestoredFact struct {
	Subject   string `json:"subject"`
	Certainty string `json:"certainty"` // known, inferred or lost
	Detail    string `json:"detail"`
}

// RestoredPartition is where a partition is restored.
type RestoredPartition struct {
	Topic string `json:"topic"`
	Placement
	EndOffset int64  `json:"end_offset"` // of the leader's log, or -1
	Certainty string `json:"certainty"`
}

// Restore rebuilds a lost ZooKeeper at target.ZooKeeper, which must be empty. A source is the path of a stopped broker's
// log directory, of a manifest or of a backup; none is changed. If the plan is sound but cannot be carried out, the result
// shows it along with the error.
func Restore(ctx context.Context, target Options, sources []string, options RestoreOptions) (Restoration, error) {
	settings, err := target.settings()
	if err != nil {
		return Restoration{}, err
	} else if options.LostACLs != "" && options.LostACLs != "none" && options.LostACLs != "closed" {
		return Restoration{}, fmt.Errorf("the choice for lost ACLs is none or closed, not %q", options.LostACLs)
	}
	plan, err := planRestore(ctx, sources)
	if err != nil {
		return Restoration{}, err
	}
	faults := multierror.Append(nil, zkroute.CheckEmpty(ctx, target.ZooKeeper, settings))
	if len(plan.MissingBrokers) > 0 && !options.AllowMissingDisks {
		faults = multierror.Append(faults, fmt.Errorf("not every log directory of %s was given; add them, or --allow-missing-disks if they are gone", meta.NameBrokers(plan.MissingBrokers)))
	}
	if plan.ACLsLost && options.LostACLs == "" {
		faults = multierror.Append(faults, errors.New("the ACLs are lost; give --lost-acls none if there were none, or --lost-acls closed to shut out all but super users"))
	}
	result := restorationOf(plan)
	if err := faults.ErrorOrNil(); err != nil || !options.Execute {
		return result, err
	}
	err = zkroute.Restore(ctx, target.ZooKeeper, settings, plan.Rebuilt, plan.ACLsLost && options.LostACLs == "closed")
	result.Executed = err == nil
	return result, err
}

func planRestore(ctx context.Context, sources []string) (restore.Plan, error) {
	var archives []backup.Archive
	var faults *multierror.Error
	for _, source := range sources {
		archive, err := readSource(ctx, source)
		archives, faults = append(archives, archive), multierror.Append(faults, err)
	}
	if err := faults.ErrorOrNil(); err != nil {
		return restore.Plan{}, err
	}
	return restore.Make(archives)
}

func readSource(ctx context.Context, path string) (backup.Archive, error) {
	file, err := os.Open(path)
	if err != nil {
		return backup.Archive{}, err
	}
	defer func() { _ = file.Close() }() // only read
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return backup.ReadDisk(ctx, vfs.OS, path)
	}
	archive, err := backup.Decode(file)
	if err != nil {
		return archive, fmt.Errorf("%s: %w", path, err)
	}
	return archive, nil
}

func restorationOf(plan restore.Plan) Restoration {
	result := Restoration{ClusterID: plan.ClusterID, Partitions: []RestoredPartition{}}
	for _, fact := range plan.Facts {
		result.Facts = append(result.Facts, RestoredFact{fact.Subject, string(fact.Certainty), fact.Detail})
	}
	for _, p := range plan.Partitions {
		placement := Placement{Index: p.ID.Index, Leader: int32(p.Leader), Replicas: meta.Int32s(p.Replicas), ISR: meta.Int32s(p.ISR)}
		result.Partitions = append(result.Partitions, RestoredPartition{p.ID.Topic, placement, int64(p.End), string(p.Certainty)})
	}
	return result
}
