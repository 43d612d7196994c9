package auth

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"klamm/daemon/internal/config"
)

// tokenSource gets tokens as Kafka's OAuthBearerLoginCallbackHandler does: from a file, or for client credentials.
type tokenSource struct {
	endpoint    endpoint
	credentials clientcredentials.Config

	mu              sync.Mutex // spans a request, so that many connections cause one
	token           string
	renewAt, expiry time.Time
}

func newBearerLogin(p Properties, jaas JAASContext) (sasl.Mechanism, error) {
	const tokenSetting, handlerSetting = "sasl.oauthbearer.token.endpoint.url", "sasl.login.callback.handler.class"
	if p.get(handlerSetting) == "" || p.get(tokenSetting) == "" {
		return nil, fmt.Errorf("OAUTHBEARER would log in with an unsigned token; set %s, and %s=%s", tokenSetting, handlerSetting, config.OAuthLoginClass)
	}
	from, err := newEndpoint(p, tokenSetting, jaas, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	options, extensions := jaas.Options(oauthModule), map[string]string{}
	for name, value := range options {
		if name, isExtension := strings.CutPrefix(name, "extension_"); isExtension {
			extensions[name] = value
		}
	}
	source := &tokenSource{endpoint: from, credentials: clientcredentials.Config{
		ClientID: options["clientId"], ClientSecret: options["clientSecret"], Scopes: strings.Fields(options["scope"]),
		TokenURL: from.url.String(), AuthStyle: oauth2.AuthStyleInHeader,
	}}
	if !from.isFile() && (options["clientId"] == "" || options["clientSecret"] == "") {
		return nil, within(jaas.Origin, fmt.Errorf(`it needs %s required clientId="..." clientSecret="..." to log in with`, oauthModule))
	}
	escaped, err := p.flag("sasl.oauthbearer.header.urlencode")
	if !escaped {
		from.client.Transport = unescapedLogin{from.client.Transport, options["clientId"], options["clientSecret"]}
	}
	return oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
		token, err := source.current(ctx)
		return oauth.Auth{Token: token, Extensions: extensions}, noCredential(err)
	}), err
}

// unescapedLogin sends client credentials as Kafka does by default. The library escapes them, which some providers do not undo.
type unescapedLogin struct {
	http.RoundTripper
	id, secret string
}

func (u unescapedLogin) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.SetBasicAuth(u.id, u.secret)
	return u.RoundTripper.RoundTrip(request)
}

// current renews a token halfway through its life, which leaves the other half for the provider to be down in.
func (s *tokenSource) current(ctx context.Context) (string, error) {
	if s.endpoint.isFile() {
		content, err := s.endpoint.read(ctx)
		return strings.TrimSpace(string(content)), err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().Before(s.renewAt) {
		return s.token, nil
	}
	if err := s.renew(ctx); err != nil && !time.Now().Before(s.expiry) {
		return "", err
	}
	s.renewAt = time.Now().Add(time.Until(s.expiry) / 2)
	return s.token, nil
}

func (s *tokenSource) renew(ctx context.Context) error {
	granted, err := s.credentials.Token(context.WithValue(ctx, oauth2.HTTPClient, s.endpoint.client))
	if refusal, refused := errors.AsType[*oauth2.RetrieveError](err); refused { // Its text has the whole answer, which may repeat the secret.
		err = fmt.Errorf("it answers with HTTP status %d and the error %.40q; check clientId, clientSecret and scope", refusal.Response.StatusCode, refusal.ErrorCode)
	}
	if err != nil {
		return s.endpoint.explain(err)
	}
	s.token, s.expiry = granted.AccessToken, granted.Expiry
	// Brokers go by the token's own claim.
	var claims jwt.Claims
	if token, err := jwt.ParseSigned(s.token, signatureAlgorithms); err == nil && token.UnsafeClaimsWithoutVerification(&claims) == nil && claims.Expiry != nil {
		s.expiry = claims.Expiry.Time()
	}
	return nil
}
