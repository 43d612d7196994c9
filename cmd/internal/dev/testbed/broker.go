package testbed

import (
	"context"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Settings are the lines of a properties file.
type Settings map[string]string

// With returns a copy with more laid over it.
func (s Settings) With(more ...Settings) Settings {
	merged := Settings{}
	maps.Copy(merged, s)
	for _, settings := range more {
		maps.Copy(merged, settings)
	}
	return merged
}

// WriteFile saves the settings.
func (s Settings) WriteFile(path string) error {
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(s)) {
		fmt.Fprintf(&text, "%s=%s\n", key, s[key])
	}
	return os.WriteFile(path, []byte(text.String()), 0o644)
}

// Broker is one broker of a Cluster. It keeps its port and disk across restarts; Settings and Distribution may be
// changed between them.
type Broker struct {
	*Process
	ID           int32
	Address      string
	LogDir       string
	ConfigPath   string
	OutputPath   string
	Settings     Settings
	Distribution Distribution

	client *kgo.Client
	paused bool
}

// Launch starts the process and does not wait for it to serve.
func (b *Broker) Launch() (err error) {
	if b.Running() {
		return fmt.Errorf("broker %d is already running", b.ID)
	}
	if err := b.Settings.WriteFile(b.ConfigPath); err != nil {
		return err
	}
	b.paused = false
	b.Process, err = StartLogged(b.Distribution.Command("daemon", b.ConfigPath), b.OutputPath)
	return err
}

// Pause freezes the process, as a long garbage collection or a suspended machine would.
func (b *Broker) Pause() error {
	b.paused = true
	return b.Signal(syscall.SIGSTOP)
}

// Resume undoes Pause.
func (b *Broker) Resume() error {
	b.paused = false
	return b.Signal(syscall.SIGCONT)
}

// Request sends one request to this very broker, once.
func (b *Broker) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	return b.client.SeedBrokers()[0].Request(ctx, request)
}

// Metadata returns this broker's view of the cluster and of the named topics, which it does not create.
func (b *Broker) Metadata(ctx context.Context, topics ...string) (*kmsg.MetadataResponse, error) {
	if !b.Running() {
		return nil, fmt.Errorf("broker %d %w:\n%s", b.ID, ErrExited, Tail(b.OutputPath, 20))
	}
	request := &kmsg.MetadataRequest{Topics: make([]kmsg.MetadataRequestTopic, len(topics))}
	for i := range topics {
		request.Topics[i].Topic = &topics[i]
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return request.RequestWith(ctx, b)
}

func (b *Broker) listedIn(metadata *kmsg.MetadataResponse) bool {
	return slices.ContainsFunc(metadata.Brokers, func(listed kmsg.MetadataResponseBroker) bool {
		return net.JoinHostPort(listed.Host, strconv.Itoa(int(listed.Port))) == b.Address
	})
}
