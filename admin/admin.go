// Package admin manages a cluster's topics, leaders, settings, offsets, consumer groups and transactions.
// It works on Klamm and on Apache Kafka, through a broker or through ZooKeeper, whichever the
// client.Cluster was connected to.
//
// Functions return values and never print; the JSON form of those values is what the commands
// print with --output json. Input is checked whole before anything is written, and an error
// lists every fault. A function that changes something returns once every live broker shows
// the change. If the context's deadline comes first, it returns its result along with an
// error that matches client.ErrPending.
package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/go-multierror"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

// refusal is an error that matches the code which a broker would have answered with.
func refusal(kind *kerr.Error, format string, args ...any) error {
	return client.Refusal(kind.Code, new(fmt.Sprintf(format, args...)))
}

// askAnyBroker returns the first answer that a live broker gives, or the last one's failure.
func askAnyBroker(ctx context.Context, cluster *client.Cluster, layout *client.Layout, request func(broker int32) kmsg.Request) (kmsg.Response, error) {
	var response kmsg.Response
	err := errors.New("no broker is running")
	for _, broker := range layout.Brokers {
		if response, err = cluster.RequestBroker(ctx, broker.ID, request(broker.ID)); err == nil {
			break
		}
	}
	return response, err
}

// firstLine words the first of an error's faults, for where there is room for only one.
func firstLine(err error) string {
	if list, isList := errors.AsType[*multierror.Error](err); isList && len(list.Errors) > 0 {
		return firstLine(list.Errors[0])
	}
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}
