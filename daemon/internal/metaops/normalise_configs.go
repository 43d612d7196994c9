package metaops

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/config"
)

// NormaliseConfigs rewrites the overrides that this broker has loaded and that Kafka might not parse, without changing their
// meaning. Earlier releases stored some, and lowering inter.broker.protocol.version makes more. It needs Local.
func (o Ops) NormaliseConfigs(ctx context.Context) error {
	keep := func(stored map[string]string, _ *config.Broker) (map[string]string, error) { return stored, nil }
	var alterations []alteration
	for _, name := range []string{"", strconv.Itoa(int(o.Self))} {
		alterations = append(alterations, alteration{resource: resource{kmsg.ConfigResourceTypeBroker, name}, apply: keep})
	}
	for _, name := range o.Local.TopicsToNormalise() {
		alterations = append(alterations, alteration{resource: resource{kmsg.ConfigResourceTypeTopic, name}, apply: keep})
	}
	var faults []error
	for _, done := range o.alterAll(ctx, alterations, false) {
		if done.err != nil && !errors.Is(done.err, kerr.UnknownTopicOrPartition) { // The overrides of a deleted topic harm nobody.
			faults = append(faults, fmt.Errorf("%v %q: %w", done.kind, done.name, done.err))
		}
	}
	return errors.Join(faults...)
}
