package admin

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/client"
)

// Selection picks topics. The zero value picks all.
type Selection struct {
	// Topic is a name first: a legal topic name picks that topic alone. Anything else is a
	// regular expression for the whole name, in which a comma means "or".
	Topic string
	// ID picks the topic with that id, in place of Topic.
	ID              string
	ExcludeInternal bool
	// IfExists makes it no error that Topic or ID picks nothing.
	IfExists bool
}

func (s Selection) isName() bool {
	return s.ID == "" && s.Topic != "" && !strings.ContainsFunc(s.Topic, func(r rune) bool {
		alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
		return !alphanumeric && r != '.' && r != '_' && r != '-'
	})
}

func (s Selection) matcher() (func(client.Topic) bool, error) {
	switch {
	case s.ID != "":
		return func(topic client.Topic) bool { return topic.ID == s.ID }, nil
	case s.Topic == "":
		return func(client.Topic) bool { return true }, nil
	case s.isName():
		return func(topic client.Topic) bool { return topic.Name == s.Topic }, nil
	}
	expression := strings.NewReplacer(",", "|", " ", "").Replace(s.Topic)
	pattern, err := regexp.Compile(expression)
	if err != nil {
		return nil, fmt.Errorf("%q is neither a topic name nor a pattern (such as 'orders.*'): %w", s.Topic, err)
	}
	pattern.Longest()
	return func(topic client.Topic) bool { return pattern.FindString(topic.Name) == topic.Name }, nil
}

// resolve returns a layout that holds just the selected topics.
func (s Selection) resolve(ctx context.Context, cluster *client.Cluster) (*client.Layout, error) {
	s = s.trimmed()
	matches, err := s.matcher()
	if err != nil {
		return nil, err
	}
	var names []string
	if s.isName() {
		names = []string{s.Topic}
	}
	layout, err := cluster.Layout(ctx, names)
	if err != nil {
		return nil, err
	}
	layout.Topics = slices.DeleteFunc(layout.Topics, func(topic client.Topic) bool {
		return !matches(topic) || topic.Internal && s.ExcludeInternal
	})
	switch {
	case len(layout.Topics) > 0 || s.IfExists || s.ID == "" && s.Topic == "":
		return layout, nil
	case s.ID != "":
		return nil, refusal(kerr.UnknownTopicID, "TopicId '%s' does not exist as expected", s.ID)
	default:
		return nil, refusal(kerr.UnknownTopicOrPartition, "Topic '%s' does not exist as expected", s.Topic)
	}
}

// trimmed drops the spaces and quotes that scripts leave around a value, unless that would
// leave nothing, which picks everything.
func (s Selection) trimmed() Selection {
	if bare := strings.Trim(s.Topic, " \t\r\n\"'"); bare != "" {
		s.Topic = bare
	}
	return s
}

// resolveToChange is resolve for operations that do harm to the wrong topic. They must be
// told which, and no pattern leads them to an internal one.
func (s Selection) resolveToChange(ctx context.Context, cluster *client.Cluster) (*client.Layout, error) {
	if s.Topic == "" && s.ID == "" {
		return nil, refusal(kerr.InvalidRequest, "no topic is selected; give a name or a pattern")
	}
	s.ExcludeInternal = s.ExcludeInternal || s.ID == "" && !s.trimmed().isName()
	return s.resolve(ctx, cluster)
}

func topicNames(layout *client.Layout) []string {
	names := make([]string, len(layout.Topics))
	for i, topic := range layout.Topics {
		names[i] = topic.Name
	}
	return names
}
