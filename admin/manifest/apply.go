package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/go-multierror"

	"klamm/daemon/client"
)

// stepWaitMax bounds each read of the cluster and each step, but for the wait for a job.
const stepWaitMax = 2 * time.Minute

// Application is the result of Apply.
type Application struct {
	Difference
	Done []string `json:"done"`
	// NotDone is the steps that were left. If Apply failed after its checks, the first may be done in part.
	NotDone []string `json:"not_done"`
	Job     string   `json:"job,omitempty"` // that changes replication factors, under Klamm's controller
	DryRun  bool     `json:"dry_run"`
}

// step is some writes. With dryRun it has the cluster check them instead.
type step struct {
	what  string
	run   func(ctx context.Context, dryRun bool) error
	waits bool // for as long as replicas are copied
}

type applier struct {
	*comparison
	steps []step
	job   string
}

// Apply makes the cluster as the files say, and reads it back. If a check fails, nothing is written, and the result has
// only the changes. Applying again after any failure is safe.
func Apply(ctx context.Context, cluster *client.Cluster, manifest *Manifest, options Options) (Application, error) {
	if err := manifest.checkOwned(); err != nil {
		return Application{}, err
	}
	checking, cancel := context.WithTimeout(ctx, stepWaitMax)
	defer cancel()
	c, err := compare(checking, cluster, manifest, options)
	if err != nil {
		return Application{}, err
	}
	c.assessRisks(checking)
	a := &applier{comparison: c}
	err = a.plan(checking)
	result := Application{Difference: c.difference(), Done: []string{}, NotDone: []string{}, DryRun: options.DryRun}
	if err != nil {
		return result, err
	}
	for _, step := range a.steps {
		result.NotDone = append(result.NotDone, step.what)
	}
	if options.DryRun || len(a.steps) == 0 {
		return result, nil
	}
	for _, step := range a.steps {
		err := step.take(ctx)
		if result.Job = a.job; err != nil {
			return result, multierror.Prefix(err, step.what+":")
		}
		result.Done, result.NotDone = append(result.Done, step.what), result.NotDone[1:]
	}
	return result, a.readBack(ctx)
}

func (m *Manifest) checkOwned() error {
	for _, want := range m.objects.sorted() {
		if want.owner == "" {
			return fmt.Errorf("%s: %v has no owner; name one in the file, or give --owner", want.source, want.objectID)
		}
	}
	return nil
}

func (s step) take(ctx context.Context) error {
	if !s.waits {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, stepWaitMax)
		defer cancel()
	}
	return s.run(ctx, false)
}

// plan lays out the steps and has each checked.
//
// Access is narrowed before anything appears, and widened only once it is gone. A topic gets its overrides before the
// default changes under it, and loses them after. A higher min.insync.replicas waits for the replicas that meet it.
func (a *applier) plan(ctx context.Context) error {
	faults := multierror.Append(nil, slices.Concat(a.refusals, a.checkDestructive(), a.checkWritable())...)
	if !a.options.Adopt {
		faults = multierror.Append(faults, a.checkAdoption())
	}
	faults = multierror.Append(faults, a.checkLockout(ctx))
	a.claimOwners()
	a.addACLs()
	a.configureEntities(create, update)
	early, late := a.settingChanges()
	a.configure(early)
	a.createTopics()
	a.addPartitions()
	a.changeFactors(!late.isEmpty())
	a.configure(late)
	a.deleteTopics()
	a.configureEntities(remove)
	a.removeACLs()
	a.releaseOwners()
	for _, step := range a.steps {
		faults = multierror.Append(faults, step.run(ctx, true))
	}
	return faults.ErrorOrNil()
}

func (a *applier) add(what string, run func(ctx context.Context, dryRun bool) error) {
	a.steps = append(a.steps, step{what: what, run: run})
}

func (a *applier) readBack(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepWaitMax)
	defer cancel()
	after, err := compare(ctx, a.cluster, a.manifest, Options{Prune: a.options.Prune})
	if err != nil {
		return fmt.Errorf("every step was taken, but the result is not checked: %w", err)
	}
	var faults *multierror.Error
	for _, change := range after.changes {
		faults = multierror.Append(faults, change.fault(errors.New("it still differs after every step was taken; see klamm diff, and whether someone else has changed it")))
	}
	return faults.ErrorOrNil()
}

// claimOwners comes first, so that an apply that stops half way leaves nothing unowned. A new topic has no id to claim yet.
func (a *applier) claimOwners() {
	claims := map[string]string{}
	for id, want := range a.manifest.objects {
		if key := cmp.Or(a.objects[id], want).ownerKey(); key != "" && a.owners != nil && a.owners[key] != want.owner {
			claims[key] = want.owner
		}
	}
	a.setOwners("record the owner of", claims)
}

// releaseOwners forgets what is gone. A deleted topic keeps its owner for as long as it can return.
func (a *applier) releaseOwners() {
	released := map[string]string{}
	for _, change := range a.changes {
		if change.Action == remove && change.have.kind != kindTopic && a.owners != nil {
			released[change.have.ownerKey()] = ""
		}
	}
	a.setOwners("forget the owner of", released)
}

func (a *applier) setOwners(what string, owners map[string]string) {
	if len(owners) > 0 {
		a.add(what+" "+counted(len(owners), "object"), func(ctx context.Context, dryRun bool) error {
			if dryRun {
				return a.cluster.SetOwners(ctx, nil, nil) // which shows whether the caller may
			}
			return a.cluster.SetOwners(ctx, a.owners, owners)
		})
	}
}

func counted(number int, noun string) string {
	if number == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", number, noun)
}

// Release takes from the declared objects their owner, so that another can adopt them. It changes nothing else.
func Release(ctx context.Context, cluster *client.Cluster, manifest *Manifest, dryRun bool) (Application, error) {
	if err := manifest.checkOwned(); err != nil {
		return Application{}, err
	}
	c, err := compare(ctx, cluster, manifest, Options{})
	if err != nil {
		return Application{}, err
	} else if c.owners == nil {
		return Application{}, errors.New("the brokers of Apache Kafka know no owners; change the files' prefixes instead")
	}
	result := Application{Difference: Difference{Changes: []Change{}, Warnings: []string{}}, Done: []string{}, NotDone: []string{}, DryRun: dryRun}
	released := map[string]string{}
	for _, want := range manifest.objects.sorted() {
		if have := c.objects[want.objectID]; have != nil && have.owner == want.owner {
			released[have.ownerKey()], result.NotDone = "", append(result.NotDone, "release "+want.String())
		}
	}
	if !dryRun {
		if err = cluster.SetOwners(ctx, c.owners, released); err == nil {
			result.Done, result.NotDone = result.NotDone, result.Done
		}
	}
	return result, err
}
