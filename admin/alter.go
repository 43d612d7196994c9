package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

// AlterOptions say how to change topics.
type AlterOptions struct {
	Partitions int32 // the new total; 0 leaves it
	// Assignment has the replicas of every partition up to the new total. As in Kafka, the
	// entries for existing partitions are not used.
	Assignment [][]int32
	Configs    client.ConfigChange
	DryRun     bool
}

// Alteration is the result of AlterTopics.
type Alteration struct {
	Topics []AlteredTopic `json:"topics"`
	DryRun bool           `json:"dry_run"`

	// Changes has the settings that were given, by topic.
	Changes map[string][]SettingChange `json:"changes"`
	// Warnings name the topics that the change makes unwritable, and what could not be read or checked.
	Warnings []string `json:"warnings,omitempty"`
}

// AlteredTopic is what became of one topic.
type AlteredTopic struct {
	Name            string `json:"name"`
	PartitionCount  int    `json:"partition_count"`
	PartitionsAdded int    `json:"partitions_added"`
	Reconfigured    bool   `json:"reconfigured"`
}

// AlterTopics adds partitions to the selected topics and changes their overrides. A topic
// that already has the asked number of partitions is no error.
func AlterTopics(ctx context.Context, cluster *client.Cluster, selection Selection, options AlterOptions) (Alteration, error) {
	layout, err := selection.resolveToChange(ctx, cluster)
	if err != nil {
		return Alteration{}, err
	}
	alteration := Alteration{Topics: []AlteredTopic{}, DryRun: options.DryRun}
	changes := map[string]client.ConfigChange{}
	var growths []kmsg.CreatePartitionsRequestTopic
	var faults *multierror.Error
	for _, topic := range layout.Topics {
		altered := AlteredTopic{Name: topic.Name, PartitionCount: len(topic.Partitions)}
		if len(options.Configs.Set)+len(options.Configs.Delete) > 0 {
			changes[topic.Name], altered.Reconfigured = options.Configs, true
		}
		if options.Partitions != 0 && int(options.Partitions) != altered.PartitionCount {
			growth, err := options.growth(topic)
			if err != nil {
				faults = multierror.Append(faults, err)
				continue
			}
			growths = append(growths, growth)
			altered.PartitionCount, altered.PartitionsAdded = int(options.Partitions), int(options.Partitions)-len(topic.Partitions)
		}
		alteration.Topics = append(alteration.Topics, altered)
	}
	faults = multierror.Append(faults,
		addPartitions(ctx, cluster, growths, true),
		cluster.ConfigureTopics(ctx, changes, client.ConfigureOptions{DryRun: true}))
	if err := faults.ErrorOrNil(); err != nil {
		return Alteration{}, err
	}
	report := previewSettings(ctx, cluster, client.Entity{Type: client.Topics}, topicNames(layout), options.Configs)
	if options.DryRun {
		return alteration.with(report), nil
	}
	if err := addPartitions(ctx, cluster, growths, false); err != nil {
		return Alteration{}, err
	}
	err = cluster.ConfigureTopics(ctx, changes, client.ConfigureOptions{})
	report.readBack(ctx)
	if alteration = alteration.with(report); err != nil || len(growths) == 0 {
		return alteration, err
	}
	return alteration, cluster.AwaitLayout(ctx, topicNames(layout), func(seen *client.Layout) bool {
		return !slices.ContainsFunc(alteration.Topics, func(t AlteredTopic) bool {
			return !serves(seen, t.Name, t.PartitionCount-t.PartitionsAdded, t.PartitionCount)
		})
	})
}

func (a Alteration) with(report *settingsReport) Alteration {
	a.Changes, a.Warnings = map[string][]SettingChange{}, report.warnings
	for _, topic := range a.Topics {
		a.Changes[topic.Name] = report.changesOf(topic.Name)
	}
	return a
}

func (o AlterOptions) growth(topic client.Topic) (kmsg.CreatePartitionsRequestTopic, error) {
	growth := kmsg.CreatePartitionsRequestTopic{Topic: topic.Name, Count: o.Partitions}
	switch {
	case topic.Internal:
		return growth, refusal(kerr.InvalidRequest, "The number of partitions for the internal topic %s cannot be changed: brokers find its records by that number.", topic.Name)
	case int(o.Partitions) < len(topic.Partitions):
		return growth, refusal(kerr.InvalidPartitions, "Topic %s currently has %d partitions, which is higher than the requested %d. Partitions can only be added.", topic.Name, len(topic.Partitions), o.Partitions)
	case o.Assignment == nil:
		return growth, nil
	case len(o.Assignment) != int(o.Partitions):
		return growth, refusal(kerr.InvalidReplicaAssignment, "The assignment for topic %s lists %d partitions; list all %d, the existing ones first.", topic.Name, len(o.Assignment), o.Partitions)
	}
	for _, replicas := range o.Assignment[len(topic.Partitions):] {
		growth.Assignment = append(growth.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: replicas})
	}
	return growth, nil
}

func addPartitions(ctx context.Context, cluster *client.Cluster, growths []kmsg.CreatePartitionsRequestTopic, validateOnly bool) error {
	if len(growths) == 0 {
		return nil
	}
	request := &kmsg.CreatePartitionsRequest{Topics: growths, TimeoutMillis: client.TimeoutMillis(ctx), ValidateOnly: validateOnly}
	response, err := cluster.Request(ctx, request)
	if err != nil {
		return err
	}
	var faults *multierror.Error
	for _, topic := range response.(*kmsg.CreatePartitionsResponse).Topics {
		if err := client.Refusal(topic.ErrorCode, topic.ErrorMessage); err != nil {
			faults = multierror.Append(faults, fmt.Errorf("topic %s: %w", topic.Topic, err))
		}
	}
	return faults.ErrorOrNil()
}
