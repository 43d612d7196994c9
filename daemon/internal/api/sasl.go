package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/wire"
)

// Package wire conducts logins. These answer the requests that come out of turn, or to a listener without SASL.

func (*Handler) saslHandshake(context.Context, *wire.Caller, *kmsg.SASLHandshakeRequest) *kmsg.SASLHandshakeResponse {
	response := kmsg.NewPtrSASLHandshakeResponse()
	response.ErrorCode = kerr.IllegalSaslState.Code
	return response
}

func (*Handler) saslAuthenticate(context.Context, *wire.Caller, *kmsg.SASLAuthenticateRequest) *kmsg.SASLAuthenticateResponse {
	response := kmsg.NewPtrSASLAuthenticateResponse()
	response.ErrorCode, response.ErrorMessage = kerr.IllegalSaslState.Code, new("no SaslHandshake has begun a login")
	return response
}
