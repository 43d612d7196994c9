package cli

import (
	"context"
	"errors"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"klamm/admin"
	"klamm/daemon/client"
)

// recentWrites is how long after its last record a topic counts as in use.
const recentWrites = time.Hour

// mayAsk reports whether a person is there to answer. Kafka's script never asks, so its callers would hang.
func (t *topics) mayAsk(command *cobra.Command) bool {
	stdin, isFile := t.Stdin.(*os.File)
	return isFile && isTerminal(stdin) && isTerminal(t.Stdout) && isTerminal(t.Stderr) && command.Annotations[scriptAnnotation] == ""
}

// confirmDeletion asks if a topic is in use, or could not be shown to be idle.
func (t *topics) confirmDeletion(ctx context.Context) error {
	var uses []admin.TopicUse
	selection := t.selection
	selection.IfExists = selection.IfExists || t.purge // It may be deleted already.
	var unchecked error
	err := t.run(ctx, func(ctx context.Context, cluster *client.Cluster) error {
		if uses, unchecked = admin.FindTopicUse(ctx, cluster, selection, time.Now().Add(-recentWrites)); uses == nil {
			return unchecked
		}
		return nil
	})
	if err != nil {
		return err
	}
	doubtful := unchecked != nil
	var names []string
	for _, use := range uses {
		names = append(names, regexp.QuoteMeta(use.Topic))
		if len(use.Groups) == 0 && !use.Written {
			continue
		}
		doubtful = true
		t.say("Topic %s is in use:", use.Topic)
		for _, group := range use.Groups {
			t.say("  Group %s reads it.", group)
		}
		if use.Written {
			t.say("  It was written to in the last hour.")
		}
	}
	if !doubtful {
		return nil
	}
	if unchecked != nil {
		for _, fault := range faultsOf(unchecked) {
			t.say("Could not check for %v", fault)
		}
	}
	// The answer is about these topics, not about others that match the pattern by then.
	if len(uses) == 1 {
		t.selection.Topic = uses[0].Topic
		t.say("This deletes the topic and all of its records.")
	} else {
		t.selection.Topic = strings.Join(names, "|")
		t.say("This deletes %d topics and all of their records.", len(uses))
	}
	sure, err := t.confirm(ctx)
	if err == nil && !sure {
		return errors.New("nothing was deleted; answer y, or give --force")
	}
	return err
}
