package metaops

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/events"
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

func (o Ops) answerJobs(ctx context.Context, request *wire.DocumentRequest) (job.Listing, error) {
	if request.Key() == int16(wire.DescribeJobs) {
		var query job.Query
		if err := json.Unmarshal(request.Document, &query); err != nil || query.Plan && query.ID == 0 {
			return job.Listing{}, meta.Refuse(kerr.InvalidRequest, "The request is not a query for all jobs, or for one with its plan.")
		}
		return o.listJobs(ctx, query)
	}
	var order job.Order
	if err := json.Unmarshal(request.Document, &order); err != nil || order.ID <= 0 {
		return job.Listing{}, meta.Refuse(kerr.InvalidRequest, "The request is not an order for a job.")
	}
	apply := o.changeJob
	if order.Plan != nil {
		apply = o.storeJob
	}
	if err := apply(ctx, order); err != nil {
		return job.Listing{}, err
	}
	return o.listJobs(ctx, job.Query{ID: order.ID})
}

func (o Ops) listJobs(ctx context.Context, query job.Query) (listing job.Listing, err error) {
	if listing.Controller, listing.Driven, err = o.Session.JobDriver(ctx); err != nil {
		return listing, err
	}
	ids := []job.ID{query.ID}
	if query.ID == 0 {
		names, err := o.Session.Children(ctx, zkstore.JobsPath)
		if err != nil && !errors.Is(err, zkclient.ErrNoNode) {
			return listing, err
		}
		ids = zkstore.JobIDs(names)
	}
	if listing.Jobs, err = o.Session.Jobs(ctx, ids); err == nil && query.Plan && len(listing.Jobs) > 0 {
		err = o.Session.ReadPlan(ctx, &listing.Jobs[0])
	}
	return listing, err
}

func (o Ops) storeJob(ctx context.Context, order job.Order) error {
	spec, err := order.Apply(job.Spec{
		Created: time.Now().UTC().Truncate(time.Second), PlanName: order.PlanName, RollbackOf: order.RollbackOf, NamesLogDirs: order.Plan.NamesLogDirs(),
		Author: events.ActorIn(ctx),
	}, len(order.Plan))
	if err := errors.Join(err, order.Plan.Check()); err != nil {
		return meta.Refuse(kerr.InvalidRequest, "The job was not stored: %.1000v.", err)
	}
	last, err := o.Session.LastJob(ctx)
	if err != nil {
		return err
	}
	if order.ID > last+1 {
		return meta.Refuse(kerr.InvalidRequest, "The next job must have id %v, not %v.", last+1, order.ID)
	}
	err = o.Session.StoreJob(ctx, order.ID, spec, order.Plan)
	if errors.Is(err, zkclient.ErrExists) {
		return meta.Refuse(kerr.ReassignmentInProgress, "Someone else has just stored job %v; look at it, then try again.", order.ID)
	}
	return err
}

// changeJob leaves alone a job that has ended, or does not exist. The answer shows which.
func (o Ops) changeJob(ctx context.Context, order job.Order) error {
	found, err := o.Session.Jobs(ctx, []job.ID{order.ID})
	if err != nil || len(found) == 0 || found[0].Status.Ended {
		return err
	}
	if fault := found[0].Fault; fault != "" {
		return meta.Refuse(kerr.InvalidRequest, "Job %v is unreadable: %s.", order.ID, fault)
	}
	return o.Session.UpdateJob(ctx, order.ID, func(spec job.Spec) (job.Spec, error) {
		next, err := order.Apply(spec, len(found[0].Status.Moves))
		if err != nil {
			return spec, meta.Refuse(kerr.InvalidRequest, "The job was not changed: %v.", err)
		}
		return next, nil
	})
}
