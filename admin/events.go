package admin

import (
	"context"
	"slices"
	"time"

	"klamm/daemon/client"
)

const followInterval = 500 * time.Millisecond

// ListEvents returns some of the cluster's history, in order of time.
func ListEvents(ctx context.Context, cluster *client.Cluster, filter client.EventFilter) (client.EventList, error) {
	list, err := cluster.Events(ctx, filter)
	sortEvents(list.Events)
	return list, err
}

func sortEvents(events []client.Event) {
	slices.SortStableFunc(events, func(a, b client.Event) int { return a.Time.Compare(b.Time) })
}

// FollowEvents calls show with the events so far, and then with each new few, until ctx ends or show fails. It goes on
// through an outage where it left off. It calls lost when one begins, and with nil when it ends.
func FollowEvents(ctx context.Context, cluster *client.Cluster, filter client.EventFilter, show func(client.EventList) error, lost func(error)) error {
	for first, out := true, false; ; first = false {
		patience, cancel := context.WithTimeout(ctx, partWaitMax)
		list, err := ListEvents(patience, cluster, filter)
		cancel()
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // That is how following ends.
		case err != nil && (first || !mayPass(err)):
			return err
		case (err != nil) != out:
			out = !out
			lost(err)
		}
		if err == nil {
			filter.After, filter.Latest = list.Next, 0
			if err := show(list); err != nil {
				return err
			}
		}
		select {
		case <-time.After(followInterval):
		case <-ctx.Done():
		}
	}
}
