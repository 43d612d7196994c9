// Package top is the dashboard. It only shows an admin.Overview, and can change nothing in a cluster.
//
// Every text from the cluster reaches the terminal through cell.fit or render.Folded, which escape it.
package top

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"

	"klamm/admin"
	"klamm/daemon/client"
)

// framesPerSecond is how often the library looks for something new to draw, which costs time even when there is nothing.
const framesPerSecond = 20

// Options is where a dashboard reads and draws.
type Options struct {
	Cluster     *client.Cluster
	TargetFlags string // for the commands in remedies
	In          io.Reader
	Out         io.Writer
	Environ     []string
}

// Run shows the dashboard until the user quits or ctx ends.
func Run(ctx context.Context, options Options) error {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	settings := []tea.ProgramOption{
		tea.WithContext(ctx), tea.WithInput(options.In), tea.WithOutput(options.Out), tea.WithEnvironment(options.Environ),
		tea.WithFPS(framesPerSecond), tea.WithoutSignalHandler(),
	}
	// The library takes only some values of NO_COLOR, and the convention is that any counts.
	if slices.ContainsFunc(options.Environ, func(variable string) bool { return strings.HasPrefix(variable, "NO_COLOR=") && variable != "NO_COLOR=" }) {
		settings = append(settings, tea.WithColorProfile(colorprofile.Ascii))
	}
	explain := func(partition client.Partition) (admin.Explanation, error) {
		ctx, cancel := context.WithTimeout(ctx, explainWaitMax)
		defer cancel()
		return admin.Explain(ctx, options.Cluster, partition, options.TargetFlags)
	}
	program := tea.NewProgram(newModel(explain, options.TargetFlags), settings...)
	watching.Go(func() {
		admin.Watch(ctx, options.Cluster, admin.HealthOptions{TargetFlags: options.TargetFlags}, func(o admin.Overview) { program.Send(o) })
	})
	if _, err := program.Run(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

const (
	explainWaitMax = 15 * time.Second
	// historyLength is how many rates of each broker are kept for its graph.
	historyLength = 120
)

// cluster is what the screens draw from.
type cluster struct {
	admin.Overview
	now         time.Time
	history     map[int32][]client.Traffic // oldest first
	explain     func(client.Partition) (admin.Explanation, error)
	targetFlags string
}

// take leaves a blank in the graph of a broker whose figures are old.
func (c *cluster) take(next admin.Overview) {
	if !next.Time.Equal(c.Time) {
		history := map[int32][]client.Traffic{}
		for _, b := range next.Brokers {
			traffic, earlier := b.Traffic, c.history[b.ID]
			if b.Fault != "" {
				traffic.BytesIn, traffic.BytesOut = client.Unknown(), client.Unknown()
			}
			history[b.ID] = append(earlier[max(len(earlier)+1-historyLength, 0):], traffic)
		}
		c.history = history
	}
	c.Overview = next
}
