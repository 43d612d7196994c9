package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/admin"
	"klamm/daemon/client"
	"klamm/reassign"
)

// The steps that create, grow, move and delete topics.

func namesOf(changes []*change) (names []string) {
	for _, change := range changes {
		names = append(names, change.Name)
	}
	return names
}

// byNewValue gathers the names of the topics whose count changes, by what it becomes.
func (a *applier) byNewValue(key string) map[int][]string {
	names := map[int][]string{}
	for _, change := range a.of(kindTopic, update) {
		if number := change.want.number(key); change.After[key] != "" && (key != partitionsKey || number > change.have.number(key)) {
			names[number] = append(names[number], change.Name)
		}
	}
	return names
}

func (a *applier) createTopics() {
	for changes := range slices.Chunk(a.of(kindTopic, create), topicsPerRequest) {
		a.add("create "+some(namesOf(changes)), func(ctx context.Context, dryRun bool) error {
			created, err := a.requestCreation(ctx, changes, dryRun)
			if dryRun || len(created) == 0 {
				return err
			}
			return errors.Join(err, a.claimCreated(ctx, created))
		})
	}
}

func (a *applier) requestCreation(ctx context.Context, changes []*change, dryRun bool) (created []string, _ error) {
	request := &kmsg.CreateTopicsRequest{TimeoutMillis: client.TimeoutMillis(ctx), ValidateOnly: dryRun}
	for _, change := range changes {
		counts := map[string]int{}
		for _, key := range []string{partitionsKey, factorKey} {
			if counts[key] = cmp.Or(change.want.number(key), -1); a.cluster.ViaZooKeeper() {
				var unknown error
				if counts[key], unknown = strconv.Atoi(a.after(change.After, key)); unknown != nil {
					return nil, change.fault(fmt.Errorf("ZooKeeper does not know the brokers' defaults, and they do not tell or agree; give its %s", key))
				}
			}
		}
		topic := kmsg.CreateTopicsRequestTopic{Topic: change.Name, NumPartitions: int32(counts[partitionsKey]), ReplicationFactor: int16(counts[factorKey])}
		for name, value := range settings(change.After) {
			topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
		}
		request.Topics = append(request.Topics, topic)
	}
	response, err := request.RequestWith(ctx, a.cluster)
	if err != nil {
		return nil, err
	}
	var faults *multierror.Error
	for _, topic := range response.Topics {
		if err := client.Refusal(topic.ErrorCode, topic.ErrorMessage); err != nil {
			faults = multierror.Append(faults, fmt.Errorf("topic %s: %w", topic.Topic, err))
		} else {
			created = append(created, topic.Topic)
		}
	}
	return created, a.locate(faults.ErrorOrNil())
}

// claimCreated records the owners as soon as the ids are known, and then waits for leaders.
func (a *applier) claimCreated(ctx context.Context, names []string) error {
	var layout *client.Layout
	err := client.Poll(ctx, func() (_ bool, err error) {
		layout, err = a.cluster.Layout(ctx, names)
		return err == nil && len(layout.Topics) == len(names), err
	})
	if err == nil && a.owners != nil {
		claims := map[string]string{}
		for _, topic := range layout.Topics {
			claims[topic.OwnerKey()] = a.manifest.objects[objectID{kindTopic, topic.Name}].owner
		}
		delete(claims, "")
		err = a.cluster.SetOwners(ctx, nil, claims)
	}
	if err != nil {
		return fmt.Errorf("they exist, but have no owner yet, so the next apply needs --adopt: %w", err)
	}
	return a.cluster.AwaitLayout(ctx, names, func(seen *client.Layout) bool {
		return len(seen.Topics) == len(names) && !slices.ContainsFunc(seen.Topics, func(topic client.Topic) bool {
			return slices.ContainsFunc(topic.Partitions, func(p client.Placement) bool { return p.Leader < 0 && slices.ContainsFunc(p.Replicas, seen.Live) })
		})
	})
}

func (a *applier) addPartitions() {
	growths := a.byNewValue(partitionsKey)
	for _, total := range slices.Sorted(maps.Keys(growths)) {
		a.add(fmt.Sprintf("give %s %d partitions", some(growths[total]), total), func(ctx context.Context, dryRun bool) error {
			_, err := admin.AlterTopics(ctx, a.cluster, selectionOf(growths[total]), admin.AlterOptions{Partitions: int32(total), DryRun: dryRun})
			return a.locate(err)
		})
	}
}

// changeFactors makes one job, planned when its turn comes, so that it has the new partitions too.
func (a *applier) changeFactors(othersWait bool) {
	factors := a.byNewValue(factorKey)
	if len(factors) == 0 {
		return
	}
	names := slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(factors))...)))
	var execution reassign.Execution
	a.add("start changing the replication factor of "+some(names), func(ctx context.Context, dryRun bool) error {
		plan := reassign.Plan{Version: 1}
		for _, factor := range slices.Sorted(maps.Keys(factors)) {
			proposal, err := reassign.Generate(ctx, a.cluster, reassign.GenerateOptions{Topics: factors[factor], ReplicationFactor: factor, CountOtherTopics: true})
			if err != nil {
				return a.locate(err)
			}
			plan.Partitions = append(plan.Partitions, proposal.Changes.Partitions...)
		}
		var err error
		execution, err = reassign.Execute(ctx, a.cluster, plan, reassign.ExecuteOptions{
			Throttle: reassign.Throttle{BytesPerSecond: a.options.BytesPerSecond}, Additional: true, DryRun: dryRun,
		})
		a.job = execution.Job
		return err
	})
	if !a.options.Wait && !othersWait && a.options.BytesPerSecond <= 0 {
		return
	}
	a.steps = append(a.steps, step{what: "wait for that, where needed", waits: true, run: func(ctx context.Context, dryRun bool) error {
		// Under Apache Kafka's controller only the wait lifts the throttle.
		if dryRun || !a.options.Wait && !othersWait && execution.Job != "" {
			return nil
		}
		_, err := reassign.Await(ctx, a.cluster, execution, a.options.Report)
		return err
	}})
}

func (a *applier) deleteTopics() {
	for changes := range slices.Chunk(a.of(kindTopic, remove), topicsPerRequest) {
		a.add("delete "+some(namesOf(changes)), func(ctx context.Context, dryRun bool) error {
			if dryRun {
				return nil
			}
			// A job may have run for hours since the checks.
			var risks []risk
			for _, change := range changes {
				risks = append(risks, risk{topic: change.have})
			}
			now, err := a.cluster.Layout(ctx, namesOf(changes))
			if err != nil {
				return err
			}
			held := contents{}
			if !a.options.AllowDestructive {
				held = a.readContents(ctx, risks)
			}
			for _, change := range changes {
				if topic, _ := now.Topic(change.Name); topic.ID != change.have.topic.ID || !a.options.AllowDestructive && !held.isEmpty(topic) {
					return change.fault(errors.New("it has been replaced or written to since the checks; run this again"))
				}
			}
			_, err = admin.DeleteTopics(ctx, a.cluster, selectionOf(namesOf(changes)), admin.DeleteOptions{})
			return err
		})
	}
}
