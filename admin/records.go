package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

// ReadOffsetList reads the file of kafka-delete-records:
// {"partitions":[{"topic":"a","partition":0,"offset":10}]}. If some entries are faulty, it
// returns the others along with the error.
func ReadOffsetList(r io.Reader) ([]Offset, error) {
	return readPartitionList(r, func(offset Offset) client.Partition { return offset.Partition })
}

// RecordDeletion is the result of DeleteRecords.
type RecordDeletion struct {
	Partitions []LogStart `json:"partitions"`
	DryRun     bool       `json:"dry_run"`
}

// LogStart is where a partition's log starts after a deletion.
type LogStart struct {
	client.Partition
	LowWatermark int64  `json:"low_watermark"` // -1 after an error
	Error        string `json:"error,omitempty"`
}

// DeleteRecords deletes each partition's records before an offset; -1 stands for all of them.
func DeleteRecords(ctx context.Context, cluster *client.Cluster, before []Offset, options DeleteOptions) (RecordDeletion, error) {
	deletion := RecordDeletion{Partitions: []LogStart{}, DryRun: options.DryRun}
	if len(before) == 0 {
		return deletion, nil
	}
	brokers, err := reach(ctx, cluster)
	if err != nil {
		return RecordDeletion{}, err
	}
	defer brokers.Close()
	starts, err := brokers.forecastStarts(ctx, before)
	if err != nil {
		return RecordDeletion{}, err
	}
	var answers kadm.DeleteRecordsResponses
	if !options.DryRun {
		requests := kadm.NewClient(brokers.Client)
		requests.SetTimeoutMillis(client.TimeoutMillis(ctx))
		answers, err = requests.DeleteRecords(ctx, libraryOffsets(sortedOffsets(starts)))
	}
	var faults *multierror.Error
	for _, forecast := range sortedOffsets(starts) {
		start := LogStart{Partition: forecast.Partition, LowWatermark: forecast.Offset}
		if !options.DryRun {
			answer, answered := answers.Lookup(start.Topic, start.Index)
			if start.LowWatermark = answer.LowWatermark; !answered {
				answer.Err = cmp.Or(err, errUnanswered)
			} else if errors.Is(answer.Err, kerr.RequestTimedOut) {
				answer.Err = fmt.Errorf("%w: not every replica has deleted the records yet", client.ErrPending)
			}
			if answer.Err != nil {
				start.LowWatermark, start.Error = -1, answer.Err.Error()
				faults = multierror.Append(faults, fmt.Errorf("%s: %w", start.Partition, answer.Err))
			}
		}
		deletion.Partitions = append(deletion.Partitions, start)
	}
	return deletion, faults.ErrorOrNil()
}

// forecastStarts checks all that the leaders would, because they would apply the sound entries and refuse only the rest.
func (b liveBrokers) forecastStarts(ctx context.Context, before []Offset) (map[client.Partition]int64, error) {
	var partitions []client.Partition
	for _, offset := range before {
		partitions = append(partitions, offset.Partition)
	}
	layout, err := b.layoutOf(ctx, partitions)
	if err != nil {
		return nil, err
	}
	starts, ends, err := b.bounds(ctx, partitions)
	faults := multierror.Append(err, checkDeletable(ctx, b.cluster, layout))
	for _, offset := range before {
		switch end, known := ends[offset.Partition]; {
		case !known:
		case offset.Offset == int64(Latest):
			starts[offset.Partition] = end
		case offset.Offset < 0 || offset.Offset > end:
			faults = multierror.Append(faults, refusal(kerr.OffsetOutOfRange, "%s: offset %d is out of range; give 0 to %d, or -1 for all records", offset.Partition, offset.Offset, end))
		default:
			starts[offset.Partition] = max(starts[offset.Partition], offset.Offset)
		}
	}
	return starts, faults.ErrorOrNil()
}

// bounds finds where logs start and end.
func (b liveBrokers) bounds(ctx context.Context, partitions []client.Partition) (starts, ends map[client.Partition]int64, err error) {
	starts, startErr := b.offsetsAt(ctx, partitions, Earliest)
	ends, endErr := b.offsetsAt(ctx, sortedPartitions(starts), Latest)
	return starts, ends, multierror.Append(startErr, endErr).ErrorOrNil()
}

func checkDeletable(ctx context.Context, cluster *client.Cluster, layout *client.Layout) error {
	configs, err := topicConfigs(ctx, cluster, layout, true)
	if err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) { // deleting needs no right to read settings
		return err
	}
	var faults *multierror.Error
	for _, topic := range layout.Topics {
		if topic.Internal {
			faults = multierror.Append(faults, refusal(kerr.InvalidTopicException, "topic %s is the brokers' own; its records cannot be deleted", topic.Name))
		} else if slices.ContainsFunc(configs[topic.Name], func(config kmsg.DescribeConfigsResponseResourceConfig) bool {
			return config.Name == "cleanup.policy" && config.Value != nil && !strings.Contains(*config.Value, "delete")
		}) {
			faults = multierror.Append(faults, refusal(kerr.PolicyViolation, "topic %s is only compacted; add delete to its cleanup.policy first", topic.Name))
		}
	}
	return faults.ErrorOrNil()
}

func libraryOffsets(offsets []Offset) kadm.Offsets {
	var converted kadm.Offsets
	for _, offset := range offsets {
		converted.AddOffset(offset.Topic, offset.Index, offset.Offset, -1)
	}
	return converted
}
