package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"klamm/daemon/internal/config"
)

// signatureAlgorithms has no "none", and none with a shared secret, for which a public key could be passed off.
var signatureAlgorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// tokenValidator judges JSON Web Tokens as Kafka's OAuthBearerValidatorCallbackHandler does (KIP-768).
type tokenValidator struct {
	keys         *keySet
	expected     jwt.Expected
	clockSkew    time.Duration
	subjectClaim string
}

func newTokenValidator(p Properties, jaas JAASContext, log *slog.Logger) (*tokenValidator, error) {
	const keysSetting, handlerSetting = "sasl.oauthbearer.jwks.endpoint.url", "sasl.server.callback.handler.class"
	if p.get(handlerSetting) == "" || p.get(keysSetting) == "" {
		return nil, fmt.Errorf("OAUTHBEARER would take unsigned tokens, which anyone can make; set %s, and for the listener oauthbearer.%s=%s",
			keysSetting, handlerSetting, config.OAuthValidatorClass)
	}
	source, sourceErr := newEndpoint(p, keysSetting, jaas, log)
	ageMax, ageErr := p.millis("sasl.oauthbearer.jwks.endpoint.refresh.ms", time.Hour)
	skewSeconds, skewErr := p.count("sasl.oauthbearer.clock.skew.seconds", 30)
	v := &tokenValidator{
		keys:         &keySet{source: source, ageMax: ageMax, log: log},
		expected:     jwt.Expected{Issuer: p.get("sasl.oauthbearer.expected.issuer"), AnyAudience: config.SplitList(p.get("sasl.oauthbearer.expected.audience"))},
		clockSkew:    time.Duration(min(skewSeconds, 1<<31)) * time.Second,
		subjectClaim: cmp.Or(p.get("sasl.oauthbearer.sub.claim.name"), "sub"),
	}
	// An identity provider is not asked yet: its outage must not keep a broker from starting.
	if sourceErr == nil && source.isFile() {
		sourceErr = v.keys.refresh(context.Background())
	}
	return v, errors.Join(sourceErr, ageErr, skewErr)
}

// validate quotes nothing of the token in its errors.
func (v *tokenValidator) validate(text string) (subject string, expiry time.Time, _ error) {
	token, err := jwt.ParseSigned(text, signatureAlgorithms)
	if err != nil {
		return "", expiry, errors.New("it is no JSON Web Token that is signed with a private key")
	}
	var claims jwt.Claims
	var all map[string]any
	signed := false
	for _, key := range v.keys.candidates(token.Headers[0].KeyID) {
		signed = signed || (key.Algorithm == "" || key.Algorithm == token.Headers[0].Algorithm) && token.Claims(key, &claims, &all) == nil
	}
	subject, _ = all[v.subjectClaim].(string)
	switch subject = strings.TrimSpace(subject); {
	case !signed:
		return "", expiry, errors.New("no known key has signed it")
	case claims.Expiry == nil || claims.IssuedAt == nil || subject == "":
		return "", expiry, fmt.Errorf("it needs the claims exp, iat and %s", v.subjectClaim)
	case len(claims.Audience) > 0 && len(v.expected.AnyAudience) == 0: // It may be meant for any other service.
		return "", expiry, errors.New("it names an audience, and sasl.oauthbearer.expected.audience is not set")
	}
	claims.IssuedAt = nil // Kafka takes any.
	return subject, claims.Expiry.Time(), claims.ValidateWithLeeway(v.expected, v.clockSkew)
}

// bearerMessage is the client's only message (RFC 7628). Extensions beside the token are ignored.
var bearerMessage = regexp.MustCompile(`^n,(?:a=([^,]+))?,\x01(?:[A-Za-z]+=[^\x01]+\x01)*?auth=(?i:bearer) +([-\w~+/.]+=*)\x01(?:[A-Za-z]+=[^\x01]+\x01)*\x01$`)

type bearerExchange struct {
	validator *tokenValidator
	expiry    time.Time
}

// Step implements Exchange.
func (e *bearerExchange) Step(message []byte) (_ []byte, _ Principal, err error) {
	parts := bearerMessage.FindStringSubmatch(string(message))
	if parts == nil {
		return nil, "", errors.New("the message is not one of OAUTHBEARER")
	}
	var subject string
	if subject, e.expiry, err = e.validator.validate(parts[2]); err != nil {
		return nil, "", fmt.Errorf(`{"status":"invalid_token"}: %w`, err)
	}
	if actingAs := parts[1]; actingAs != "" && actingAs != subject {
		return nil, "", errImpersonation
	}
	return []byte{}, User(subject), nil
}
