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

type groups struct {
	target
	selection                admin.GroupSelection
	topics                   []string
	states, types            string
	members, verbose, dryRun bool
	reset                    resetFlags
}

// unfiltered is the value of --state or --type when it is given none.
const unfiltered = "all"

var (
	groupStates = []string{"Empty", "PreparingRebalance", "CompletingRebalance", "Stable", "Dead", "Assigning", "Reconciling"}
	groupTypes  = []string{"Classic", "Consumer"}
)

func groupsCommand(a *app) *cobra.Command {
	g := &groups{target: target{app: a}}
	command := &cobra.Command{
		Use:     "kafka-consumer-groups",
		Aliases: []string{"groups"},
		Short:   "List, describe and delete consumer groups, and reset their offsets",
		Example: `  klamm groups --describe --group billing
  klamm groups --list --state Stable
  klamm groups --reset-offsets --group billing --topic orders --by-duration PT1H --execute
  klamm groups --reset-offsets --group billing --all-topics --to-current --export > offsets.csv`,
		RunE: g.execute,
	}
	flags := command.Flags()
	flags.Bool("list", false, "list groups")
	flags.Bool("describe", false, "show groups' offsets and lag")
	flags.Bool("delete", false, "delete groups that have no members")
	flags.Bool("reset-offsets", false, "set where groups without members resume")
	flags.Bool("delete-offsets", false, "delete a group's offsets in some topics")
	flags.StringArrayVar(&g.selection.Names, "group", nil, "a group's `name`; may be repeated")
	flags.BoolVar(&g.selection.All, "all-groups", false, "every group")
	flags.StringArrayVar(&g.topics, "topic", nil, "a `topic`, or some of its partitions as orders:0,1; may be repeated")
	flags.Bool("offsets", false, "describe offsets and lag, which is the default")
	flags.BoolVar(&g.members, "members", false, "describe the members")
	flags.BoolVar(&g.verbose, "verbose", false, "with --members, show which partitions each holds")
	flags.StringVar(&g.states, "state", "", "describe the state; with --list, show it, and keep to these `states`")
	flags.StringVar(&g.types, "type", "", "with --list, show the type, and keep to these `types`")
	flags.Lookup("state").NoOptDefVal, flags.Lookup("type").NoOptDefVal = unfiltered, unfiltered
	g.reset.addFlags(flags)
	flags.BoolVar(&g.dryRun, "dry-run", false, "check and show the change, but do not make it")
	g.addFlags(command)
	return command
}

func (g *groups) execute(command *cobra.Command, _ []string) error {
	u := newUsage(command)
	g.check(u)
	action := u.action(map[string][]string{
		"list":           {"state", "type"},
		"describe":       {"group", "all-groups", "offsets", "members", "state", "verbose"},
		"delete":         {"group", "all-groups", "dry-run"},
		"reset-offsets":  append([]string{"group", "all-groups", "topic", "all-topics", "dry-run", "execute", "export"}, resetModes...),
		"delete-offsets": {"group", "topic", "dry-run"},
	})
	if slices.ContainsFunc(g.selection.Names, func(name string) bool { return strings.TrimSpace(name) == "" }) {
		u.fault("--group is empty; give it a value")
	}
	topics := parseTopicPartitions(u, g.topics)
	var work func(context.Context, *client.Cluster) error
	switch action {
	case "list":
		work = g.list(admin.GroupFilter{States: choices(u, "state", g.states, groupStates), Types: choices(u, "type", g.types, groupTypes)})
	case "describe":
		u.oneOf("group", "all-groups")
		u.exclusive("offsets", "members", "state")
		u.exclusive("members", "state")
		if u.has("state") && g.states != unfiltered {
			u.fault("--state takes a value only with --list")
		}
		work = g.describe
	case "delete":
		u.oneOf("group", "all-groups")
		work = g.delete
	case "delete-offsets":
		if u.needs(action, "group", "topic"); len(g.selection.Names) > 1 {
			u.fault("--delete-offsets takes one --group")
		}
		work = g.deleteOffsets(topics)
	case "reset-offsets":
		u.oneOf("group", "all-groups")
		return g.resetOffsets(command.Context(), u, topics)
	}
	return g.runIfSound(command.Context(), u, work)
}

func choices(u *usage, name, text string, allowed []string) []string {
	if text == unfiltered {
		return nil
	}
	chosen := split(text, ",")
	for _, word := range chosen {
		if !slices.ContainsFunc(allowed, func(choice string) bool { return strings.EqualFold(choice, word) }) {
			u.fault("--%s: %q is none of %s", name, word, strings.Join(allowed, ", "))
		}
	}
	return chosen
}

func parseTopicPartitions(u *usage, texts []string) []admin.TopicPartitions {
	var picks []admin.TopicPartitions
	for _, text := range texts {
		topic, indexes, some := strings.Cut(text, ":")
		picked := admin.TopicPartitions{Topic: strings.TrimSpace(topic)}
		if picked.Topic == "" {
			u.fault("--topic %q names no topic", text)
		}
		if some {
			picked.Indexes = u.indexes("topic", indexes)
		}
		picks = append(picks, picked)
	}
	return picks
}

func (g *groups) list(filter admin.GroupFilter) func(context.Context, *client.Cluster) error {
	return func(ctx context.Context, cluster *client.Cluster) error {
		list, err := admin.ListGroups(ctx, cluster, filter)
		if list.Groups == nil {
			return err
		}
		return both(err, g.print(render.GroupList(list, g.types != "", g.states != "")))
	}
}

func (g *groups) describe(ctx context.Context, cluster *client.Cluster) error {
	described, err := admin.DescribeGroups(ctx, cluster, g.selection, admin.DescribeGroupsOptions{Offsets: !g.members && g.states == ""})
	if err != nil && len(described.Groups) == 0 {
		return err
	}
	for _, group := range described.Groups {
		if group.State == "Empty" {
			g.say("Consumer group '%s' has no active members.", group.Name)
		} else if group.State != "Stable" {
			g.say("Warning: Consumer group '%s' is rebalancing.", group.Name)
		}
	}
	view := render.GroupOffsets(described)
	if g.members {
		view = render.GroupMembers(described, g.verbose)
	} else if g.states != "" {
		view = render.GroupStates(described)
	}
	return both(err, g.print(view))
}

func (g *groups) delete(ctx context.Context, cluster *client.Cluster) error {
	deletion, err := admin.DeleteGroups(ctx, cluster, g.selection, admin.DeleteOptions{DryRun: g.dryRun})
	if deletion.Groups == nil {
		return err
	}
	return both(err, g.print(render.GroupDeletion(deletion)))
}

func (g *groups) deleteOffsets(topics []admin.TopicPartitions) func(context.Context, *client.Cluster) error {
	return func(ctx context.Context, cluster *client.Cluster) error {
		deletion, err := admin.DeleteOffsets(ctx, cluster, g.selection.Names[0], topics, admin.DeleteOptions{DryRun: g.dryRun})
		if deletion.Group == "" {
			return err
		}
		return both(err, g.print(render.OffsetDeletion(deletion)))
	}
}
