package cli

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"klamm/admin"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

// completionWaitMax is how long a key press may wait for a cluster.
const completionWaitMax = 2 * time.Second

// addCompletionCommand adds cobra's own, which left alone answers an unknown shell with its
// help and exit code 0: an installer would save that as the script.
func (a *app) addCompletionCommand(root *cobra.Command) {
	root.SetOut(a.Stdout) // the command keeps the writer that it finds now
	root.InitDefaultCompletionCmd()
	for _, command := range root.Commands() {
		if command.Name() == "completion" {
			command.Args, command.Example = cobra.ArbitraryArgs, "  source <(klamm completion bash)"
			command.RunE = func(*cobra.Command, []string) error { return errors.New("name a shell: bash, zsh, fish or powershell") }
		}
	}
}

// complete offers a flag's choices to the shell.
func complete(command *cobra.Command, flag string, choices ...string) {
	// This fails only for a flag that does not exist or has its choices already.
	_ = command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

// lister reads the names of one kind of thing from a cluster.
type lister func(context.Context, *client.Cluster) ([]string, error)

// offerNames completes the flags that mean the same in every command that has them.
func (t *target) offerNames(command *cobra.Command) {
	for flag, list := range map[string]lister{
		"topic": topicNames, "topic-list": topicNames, "broker-list": brokerNames, "drain": brokerNames, "group": groupNames,
	} {
		if command.Flags().Lookup(flag) != nil {
			t.offer(command, flag, list)
		}
	}
}

// offer completes a flag with names from the cluster that the command line is for.
func (t *target) offer(command *cobra.Command, flag string, list lister) {
	_ = command.RegisterFlagCompletionFunc(flag, t.completer(list)) // as in complete
}

// completer completes the last item of a comma-separated list.
func (t *target) completer(list lister) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, typed string) (choices []string, _ cobra.ShellCompDirective) {
		cut := strings.LastIndex(typed, ",") + 1
		earlier := split(typed[:cut], ",")
		brief := *t
		brief.timeout = timeout(completionWaitMax)
		err := brief.run(command.Context(), func(ctx context.Context, cluster *client.Cluster) error {
			names, err := list(ctx, cluster)
			for _, name := range names {
				// Any client can name a group, and a shell would print the name raw.
				if strings.HasPrefix(name, typed[cut:]) && !slices.Contains(earlier, name) && render.Escape(name) == name {
					choices = append(choices, typed[:cut]+name)
				}
			}
			return err
		})
		if err != nil {
			cobra.CompDebugln(err.Error(), false) // the prompt is no place for it
		}
		return choices, cobra.ShellCompDirectiveNoFileComp
	}
}

func topicNames(ctx context.Context, cluster *client.Cluster) ([]string, error) {
	list, err := admin.ListTopics(ctx, cluster, admin.Selection{})
	return list.Topics, err
}

func brokerNames(ctx context.Context, cluster *client.Cluster) (names []string, err error) {
	layout, err := cluster.Layout(ctx, []string{})
	if err != nil {
		return nil, err
	}
	for _, broker := range layout.Brokers {
		names = append(names, strconv.Itoa(int(broker.ID)))
	}
	return names, nil
}

// knownBrokerNames adds those that are down, and hold a replica or have a state.
func knownBrokerNames(ctx context.Context, cluster *client.Cluster) (names []string, _ error) {
	layout, err := cluster.Layout(ctx, nil)
	if err != nil {
		return nil, err
	}
	ids := slices.AppendSeq(layout.BrokerIDs(), maps.Keys(layout.States))
	for _, topic := range layout.Topics {
		for _, p := range topic.Partitions {
			ids = append(ids, p.Replicas...)
		}
	}
	slices.Sort(ids)
	return split(render.IDs(slices.Compact(ids)), ","), nil
}

// groupNames returns what it could learn along with any error: each broker knows only its own.
func groupNames(ctx context.Context, cluster *client.Cluster) (names []string, err error) {
	list, err := admin.ListGroups(ctx, cluster, admin.GroupFilter{})
	for _, group := range list.Groups {
		names = append(names, group.Name)
	}
	return names, err
}
