package admin

import (
	"context"

	"klamm/daemon/client"
)

// TopicList is the result of ListTopics.
type TopicList struct {
	Topics []string `json:"topics"`
}

// ListTopics names the selected topics in order. Selecting none is no error.
func ListTopics(ctx context.Context, cluster *client.Cluster, selection Selection) (TopicList, error) {
	selection.IfExists = true
	layout, err := selection.resolve(ctx, cluster)
	if err != nil {
		return TopicList{}, err
	}
	return TopicList{Topics: topicNames(layout)}, nil
}
