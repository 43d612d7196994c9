package auth

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"
)

const (
	endpointTimeout  = 10 * time.Second
	endpointBytesMax = 1 << 20
)

// endpoint is where OAuth keys or tokens come from: a file, or an identity provider.
type endpoint struct {
	setting string // stands for the URL in errors, since that may hold a password
	url     *url.URL
	client  *http.Client
}

// newEndpoint takes whom to trust from the ssl.* options of the login module, as Kafka does.
func newEndpoint(p Properties, setting string, jaas JAASContext, log *slog.Logger) (endpoint, error) {
	location, err := url.Parse(p.get(setting))
	if err != nil || location.Scheme != "file" && location.Scheme != "https" && location.Scheme != "http" {
		return endpoint{}, fmt.Errorf("%s must be an https:, http: or file: URL", setting)
	}
	transport := &http.Transport{DisableKeepAlives: true} // Requests are minutes apart.
	var secured Dialer
	if location.Scheme == "https" {
		secured.keyring, err = newKeyring(PropertiesOf(jaas.Options(oauthModule)), log)
		transport.DialTLSContext = func(ctx context.Context, _, address string) (net.Conn, error) { return secured.Dial(ctx, address) }
	}
	// A redirect could lead from https to http, or hand the client's secret to another host.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return endpoint{setting, location, &http.Client{Transport: transport, Timeout: endpointTimeout, CheckRedirect: stay}}, within(jaas.Origin, err)
}

func (e endpoint) isFile() bool { return e.url.Scheme == "file" }

func (e endpoint) read(ctx context.Context) (content []byte, err error) {
	source, err := e.open(ctx)
	if err != nil {
		return nil, e.explain(err)
	}
	defer func() { err = e.explain(errors.Join(err, source.Close())) }()
	if content, err = io.ReadAll(io.LimitReader(source, endpointBytesMax+1)); len(content) > endpointBytesMax {
		return nil, fmt.Errorf("it gives more than %d MiB", endpointBytesMax>>20)
	}
	return content, err
}

func (e endpoint) open(ctx context.Context) (io.ReadCloser, error) {
	if e.isFile() {
		return os.Open(e.url.Path + e.url.Opaque)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, e.url.String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := e.client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, errors.Join(fmt.Errorf("it answers with HTTP status %d", response.StatusCode), response.Body.Close())
	}
	return response.Body, nil
}

func (e endpoint) explain(err error) error {
	if withURL, is := errors.AsType[*url.Error](err); is {
		err = withURL.Err
	}
	return within(e.setting, err)
}
