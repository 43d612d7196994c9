package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"klamm/admin"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
	"klamm/reassign"
)

// generateFlags go with --generate alone.
var generateFlags = []string{
	"topics-to-move-json-file", "topic", "broker-list", "drain", "drain-dir", "replication-factor", "balance", "max-bytes", "disable-rack-aware", "out",
}

var balances = []string{string(reassign.BalanceCount), string(reassign.BalanceSize), string(reassign.BalanceLoad), string(reassign.BalanceDisks)}

// generation is kafka-reassign-partitions --generate.
type generation struct {
	options                    reassign.GenerateOptions
	topics, drain, drainDirs   []string
	topicsFile, brokerList     string
	balance, copyLimit, saveTo string
}

func (g *generation) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&g.topicsFile, "topics-to-move-json-file", "", "`file` of topics to plan for: "+`{"version":1,"topics":[{"topic":"a"}]}`)
	flags.StringArrayVar(&g.topics, "topic", nil, "plan for the topic with this `name`, or those that match this pattern (default: all)")
	flags.StringVar(&g.brokerList, "broker-list", "", "the `brokers` to place them on, as 0,1,2 (default: all live ones)")
	flags.StringArrayVar(&g.drain, "drain", nil, "empty these `brokers`, live or dead, and move nothing else")
	flags.StringArrayVar(&g.drainDirs, "drain-dir", nil, "empty this `[broker:]path` into the broker's other log dirs (default: on every broker that has it)")
	flags.IntVar(&g.options.ReplicationFactor, "replication-factor", 0, "give each partition this many `replicas`, and move nothing else")
	flags.StringVar(&g.balance, "balance", "", "even out `count|size|load|disks` (default: count, unless --drain or --replication-factor)")
	flags.StringVar(&g.copyLimit, "max-bytes", "", "plan to copy no more than this `size`, such as 500GB")
	flags.BoolVar(&g.options.IgnoreRacks, "disable-rack-aware", false, "plan without regard to racks")
	flags.StringVar(&g.saveTo, "out", "", "save the changed partitions as a plan `file`; - prints that and nothing else")
	complete(command, "balance", balances...)
}

func (g *generation) check(u *usage) error {
	u.exclusive("topic", "topics-to-move-json-file")
	u.atLeast("replication-factor", int64(g.options.ReplicationFactor), 1)
	g.options.Brokers = u.brokers("broker-list", g.brokerList, ",")
	for name, values := range map[string][]string{"topic": g.topics, "drain": g.drain} {
		for _, value := range values {
			if len(split(value, " ")) == 0 {
				u.fault("--%s is empty; give it a value, or leave it out", name)
			}
		}
	}
	for _, list := range g.drain {
		g.options.Drain = append(g.options.Drain, u.brokers("drain", list, ",")...)
	}
	if g.options.Balance = reassign.Balance(g.balance); g.balance != "" && !slices.Contains(balances, g.balance) {
		u.fault("--balance is count, size, load or disks, not %q", g.balance)
	}
	for _, text := range g.drainDirs {
		g.options.DrainDirs = append(g.options.DrainDirs, u.brokerDir("drain-dir", strings.TrimSpace(text)))
	}
	g.options.CountOtherTopics = len(g.topics) > 0
	if g.copyLimit != "" {
		limit, err := humanize.ParseBytes(g.copyLimit)
		if err != nil || limit == 0 || limit > math.MaxInt64 {
			u.fault("--max-bytes %q: write a positive size like 500GB, or bytes", g.copyLimit)
		}
		g.options.CopyBytesMax = int64(limit)
	}
	return u.err()
}

func (u *usage) brokerDir(name, text string) reassign.BrokerDir {
	if path.IsAbs(text) {
		return reassign.BrokerDir{Broker: -1, Path: text}
	}
	broker, dir, _ := strings.Cut(text, ":")
	id, err := strconv.ParseUint(broker, 10, 31)
	if err != nil || !path.IsAbs(dir) {
		u.fault("--%s %q: write a broker and an absolute path, like 2:/data/b", name, text)
	}
	return reassign.BrokerDir{Broker: int32(id), Path: dir}
}

func (g *generation) run(ctx context.Context, u *usage, t *target) (err error) {
	if err := g.check(u); err != nil {
		return err
	}
	if g.topicsFile != "" {
		g.options.Topics, err = readFile(t.app, g.topicsFile, reassign.ReadTopics)
	}
	var proposal reassign.Proposal
	generate := func(ctx context.Context, cluster *client.Cluster) (err error) {
		if err = g.resolveTopics(ctx, cluster); err == nil {
			proposal, err = reassign.Generate(ctx, cluster, g.options)
		}
		return err
	}
	if err != nil && len(g.options.Topics) > 0 {
		return t.withClusterFaults(ctx, err, generate)
	}
	if err == nil {
		err = t.run(ctx, generate)
	}
	if err != nil {
		return err
	}
	return g.show(t.app, proposal)
}

func (g *generation) resolveTopics(ctx context.Context, cluster *client.Cluster) (faults error) {
	patterned := false
	for _, topic := range g.topics {
		list, err := admin.ListTopics(ctx, cluster, admin.Selection{Topic: topic})
		if err == nil && len(list.Topics) == 0 {
			err = fmt.Errorf("--topic %s matches no topic; kafka-topics --list shows those that exist", topic)
		}
		g.options.Topics, faults = append(g.options.Topics, list.Topics...), both(faults, err)
		patterned = patterned || err == nil && !slices.Equal(list.Topics, []string{strings.TrimSpace(topic)})
	}
	if patterned { // a hidden topic might match
		faults = both(faults, cluster.CheckAllTopicsVisible(ctx))
	}
	return faults
}

// show writes to stderr first, so that the plan is the last line even under 2>&1.
func (g *generation) show(a *app, proposal reassign.Proposal) error {
	bySize := g.options.Balance == reassign.BalanceSize
	plan, err := json.Marshal(proposal.Changes)
	if err == nil && g.saveTo != "" && g.saveTo != "-" {
		err = replaceFile(g.saveTo, append(plan, '\n'), 0o644)
	}
	if err != nil {
		return err
	}
	if a.format == render.Text || g.saveTo == "-" {
		err = render.Print(a.Stderr, render.BeforeAndAfter(proposal, bySize), render.Text, isTerminal(a.Stderr))
	}
	for _, b := range proposal.Brokers {
		if !b.Live && b.After.Replicas < b.Before.Replicas && !slices.Contains(g.options.Drain, b.Broker) && !b.State.Leaving() {
			a.say("Warning: broker %d is down, so the plan moves replicas off it. If it is coming back, plan again then.", b.Broker)
		}
	}
	for _, partition := range proposal.TooHot {
		a.say("Warning: %s is too hot to balance: it alone puts its leader above the mean. Add partitions, or spread its keys.", partition)
	}
	if g.options.Balance == reassign.BalanceLoad && len(proposal.Changes.Partitions) > 0 {
		a.say("Execute the plan with --elect, since traffic follows the leaders.")
	}
	if proposal.Deferred > 0 && g.copyLimit == "" {
		a.say("Warning: the plan leaves out %s that other moves have; plan again once those have ended.", english.Plural(proposal.Deferred, "partition", ""))
	} else if proposal.Deferred > 0 {
		a.say("Warning: --max-bytes leaves %s unmoved; plan again once this plan is done, or raise the limit.", english.Plural(proposal.Deferred, "partition", ""))
	}
	if g.saveTo == "-" {
		return both(err, a.print(render.View{Value: proposal.Changes, Text: func(page *render.Page) { page.Line("%s", string(plan)) }}))
	}
	return both(err, a.print(render.Generated(proposal, bySize, g.saveTo != "")))
}
