package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/wire"
)

const (
	askTimeout      = 10 * time.Second
	askersMax       = 16
	whileItRuns     = "run preflight on the broker's machine while Kafka runs, with the file and the --override flags that Kafka was started with"
	protocolSetting = "inter.broker.protocol.version"
)

func (t *takeover) checkBrokers(ctx context.Context) error {
	brokers, err := t.session.Brokers(ctx)
	if err != nil {
		return err
	}
	self := slices.IndexFunc(brokers, func(b meta.Broker) bool { return b.ID == t.identity.Broker })
	if self < 0 {
		t.unchecked("what Kafka registers and runs with", errors.New("no broker of this id is running"), whileItRuns)
	} else {
		t.checkRegistration(ctx, brokers[self])
	}
	if t.security == nil { // which is a finding already
		return nil
	}

	// Each is asked as the daemon would ask it, which tries the certificates and the login for real.
	peers := wire.NewPeers(t.settings.Broker(), t.identity.Broker).Secured(t.security)
	answers, askers := make([]answer, len(brokers)), routine.NewGroup(askersMax)
	for i, broker := range brokers {
		askers.Go(func() error {
			answers[i] = ask(ctx, peers, broker)
			return nil
		})
	}
	if err := askers.Wait(); err != nil {
		return err
	}
	for i, broker := range brokers {
		t.checkAnswer(broker.ID, answers[i])
	}
	return nil
}

func (t *takeover) checkRegistration(ctx context.Context, running meta.Broker) {
	settings := t.settings.Broker()
	if running.Rack != settings.Rack {
		t.change("rack", fmt.Sprintf("Kafka has registered the rack %q, and Klamm would register %q", running.Rack, settings.Rack),
			"set broker.rack="+running.Rack)
	}
	endpoints, err := settings.Endpoints(ctx, config.SystemResolver)
	if err != nil {
		t.blocker("address", err.Error(), "set advertised.listeners="+joined(running.Endpoints))
		return
	}
	byListener := func(a, b meta.Endpoint) int { return cmp.Compare(a.Listener, b.Listener) }
	if !slices.Equal(slices.SortedFunc(slices.Values(endpoints), byListener), slices.SortedFunc(slices.Values(running.Endpoints), byListener)) {
		t.change("address", fmt.Sprintf("Kafka has registered %s, and Klamm would register %s", described(running.Endpoints), described(endpoints)),
			"give each listener Kafka's protocol, and set advertised.listeners="+joined(running.Endpoints))
	}
}

// answer is what a running broker said of its settings.
type answer struct {
	unreached, refused error
	settings           []config.Entry
}

func ask(ctx context.Context, peers *wire.Peers, broker meta.Broker) answer {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	control := peers.ControlPlane().Client(broker)
	defer control.Close()
	if _, err := control.Speaks(ctx, kmsg.LeaderAndISR, 0); err != nil {
		return answer{unreached: err}
	}
	client := peers.Client(broker)
	defer client.Close()
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.IncludeSynonyms = true
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: strconv.Itoa(int(broker.ID))}}
	response, err := client.Request(ctx, request)
	if err != nil {
		return answer{unreached: err}
	}
	resources := response.(*kmsg.DescribeConfigsResponse).Resources
	if len(resources) != 1 {
		return answer{refused: errors.New("its answer is about something else")}
	}
	return answer{refused: kerr.ErrorForCode(resources[0].ErrorCode), settings: resources[0].Configs}
}

func (t *takeover) checkAnswer(id meta.BrokerID, got answer) {
	switch {
	case got.unreached != nil:
		t.blocker("peer", fmt.Sprintf("Klamm could not reach broker %d as brokers reach each other: %v", id, got.unreached),
			"if that broker is well, mend the certificate, login or address that this names")
		return
	case got.refused != nil:
		t.unchecked(fmt.Sprintf("the settings of broker %d", id), got.refused, "allow the brokers' own principal DescribeConfigs on the cluster")
		return
	}
	release, err := config.ProtocolOf(got.settings)
	own := t.settings.Broker().InterBrokerProtocol
	if err != nil {
		t.blocker("protocol", fmt.Sprintf("on broker %d, %v", id, err), "upgrade Kafka, and then raise "+protocolSetting+" on every broker")
	} else if id == t.identity.Broker && release != config.UnknownRelease && release < own {
		t.note("Set %s=%v in the file. Klamm then stores only settings that this release of Kafka parses, which keeps the way back open.", protocolSetting, release)
	}
	if id == t.identity.Broker {
		t.checkDifferences(got.settings)
	}
}

func (t *takeover) checkDifferences(running []config.Entry) {
	for _, d := range t.settings.Broker().Differences(running) {
		ours := "have " + d.Ours
		if d.Ours == "" {
			ours = "leave it unset"
		}
		message := fmt.Sprintf("Kafka runs with %s=%s, and Klamm would %s", d.Name, d.Running, ours)
		switch {
		case d.Name == protocolSetting && d.ByDefault: // Brokers agree on versions by asking each other; see checkAnswer.
		case d.ByDefault:
			t.change("setting", message+", as later releases of Kafka do", fmt.Sprintf("set %s=%s", d.Name, d.Running))
		default:
			t.change("setting", message, "give it Kafka's value in the file, or the --override flag that Kafka has; or restart Kafka first, if the file is newer")
		}
	}
}

func joined(endpoints []meta.Endpoint) string {
	return strings.Join(meta.Map(endpoints, meta.Endpoint.String), ",")
}

// described adds the protocol where a listener's name does not give it.
func described(endpoints []meta.Endpoint) string {
	return strings.Join(meta.Map(endpoints, func(e meta.Endpoint) string {
		if e.Listener == e.Protocol.String() {
			return e.String()
		}
		return fmt.Sprintf("%v (%v)", e, e.Protocol)
	}), ",")
}
