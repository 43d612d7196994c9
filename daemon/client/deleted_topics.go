package client

import (
	"cmp"
	"context"
	"slices"
	"time"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/undelete"
	"klamm/daemon/internal/wire"
)

// DeletedTopic is a topic that was deleted, and is still kept.
type DeletedTopic struct {
	Name       string    `json:"name"`
	ID         string    `json:"id"`
	DeletedAt  time.Time `json:"deleted_at"`
	Until      time.Time `json:"kept_until"`
	Partitions int       `json:"partition_count"`
	SizeBytes  int64     `json:"size_bytes"`         // of every replica on a live broker
	Obstacle   string    `json:"obstacle,omitempty"` // why it cannot return now
}

// DeletedTopics lists them by name, the last deleted first. The error may match ErrNotEnforced.
func (c *Cluster) DeletedTopics(ctx context.Context) ([]DeletedTopic, error) {
	var listed []undelete.Listed
	if err := c.askController(ctx, wire.DescribeDeletedTopics, struct{}{}, &listed); err != nil {
		return nil, err
	}
	topics := meta.Map(listed, func(topic undelete.Listed) DeletedTopic { return DeletedTopic(topic) })
	slices.SortFunc(topics, func(a, b DeletedTopic) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), b.DeletedAt.Compare(a.DeletedAt))
	})
	return topics, nil
}

// Undelete brings back the deleted topic with that id. It returns the partitions in which a transaction was left open.
func (c *Cluster) Undelete(ctx context.Context, topicID string) (openTransactions []int32, err error) {
	var outcome undelete.Outcome
	err = c.askController(ctx, wire.AlterDeletedTopics, undelete.Change{TopicID: topicID}, &outcome)
	return outcome.OpenTransactions, err
}

// Purge ends the keeping of the deleted topic with that id, if it is kept.
func (c *Cluster) Purge(ctx context.Context, topicID string) error {
	return c.askController(ctx, wire.AlterDeletedTopics, undelete.Change{TopicID: topicID, Purge: true}, &undelete.Outcome{})
}
