package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"klamm/admin"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

type topics struct {
	target
	selection             admin.Selection
	filters               admin.DescribeOptions
	create                admin.CreateOptions // --alter shares its flags
	change                client.ConfigChange
	assignment            string
	configs, deletion     []string
	force, deleted, purge bool
}

func topicsCommand(a *app) *cobra.Command {
	t := &topics{target: target{app: a}}
	command := &cobra.Command{
		Use:     "kafka-topics",
		Aliases: []string{"topics"},
		Short:   "Create, list, describe, alter and delete topics",
		Example: `  klamm topics --create --topic orders --partitions 6 --replication-factor 3 --config retention.ms=86400000
  klamm topics --describe --under-replicated-partitions
  klamm topics --alter --topic orders --partitions 12
  klamm topics --undelete --topic orders
  klamm topics --zookeeper zk1:2181/kafka --delete --topic 'test-.*' --dry-run`,
		Annotations: map[string]string{errorPrefixAnnotation: "Error while executing topic command : "},
		RunE:        t.execute,
	}
	flags := command.Flags()
	flags.Bool("create", false, "create a topic")
	flags.Bool("list", false, "list topics")
	flags.Bool("describe", false, "show topics' settings and partitions")
	flags.Bool("alter", false, "add partitions, or change overrides")
	flags.Bool("delete", false, "delete topics and their data")
	flags.Bool("undelete", false, "bring back a deleted topic with its records, settings and group offsets")
	flags.BoolVar(&t.deleted, "deleted", false, "list the deleted topics that can still return")
	flags.BoolVar(&t.purge, "purge", false, "delete beyond return, also what was deleted earlier under that name")
	flags.StringVar(&t.selection.Topic, "topic", "", "a topic's `name`; anything that is not a legal name is a regular expression")
	flags.StringVar(&t.selection.ID, "topic-id", "", "describe or undelete the topic with this `id`")
	flags.Int32Var(&t.create.Partitions, "partitions", 0, "the total `number` of partitions (default: num.partitions)")
	flags.Int16Var(&t.create.ReplicationFactor, "replication-factor", 0, "the `number` of copies (default: default.replication.factor)")
	flags.StringVar(&t.assignment, "replica-assignment", "", "each partition's `brokers`, as 0:1,1:2")
	flags.StringArrayVar(&t.configs, "config", nil, "set an override, as `key=value`; may be repeated")
	flags.StringArrayVar(&t.deletion, "delete-config", nil, "remove the override of this `key`; may be repeated")
	flags.BoolVar(&t.create.IgnoreRacks, "disable-rack-aware", false, "place replicas without regard to racks")
	flags.BoolVar(&t.selection.IfExists, "if-exists", false, "succeed if there is no such topic")
	flags.BoolVar(&t.create.IfNotExists, "if-not-exists", false, "succeed if the topic exists already")
	flags.BoolVar(&t.selection.ExcludeInternal, "exclude-internal", false, "leave out the brokers' own topics")
	flags.BoolVar(&t.filters.UnderReplicated, "under-replicated-partitions", false, "only partitions with a replica out of sync")
	flags.BoolVar(&t.filters.Unavailable, "unavailable-partitions", false, "only partitions without a leader")
	flags.BoolVar(&t.filters.UnderMinISR, "under-min-isr-partitions", false, "only partitions below min.insync.replicas")
	flags.BoolVar(&t.filters.AtMinISR, "at-min-isr-partitions", false, "only partitions at exactly min.insync.replicas")
	flags.BoolVar(&t.filters.WithOverrides, "topics-with-overrides", false, "only topics that override a setting")
	flags.BoolVar(&t.create.DryRun, "dry-run", false, "check and show the change, but do not make it")
	flags.BoolVar(&t.force, "force", false, "delete a topic that is in use without asking")
	t.addFlags(command)

	// Scripts pass this to Kafka's tool. There is no paging to limit.
	flags.Int("partition-size-limit-per-response", 0, "")
	hide(flags, "partition-size-limit-per-response")
	return command
}

var partitionFilters = []string{"under-replicated-partitions", "unavailable-partitions", "under-min-isr-partitions", "at-min-isr-partitions"}

func (t *topics) execute(command *cobra.Command, _ []string) error {
	u := newUsage(command)
	t.check(u)
	action := u.action(map[string][]string{
		"create":   {"partitions", "replication-factor", "replica-assignment", "config", "if-not-exists", "dry-run"},
		"list":     {"exclude-internal", "deleted"},
		"describe": append([]string{"topic-id", "if-exists", "exclude-internal", "topics-with-overrides"}, partitionFilters...),
		"alter":    {"partitions", "replica-assignment", "config", "delete-config", "if-exists", "dry-run"},
		"delete":   {"if-exists", "dry-run", "purge"},
		"undelete": {"topic-id", "dry-run"},
	})
	for _, changing := range []string{"create", "alter", "delete"} {
		u.needs(changing, "topic")
	}
	if action == "undelete" && !u.has("topic") && !u.has("topic-id") {
		u.fault("--undelete needs --topic or --topic-id")
	}
	u.exclusive("topics-with-overrides", partitionFilters...)
	u.atLeast("partitions", int64(t.create.Partitions), 1)
	u.atLeast("replication-factor", int64(t.create.ReplicationFactor), 1)
	t.parseChange(u, action)
	if action == "delete" && u.err() == nil && !t.force && !t.create.DryRun && t.mayAsk(command) {
		if err := t.confirmDeletion(command.Context()); err != nil {
			return err
		}
	}
	return t.runIfSound(command.Context(), u, map[string]func(context.Context, *client.Cluster) error{
		"create": t.createTopic, "list": t.list, "describe": t.describe, "alter": t.alter, "delete": t.delete, "undelete": t.undelete,
	}[action])
}

// zeroTopicID is how Kafka spells "no id", upon which its tool goes by --topic.
const zeroTopicID = "AAAAAAAAAAAAAAAAAAAAAA"

func (t *topics) parseChange(u *usage, action string) {
	if t.selection.ID == zeroTopicID && u.has("topic") {
		t.selection.ID = ""
	}
	for _, replicas := range split(t.assignment, ",") {
		t.create.Assignment = append(t.create.Assignment, u.brokers("replica-assignment", replicas, ":"))
	}
	if strings.TrimSpace(t.assignment) != "" && len(t.create.Assignment) != strings.Count(strings.TrimRight(t.assignment, ", "), ",")+1 {
		u.fault("--replica-assignment %q has a partition without brokers", t.assignment)
	}
	t.create.Configs = u.settings("config", t.configs)
	t.change = client.ConfigChange{Set: t.create.Configs, Delete: slices.Compact(slices.Sorted(slices.Values(t.deletion)))}
	for _, key := range t.change.Delete {
		if _, set := t.change.Set[key]; set {
			u.fault("%s is given to both --config and --delete-config", key)
		}
	}
	switch action {
	case "create":
		u.exclusive("replica-assignment", "partitions", "replication-factor")
		if !u.has("replica-assignment") {
			u.needs("disable-rack-aware", "partitions", "replication-factor")
		}
	case "alter":
		u.needs("replica-assignment", "partitions")
		if !u.has("partitions") && !u.has("config") && !u.has("delete-config") {
			u.fault("--alter needs --partitions, --config or --delete-config")
		}
	}
}

func (t *topics) createTopic(ctx context.Context, cluster *client.Cluster) error {
	creation, err := admin.CreateTopic(ctx, cluster, t.selection.Topic, t.create)
	if creation.Topic == "" {
		return err
	}
	if !creation.Existed && strings.ContainsAny(creation.Topic, "._") {
		t.say("WARNING: Metric names do not tell '.' from '_', so topic names that differ only in those would collide. It is best to keep to one of them.")
	}
	return both(err, t.printChange(render.Creation(creation), strings.FieldsFunc(creation.Warning, func(r rune) bool { return r == '\n' })))
}

func (t *topics) list(ctx context.Context, cluster *client.Cluster) error {
	if t.deleted {
		return t.listDeleted(ctx, cluster)
	}
	list, err := admin.ListTopics(ctx, cluster, t.selection)
	if err != nil {
		return err
	}
	return t.print(render.TopicList(list))
}

func (t *topics) describe(ctx context.Context, cluster *client.Cluster) error {
	description, err := admin.DescribeTopics(ctx, cluster, t.selection, t.filters)
	if err != nil {
		return err
	}
	if description.MovesError != "" {
		t.say("Warning: reassignments are not shown: %s", description.MovesError)
	}
	return t.print(render.Description(description, t.filters))
}

func (t *topics) alter(ctx context.Context, cluster *client.Cluster) error {
	alteration, err := admin.AlterTopics(ctx, cluster, t.selection, admin.AlterOptions{
		Partitions: t.create.Partitions, Assignment: t.create.Assignment, Configs: t.change, DryRun: t.create.DryRun,
	})
	if alteration.Topics == nil {
		return err
	}
	if slices.ContainsFunc(alteration.Topics, func(topic admin.AlteredTopic) bool { return topic.PartitionsAdded > 0 }) {
		t.say("WARNING: With more partitions, a key's new records may go to another partition than its old ones.")
	}
	return both(err, t.printChange(render.Alteration(alteration, cluster.ViaZooKeeper()), alteration.Warnings))
}

func (t *topics) delete(ctx context.Context, cluster *client.Cluster) error {
	if t.purge {
		return t.deleteAndPurge(ctx, cluster)
	}
	deletion, err := admin.DeleteTopics(ctx, cluster, t.selection, admin.DeleteOptions{DryRun: t.create.DryRun})
	if deletion.Topics == nil {
		return err
	}
	for _, name := range deletion.Unfinished {
		t.say("WARNING: A broker that holds part of topic %s is down; the deletion may not end until it is back.", name)
	}
	return both(err, t.print(render.Deletion(deletion, cluster.ViaZooKeeper())))
}
