package render

import (
	"maps"
	"slices"

	"klamm/admin"
)

// TopicList shows one name a line.
func TopicList(list admin.TopicList) View {
	return View{Value: list, Text: func(page *Page) {
		for _, name := range list.Topics {
			page.Line("%s", name)
		}
	}}
}

// Creation shows a new topic.
func Creation(creation admin.Creation) View {
	return explained(creation, creation.DryRun, func(page *Page) {
		switch {
		case creation.Existed:
		case creation.DryRun:
			page.Line("Would create topic %s.", creation.Topic)
		default:
			page.Line("Created topic %s.", creation.Topic)
		}
	}, func(page *Page) {
		if creation.Existed {
			page.Line("Topic %s already exists. "+nothingChanges, creation.Topic)
		}
	})
}

// Alteration shows changed topics. Kafka's tool speaks only when it goes through ZooKeeper.
func Alteration(alteration admin.Alteration, viaZooKeeper bool) View {
	explain := func(page *Page) {
		verb, changed := "Changed", false
		if alteration.DryRun {
			verb = "Would change"
		}
		for _, topic := range alteration.Topics {
			changes := alteration.Changes[topic.Name]
			if topic.PartitionsAdded > 0 || anyChanges(changes) {
				page.Line("%s topic %s:", verb, topic.Name)
				changed = true
			} else {
				page.Line("Topic %s:", topic.Name)
			}
			if topic.PartitionsAdded > 0 {
				page.Line("  partitions: %d -> %d", topic.PartitionCount-topic.PartitionsAdded, topic.PartitionCount)
			} else if !topic.Reconfigured {
				page.Line("  partitions: %d (unchanged)", topic.PartitionCount)
			}
			settingLines(page, changes)
		}
		if !changed {
			page.Line(nothingChanges)
		}
	}
	if alteration.DryRun {
		return View{Value: alteration, Text: explain}
	}
	return View{Value: alteration, Table: explain, Details: explain, Text: func(page *Page) {
		for _, topic := range alteration.Topics {
			if topic.Reconfigured {
				page.Line("Updated config for topic %s.", topic.Name)
			}
			if topic.PartitionsAdded > 0 && viaZooKeeper {
				page.Line("Adding partitions succeeded!")
			}
		}
	}}
}

// Deletion shows deleted topics. Kafka's tool speaks only when it goes through ZooKeeper.
func Deletion(deletion admin.Deletion, viaZooKeeper bool) View {
	each := func(format string) func(*Page) {
		return func(page *Page) {
			for _, name := range deletion.Topics {
				page.Line(format, name)
			}
		}
	}
	view := View{Value: deletion, Text: func(*Page) {}, Table: each("Deleted topic %s.")}
	if deletion.DryRun {
		view.Text, view.Table = each("Would delete topic %s."), nil
	} else if viaZooKeeper {
		view.Text = each("Topic %s is marked for deletion.")
	}
	return view
}

// Description shows topics. As in Kafka, a partition filter hides the topics' own lines, and
// the filter for overrides hides the partitions'.
func Description(description admin.Description, options admin.DescribeOptions) View {
	topicLines := !options.UnderReplicated && !options.Unavailable && !options.UnderMinISR && !options.AtMinISR
	partitionLines := !options.WithOverrides
	return View{
		Value: description,
		Text: func(page *Page) {
			for _, topic := range description.Topics {
				if topicLines {
					topicLine(page, topic)
				}
				for i := 0; partitionLines && i < len(topic.Partitions); i++ {
					partitionLine(page, topic.Name, topic.Partitions[i])
				}
			}
		},
		Table: func(page *Page) {
			if len(description.Topics) == 0 {
				page.Line("Nothing matches.")
				return
			}
			if topicLines {
				topicTable(page, description.Topics)
			}
			if topicLines && partitionLines {
				page.Line("")
			}
			if partitionLines {
				partitionTable(page, description.Topics)
			}
		},
	}
}

func topicLine(page *Page, topic admin.TopicDescription) {
	configs := map[string]string{}
	maps.Copy(configs, topic.InheritedConfigs)
	maps.Copy(configs, topic.Configs)
	const rest = "\tPartitionCount: %d\tReplicationFactor: %d\tConfigs: %s"
	if topic.ID == "" {
		page.Line("Topic: %s"+rest, topic.Name, topic.PartitionCount, topic.ReplicationFactor, settings(configs))
	} else {
		page.Line("Topic: %s\tTopicId: %s"+rest, topic.Name, topic.ID, topic.PartitionCount, topic.ReplicationFactor, settings(configs))
	}
}

func partitionLine(page *Page, topic string, p admin.PartitionDescription) {
	format := "\tTopic: %s\tPartition: %d\tLeader: %s\tReplicas: %s\tIsr: %s"
	args := []any{topic, p.Index, Leader(p.Leader), IDs(p.Replicas), IDs(p.ISR)}
	if p.Move != nil {
		format, args = format+"\tAdding Replicas: %s\tRemoving Replicas: %s", append(args, IDs(p.Move.Adding), IDs(p.Move.Removing))
	}
	page.Line(format, args...)
}

func topicTable(page *Page, topics []admin.TopicDescription) {
	var rows [][]string
	for _, topic := range topics {
		rows = append(rows, []string{topic.Name, topic.ID, number(topic.PartitionCount), number(topic.ReplicationFactor), settings(topic.Configs)})
	}
	page.Table([]string{"TOPIC", "ID", "PARTITIONS", "REPLICATION", "OVERRIDES"}, rows)
}

func partitionTable(page *Page, topics []admin.TopicDescription) {
	var rows [][]string
	for _, topic := range topics {
		for _, p := range topic.Partitions {
			rows = append(rows, []string{topic.Name, number(p.Index), Leader(p.Leader), IDs(p.Replicas), IDs(p.ISR), condition(p)})
		}
	}
	page.Table([]string{"TOPIC", "PARTITION", "LEADER", "REPLICAS", "IN SYNC", "STATE"}, rows)
}

// condition is the most pressing thing to know about a partition.
func condition(p admin.PartitionDescription) string {
	switch {
	case p.Leader < 0:
		return "offline"
	case p.Move != nil:
		return "moving to " + IDs(p.Move.Target())
	case len(p.ISR) < len(p.Replicas):
		return "under-replicated"
	case slices.Index(p.Replicas, p.Leader) != 0:
		return "leader not preferred"
	default:
		return "ok"
	}
}

func settings(configs map[string]string) string {
	return join(slices.Sorted(maps.Keys(configs)), ",", func(key string) string { return key + "=" + configs[key] })
}
