package cli

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mitchellh/go-homedir"
	"github.com/spf13/cobra"

	"klamm/admin"
	"klamm/cmd/internal/render"
	"klamm/daemon/client"
)

// eventsFirstFollowed is how much of the past --follow starts with, as tail does.
const eventsFirstFollowed = 10

type eventsFlags struct {
	*target
	filter                               client.EventFilter
	since, until, brokers, kinds, logDir string
	follow                               bool
}

func eventsCommand(a *app) *cobra.Command {
	e := &eventsFlags{target: &target{app: a}}
	command := &cobra.Command{
		Use:   "events",
		Short: "Show what happened to the cluster, and who asked for it",
		Example: `  klamm events --since 1h
  klamm events --topic orders --kind config,acl
  klamm events --broker 2 --follow
  klamm events --log-dir /var/lib/klamm`,
		RunE: func(command *cobra.Command, _ []string) error { return e.run(command.Context(), newUsage(command)) },
	}
	flags := command.Flags()
	flags.StringVar(&e.since, "since", "", "only from this `time`: 90m or 7d ago, or 2026-01-31T12:00:00 in local time unless a zone follows")
	flags.StringVar(&e.until, "until", "", "only up to this `time`, written likewise")
	flags.StringVar(&e.filter.Topic, "topic", "", "only about the topic of this `name`")
	flags.StringVar(&e.brokers, "broker", "", "only about these brokers, as `id,...`")
	flags.StringVar(&e.kinds, "kind", "", "only of these `kinds`: "+strings.Join(client.EventKinds(), ", "))
	flags.IntVar(&e.filter.Latest, "last", 0, "only the last `count` of those")
	flags.BoolVar(&e.follow, "follow", false, "go on showing new events; JSON is then one event a line")
	flags.StringVar(&e.logDir, "log-dir", "", "read a broker's log `directory` instead of asking a cluster")
	e.addFlags(command)
	e.offer(command, "broker", brokerNames)
	complete(command, "kind", client.EventKinds()...)
	return command
}

func (e *eventsFlags) check(u *usage) {
	e.target.check(u)
	u.exclusive("log-dir", "bootstrap-server", "zookeeper", "context", "follow")
	u.exclusive("follow", "until")
	u.atLeast("last", int64(e.filter.Latest), 1)
	e.filter.Since, e.filter.Until = u.moment("since", e.since), u.moment("until", e.until)
	e.filter.Brokers, e.filter.Kinds = u.brokers("broker", e.brokers, ","), split(strings.ToLower(e.kinds), ",")
	for _, kind := range e.filter.Kinds {
		if !slices.Contains(client.EventKinds(), kind) {
			u.fault("--kind: %q is not one of %s", kind, strings.Join(client.EventKinds(), ", "))
		}
	}
	if u.has("until") && e.filter.Until.Before(e.filter.Since) {
		u.fault("--until is earlier than --since")
	}
}

func (e *eventsFlags) run(ctx context.Context, u *usage) error {
	if e.check(u); u.err() != nil {
		return u.err()
	}
	if e.logDir != "" {
		dir, err := homedir.Expand(e.logDir)
		if err != nil {
			return err
		}
		return e.show(client.ReadEvents(dir, e.filter))
	}
	if e.follow {
		e.wait, e.silenceMax = true, watchSilenceMax
	}
	return e.target.run(ctx, func(ctx context.Context, cluster *client.Cluster) error {
		if !e.follow {
			return e.show(admin.ListEvents(ctx, cluster, e.filter))
		}
		if e.filter.Since.IsZero() && e.filter.Latest == 0 {
			e.filter.Latest = eventsFirstFollowed
		}
		return admin.FollowEvents(ctx, cluster, e.filter, e.showFollowed, func(err error) {
			if err != nil {
				e.say("Waiting for the cluster: %v", err)
			} else {
				e.say("The cluster answers again.")
			}
		})
	})
}

func (e *eventsFlags) show(list client.EventList, err error) error {
	if err != nil {
		return err
	}
	if list.Warning != "" {
		e.say("Warning: %s.", list.Warning)
	}
	return e.print(render.Events(list, false))
}

func (e *eventsFlags) showFollowed(list client.EventList) error {
	if e.format != render.JSON {
		return e.print(render.Events(list, true))
	}
	for _, event := range list.Events {
		if err := e.print(render.Event(event)); err != nil {
			return err
		}
	}
	return nil
}

// moment reads a time, or how long ago it was. It is zero if the flag was left out.
func (u *usage) moment(name, text string) time.Time {
	if text = strings.TrimSpace(text); text == "" {
		return time.Time{}
	}
	if ago, err := parseLength(text); err == nil {
		return time.Now().Add(-ago)
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if moment, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), time.Local); err == nil {
			return moment
		}
	}
	u.fault("--%s %q: write how long ago, like 90m or 7d, or a time like 2026-01-31T12:00:00", name, text)
	return time.Time{}
}

// parseLength is parsePeriod, and also takes whole days, as 7d.
func parseLength(text string) (time.Duration, error) {
	if days, inDays := strings.CutSuffix(text, "d"); inDays {
		count, err := strconv.ParseUint(days, 10, 16)
		if err != nil {
			return 0, errors.New("write a length of time like 90m, 2h or 7d")
		}
		return time.Duration(count) * 24 * time.Hour, nil
	}
	return parsePeriod(text)
}
