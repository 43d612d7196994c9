package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-multierror"

	"klamm/daemon/client"
)

const (
	minISRSetting = "min.insync.replicas"
	// namedTopicsMax keeps a warning about a whole cluster to a few lines.
	namedTopicsMax = 5
)

var errNoInheritedValue = errors.New("no broker told the value that is inherited")

// minISRWarnings names the topics that the entities' new settings leave with too few replicas for acks=all.
func minISRWarnings(ctx context.Context, cluster *client.Cluster, kind client.EntityType, after map[string]settingStates) []string {
	unchecked := func(err error) []string { return []string{minISRUnchecked(err)} }
	minISRs := map[string]int{}
	for entity, states := range after {
		state, changed := states[minISRSetting]
		if changed && state.Value == nil {
			return unchecked(errNoInheritedValue)
		}
		if changed {
			minISRs[entity], _ = strconv.Atoi(*state.Value) // the cluster refuses what is no number
		}
	}
	if len(minISRs) == 0 {
		return nil
	}
	entities := slices.Sorted(maps.Keys(minISRs))
	var topics []string
	if kind == client.Topics {
		topics = entities
	}
	layout, err := cluster.Layout(ctx, topics)
	if err != nil {
		return unchecked(err)
	}
	if kind == client.Brokers {
		warnings, err := inheritedMinISRWarnings(ctx, cluster, layout, entities[0], minISRs[entities[0]])
		if err != nil {
			return unchecked(err)
		}
		return warnings
	}
	var warnings []string
	for _, topic := range layout.Topics {
		warnings = append(warnings, topicMinISRWarnings(topic, minISRs[topic.Name])...)
	}
	return warnings
}

func minISRUnchecked(err error) string {
	return fmt.Sprintf("%s was not checked against the number of replicas: %v", minISRSetting, firstFault(err))
}

func topicMinISRWarnings(topic client.Topic, minISR int) []string {
	for _, placement := range topic.Partitions {
		if !placement.CanMeetMinISR(minISR) {
			return []string{fmt.Sprintf("with %s=%d and a replication factor of %d, topic %s refuses writes with acks=all; lower the setting, or add replicas",
				minISRSetting, minISR, len(placement.Replicas), topic.Name)}
		}
	}
	return nil
}

// inheritedMinISRWarnings is for the setting of one broker, or with an empty name for the defaults of all.
func inheritedMinISRWarnings(ctx context.Context, cluster *client.Cluster, layout *client.Layout, broker string, minISR int) ([]string, error) {
	hosts := func(id int32) bool { return broker == "" || strconv.Itoa(int(id)) == broker }
	layout.Topics = slices.DeleteFunc(layout.Topics, func(topic client.Topic) bool {
		return !slices.ContainsFunc(topic.Partitions, func(p client.Placement) bool {
			return !p.CanMeetMinISR(minISR) && slices.ContainsFunc(p.Replicas, hosts)
		})
	})
	names := topicNames(layout)
	states, err := readSettings(ctx, cluster, client.Entity{Type: client.Topics}, names, []string{minISRSetting})
	if names = slices.DeleteFunc(names, func(name string) bool { return states[name][minISRSetting].isOverride() }); err != nil || len(names) == 0 {
		return nil, err
	}
	list := strings.Join(names[:min(len(names), namedTopicsMax)], ", ")
	if len(names) > namedTopicsMax {
		list += fmt.Sprintf(" and %d more", len(names)-namedTopicsMax)
	}
	return []string{fmt.Sprintf("these topics have fewer replicas than %s=%d, and refuse writes with acks=all where they inherit it: %s; override the setting for them, or add replicas",
		minISRSetting, minISR, list)}, nil
}

// firstFault keeps a list of errors to the one line that a warning has.
func firstFault(err error) error {
	if list, ok := errors.AsType[*multierror.Error](err); ok && len(list.Errors) > 0 {
		return firstFault(list.Errors[0])
	}
	return err
}
