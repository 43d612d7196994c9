package zkstore

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
)

// Where jobs are kept.
const (
	JobsPath      = "/klamm/jobs"
	PlansPath     = "/klamm/plans"
	ThrottlesPath = "/klamm/throttles"
)

const (
	jobFormat = 1
	// logDirJobFormat is for what concerns log directories. A release that knows only jobFormat
	// then leaves the job alone, where it would otherwise call it completed with nothing copied.
	logDirJobFormat   = 2
	planChunkBytes    = 400 << 10
	planChunksMax     = 400 // so that one commit can check them all
	planNameLengthMax = 64
)

var planNamePattern = regexp.MustCompile(`^[A-Za-z0-9]+$`)

func isPlanName(name string) bool {
	return len(name) <= planNameLengthMax && planNamePattern.MatchString(name)
}

// JobPath holds a job's Spec.
func JobPath(id job.ID) string { return JobsPath + "/" + id.String() }

// PlanPath is the empty parent of a plan's chunks.
func PlanPath(name string) string { return PlansPath + "/" + name }

func statusPath(id job.ID) string { return JobPath(id) + "/status" }

func chunkPaths(spec job.Spec) []string {
	paths := make([]string, spec.PlanChunks)
	for i := range paths {
		paths[i] = PlanPath(spec.PlanName) + "/" + strconv.Itoa(i)
	}
	return paths
}

type (
	specJSON struct {
		versionJSON
		job.Spec
	}
	statusJSON struct {
		versionJSON
		job.Status
	}
	planJSON struct {
		versionJSON
		Topics job.Plan `json:"topics"`
	}
)

func jobFormatOf(namesLogDirs bool) versionJSON {
	if namesLogDirs {
		return versionJSON{logDirJobFormat}
	}
	return versionJSON{jobFormat}
}

func decodeJobDocument(what string, data []byte, document any) error {
	var header versionJSON
	if err := decode(what, data, &header); err != nil {
		return err
	}
	return decodeVersioned(what, data, min(max(header.Version, jobFormat), logDirJobFormat), document)
}

// EnsureJobFolders creates those that are missing. A broker calls it before it stands for election.
func (s *Session) EnsureJobFolders(ctx context.Context) error {
	return s.Ensure(ctx, klammPath, JobsPath, PlansPath, ThrottlesPath)
}

// JobDriver reads who the controller is, if anyone, and whether it drives jobs.
func (s *Session) JobDriver(ctx context.Context) (controller meta.BrokerID, drives bool, err error) {
	for {
		holder, err := s.LookUp(ctx, ControllerPath)
		if err != nil || !holder.Exists {
			return meta.NoBroker, false, err
		}
		if controller, err = DecodeController(holder.Data); err != nil {
			return meta.NoBroker, false, zkclient.Ignore(err, ErrMalformed)
		}
		mark, err := s.LookUp(ctx, presencePath(holder.Owner))
		if err != nil || mark.Exists {
			return controller, mark.Exists, err
		}
		// The mark is also missing if that session has just ended.
		if again, err := s.LookUp(ctx, ControllerPath); err != nil || again.Created == holder.Created {
			return controller, false, err
		}
	}
}

// JobIDs picks the ids out of the names under JobsPath, in order.
func JobIDs(names []string) []job.ID {
	var ids []job.ID
	for _, name := range names {
		if id, ok := job.ParseID(name); ok {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// LastJob is the id of the latest job, or zero.
func (s *Session) LastJob(ctx context.Context) (job.ID, error) {
	names, err := s.Children(ctx, JobsPath)
	return slices.Max(append(JobIDs(names), 0)), zkclient.Ignore(err, zkclient.ErrNoNode)
}

// Jobs reads those of the jobs that exist, without their plans. One that is unreadable has a Fault.
func (s *Session) Jobs(ctx context.Context, ids []job.ID) ([]job.Job, error) {
	// A status is read first, so that it never answers a later Spec than the one beside it.
	statuses, err := s.GetMany(ctx, meta.Map(ids, statusPath))
	if err != nil {
		return nil, err
	}
	specs, err := s.GetMany(ctx, meta.Map(ids, JobPath))
	if err != nil {
		return nil, err
	}
	var jobs []job.Job
	for i, id := range ids {
		if !specs[i].Exists {
			continue
		}
		if !statuses[i].Exists { // the job was stored between the two reads
			if statuses[i], err = s.LookUp(ctx, statusPath(id)); err != nil {
				return nil, err
			}
		}
		var status statusJSON
		spec, err := decodeSpec(specs[i].Data)
		if err == nil {
			err = decodeJobDocument("job status", statuses[i].Data, &status)
		}
		if err != nil {
			jobs = append(jobs, job.Job{ID: id, Fault: err.Error()})
		} else {
			jobs = append(jobs, job.Job{ID: id, Spec: spec, Status: status.Status})
		}
	}
	return jobs, nil
}

func decodeSpec(data []byte) (job.Spec, error) {
	var spec specJSON
	if err := decodeJobDocument("job", data, &spec); err != nil {
		return job.Spec{}, err
	}
	if !isPlanName(spec.PlanName) || spec.PlanChunks < 1 || spec.PlanChunks > planChunksMax {
		return job.Spec{}, malformed("job", "it names no plan")
	}
	if spec.BytesPerSecond < 0 || spec.LogDirBytesPerSecond < 0 || spec.MovesPerBrokerMax < 0 {
		return job.Spec{}, malformed("job", "it has a negative limit")
	}
	return spec.Spec, nil
}

// ReadPlan gives a job its Plan, or else a Fault.
func (s *Session) ReadPlan(ctx context.Context, j *job.Job) error {
	if j.Fault != "" {
		return nil
	}
	chunks, err := s.GetMany(ctx, chunkPaths(j.Spec))
	if err != nil {
		return err
	}
	if j.Plan, err = decodePlan(chunks, len(j.Status.Moves)); err != nil {
		j.Fault = err.Error()
	}
	return nil
}

func decodePlan(chunks []zkclient.Node, moves int) (job.Plan, error) {
	const what = "job plan"
	var data []byte
	for i, chunk := range chunks {
		if !chunk.Exists {
			return nil, malformed(what, "chunk %d is missing", i)
		}
		data = append(data, chunk.Data...)
	}
	var plan planJSON
	if err := decodeJobDocument(what, data, &plan); err != nil {
		return nil, err
	}
	if err := plan.Topics.Check(); err != nil {
		return nil, malformed(what, "%v", err)
	}
	if len(plan.Topics) != moves {
		return nil, malformed(what, "it has %d moves, and its status %d", len(plan.Topics), moves)
	}
	return plan.Topics, nil
}

// StoreJob writes the plan and then, in one step, the job, so that no reader sees half of it.
// It returns ErrExists if another job has the id. The controller gives its fence's check.
func (s *Session) StoreJob(ctx context.Context, id job.ID, spec job.Spec, plan job.Plan, checks ...zkclient.Op) error {
	format := jobFormatOf(spec.NamesLogDirs)
	chunks := slices.Collect(slices.Chunk(encode(planJSON{format, plan}), planChunkBytes))
	if spec.PlanChunks = len(chunks); len(chunks) > planChunksMax {
		return fmt.Errorf("the plan takes more than %d MB; split it", planChunksMax*planChunkBytes/1_000_000)
	}
	if !isPlanName(spec.PlanName) {
		return fmt.Errorf("a plan's name must be 1 to %d letters and digits", planNameLengthMax)
	}
	// A repeated submission finds some of its znodes there already.
	if err := s.Commit(ctx, zkclient.Create(PlanPath(spec.PlanName), nil)); zkclient.Ignore(err, zkclient.ErrExists) != nil {
		return err
	}
	for i, path := range chunkPaths(spec) {
		if err := s.Commit(ctx, zkclient.Create(path, chunks[i])); zkclient.Ignore(err, zkclient.ErrExists) != nil {
			return err
		}
		checks = append(checks, zkclient.Check(path, 0))
	}
	status := job.Status{Moves: job.AllWaiting(len(plan)), Updated: spec.Created}
	err := s.Commit(ctx, slices.Concat(checks, []zkclient.Op{
		zkclient.Create(JobPath(id), encode(specJSON{format, spec})),
		zkclient.Create(statusPath(id), encode(statusJSON{jobFormatOf(false), status})),
	}, s.Audit(ctx, jobStored(id, spec, plan)))...)
	if !zkclient.LostRace(err) {
		return err
	}
	found, err := s.Jobs(ctx, []job.ID{id})
	if err == nil && (len(found) == 0 || found[0].Spec.PlanName != spec.PlanName) {
		return &zkclient.PathError{Path: JobPath(id), Err: zkclient.ErrExists}
	}
	return err
}

// UpdateJob replaces a job's Spec with what change makes of it. If another writer comes between,
// change is called again.
func (s *Session) UpdateJob(ctx context.Context, id job.ID, change func(job.Spec) (job.Spec, error), checks ...zkclient.Op) error {
	for {
		node, err := s.Get(ctx, JobPath(id))
		if err != nil {
			return err
		}
		spec, err := decodeSpec(node.Data)
		if err != nil {
			return heldAt(JobPath(id), err)
		}
		next, err := change(spec)
		if err != nil {
			return err
		}
		save := zkclient.Set(JobPath(id), encode(specJSON{jobFormatOf(next.NamesLogDirs), next}), node.Version)
		if err := s.Commit(ctx, slices.Concat(checks, s.Audit(ctx, jobChanged(id, spec, next)), []zkclient.Op{save})...); !zkclient.LostRace(err) || zkclient.FailedPath(err) == ControllerEpochPath {
			return err
		}
	}
}

// SaveJobStatus is the write of a job's Status, which only the controller makes.
func SaveJobStatus(id job.ID, status job.Status) zkclient.Op {
	status.Updated = time.Now().UTC().Truncate(time.Second)
	return zkclient.Set(statusPath(id), encode(statusJSON{jobFormatOf(status.Failure != ""), status}), zkclient.AnyVersion)
}
