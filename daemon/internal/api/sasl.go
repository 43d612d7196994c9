package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/wire"
)

// Package wire conducts logins. These answer the requests that come out of turn, or to a listener without SASL.

func (*Handler) saslHandshake(context.Context, *wire.Caller, *kmsg.SASLHandshakeRequest) *kmsg.SASLHandshakeResponse {
	return &kmsg.SASLHandshakeResponse{ErrorCode: kerr.IllegalSaslState.Code}
}

func (*Handler) saslAuthenticate(context.Context, *wire.Caller, *kmsg.SASLAuthenticateRequest) *kmsg.SASLAuthenticateResponse {
	return &kmsg.SASLAuthenticateResponse{ErrorCode: kerr.IllegalSaslState.Code, ErrorMessage: new("no SaslHandshake has begun a login")}
}
