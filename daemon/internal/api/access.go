package api

import (
	"context"
	"net"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/auth"
	"klamm/daemon/internal/wire"
)

// The operations and resources of ACLs.
const (
	opRead            = kmsg.ACLOperationRead
	opWrite           = kmsg.ACLOperationWrite
	opCreate          = kmsg.ACLOperationCreate
	opDelete          = kmsg.ACLOperationDelete
	opAlter           = kmsg.ACLOperationAlter
	opDescribe        = kmsg.ACLOperationDescribe
	opClusterAction   = kmsg.ACLOperationClusterAction
	opDescribeConfigs = kmsg.ACLOperationDescribeConfigs
	opAlterConfigs    = kmsg.ACLOperationAlterConfigs
	opIdempotentWrite = kmsg.ACLOperationIdempotentWrite

	aTopic       = kmsg.ACLResourceTypeTopic
	aGroup       = kmsg.ACLResourceTypeGroup
	aTransaction = kmsg.ACLResourceTypeTransactionalId
	theCluster   = kmsg.ACLResourceTypeCluster
)

var denialCodes = map[kmsg.ACLResourceType]error{
	aTopic: kerr.TopicAuthorizationFailed, aGroup: kerr.GroupAuthorizationFailed,
	aTransaction: kerr.TransactionalIDAuthorizationFailed, theCluster: kerr.ClusterAuthorizationFailed,
}

// permission stands between a caller and a handler, which itself knows nothing of ACLs.
// It may take out of the request whatever the caller must not ask.
type permission func(access, kmsg.Request) authorization

// authorization is what becomes of a request. The zero value lets it through.
type authorization struct {
	// refusal is sent instead of handling the request.
	refusal *wire.Reply
	// amend takes out of the response what the caller must not learn, and adds the parts that were refused.
	amend func(kmsg.Response)
	// hangUp closes the connection afterwards, to tell a caller that expects no response.
	hangUp error
}

// guarding adapts a permission for one type of request.
func guarding[Request kmsg.Request](check func(access, Request) authorization) permission {
	return func(a access, request kmsg.Request) authorization { return check(a, request.(Request)) }
}

// thenAmend adds a change to what the handler answered. It is made before the refused parts are put back.
func thenAmend[Response kmsg.Response](v authorization, amend func(Response)) authorization {
	later := v.amend
	v.amend = func(response kmsg.Response) {
		amend(response.(Response))
		if later != nil {
			later(response)
		}
	}
	return v
}

// guarded handles a request as far as the caller's ACLs allow.
func (h *Handler) guarded(ctx context.Context, caller *wire.Caller, request kmsg.Request, check permission, handle handleFunc) (wire.Reply, error) {
	if h.Authorizer == nil {
		return handle(h, ctx, caller, request)
	}
	v := check(h.accessOf(caller), request)
	var reply wire.Reply
	var err error
	if v.refusal != nil {
		reply = *v.refusal
	} else {
		reply, err = handle(h, ctx, caller, request)
	}
	switch await, response := reply.Await, reply.Response; {
	case v.hangUp != nil:
		return wire.Reply{}, v.hangUp
	case v.amend == nil || response == nil:
	case await == nil:
		v.amend(response)
	default:
		reply.Await = func(ctx context.Context) {
			await(ctx)
			v.amend(response)
		}
	}
	return reply, err
}

// access is what one caller may do.
type access struct {
	*Handler
	client auth.Client
}

func (h *Handler) accessOf(caller *wire.Caller) access {
	a := access{h, auth.Client{Principal: caller.Principal}}
	if address, ok := caller.Address.(*net.TCPAddr); ok {
		a.client.Address = address.AddrPort().Addr().Unmap().WithZone("")
	}
	return a
}

// may is for choosing what to show. Being told no is not worth a log line.
func (a access) may(operation kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	return a.Authorizer.Allows(a.client, operation, kind, name)
}

func (a access) mayOnCluster(operation kmsg.ACLOperation) bool {
	return a.may(operation, theCluster, auth.ClusterName)
}

// need is for what the caller asked for by name. Its error is the code to refuse with.
func (a access) need(operation kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) error {
	if a.may(operation, kind, name) {
		return nil
	}
	if a.denials.Allow() {
		a.Log.Info("denied by the ACLs", "principal", a.client.Principal, "host", a.client.Address, "operation", operation, "resource_type", kind, "resource", name)
	}
	return denialCodes[kind]
}

func (a access) needOnCluster(operation kmsg.ACLOperation) error {
	return a.need(operation, theCluster, auth.ClusterName)
}

// narrow leaves, of a response's authorized operations, those that the caller has.
func (a access) narrow(operations int32, kind kmsg.ACLResourceType, name string) int32 {
	if operations < 0 { // not asked for
		return operations
	}
	for operation := opRead; operation <= opIdempotentWrite; operation++ {
		if !a.may(operation, kind, name) {
			operations &^= 1 << operation
		}
	}
	return operations
}

// anyone is the permission of requests that only set up a connection.
func anyone(access, kmsg.Request) authorization { return authorization{} }
