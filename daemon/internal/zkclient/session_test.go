package zkclient

import (
	"bytes"
	"context"
	"io"
	"log"
	"net"
	"strings"
	"testing"
	"time"
)

func TestParseConnect(t *testing.T) {
	for connect, want := range map[string]string{
		"a":                    "a:2181",
		"a:1/k,b:1/k":          "a:1 /k,b:1/k",
		"a:1/k # ours":         "a:1 /k # ours",
		"a:1, b:2,/kafka/one/": "a:1 b:2 /kafka/one",
		"[::1],[::1]:7/":       "[::1]:2181 [::1]:7",
	} {
		servers, chroot, err := parseConnect(connect)
		must(t, err)
		equal(t, strings.TrimSpace(strings.Join(append(servers, chroot), " ")), want)
	}
	for connect, fault := range map[string]string{
		"": "no host", "/kafka": "no host", "a:port": "not a port", "a:70000": "not a port", ":1": "not a host",
		"a:1//k": "plain path", "a:1/k/../j": "plain path",
		`"a:1/k"`: "quotes", "a:1 # ours": "comment",
	} {
		if _, _, err := parseConnect(connect); err == nil || !strings.Contains(err.Error(), fault) {
			t.Errorf("%q: got %v, want %q", connect, err, fault)
		}
	}
}

func TestChrootIsCreatedOnlyOnRequest(t *testing.T) {
	ctx, address := testContext(t), startServer(t).Address()
	_, err := Connect(ctx, Options{Connect: address + "/a/b"})
	wantError(t, err, ErrNoChroot)
	root := connect(t, address)
	equal(t, read(t, root, "/a").Exists, false)

	must(t, connect(t, address+"/a/b").Commit(ctx, Create("/c", []byte("inside"))))
	equal(t, string(read(t, root, "/a/b/c").Data), "inside")
}

func TestUnreachableNamesTheAddressAndTheCause(t *testing.T) {
	web := serve(t, func(conn net.Conn) {
		_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
		_, _ = io.Copy(io.Discard, conn)
	})
	for cause, options := range map[string]Options{
		"refused":       {Connect: closedAddress(t), ConnectTimeout: time.Hour, FailFast: true},
		"not ZooKeeper": {Connect: web, ConnectTimeout: time.Hour, FailFast: true},
		"no session":    {Connect: silentAddress(t), ConnectTimeout: 400 * time.Millisecond},
	} {
		_, err := Connect(testContext(t), options)
		wantError(t, err, ErrUnreachable)
		if !strings.Contains(err.Error(), options.Connect) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q lacks the address or %q", err, cause)
		}
	}
}

func TestBadServersAreSkippedQuietly(t *testing.T) {
	var logged bytes.Buffer
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)

	server := startServer(t)
	// A name with an empty label fails to resolve without any query being sent.
	servers := []string{silentAddress(t), closedAddress(t), "no..host:2181", server.Address()}
	session := connectWith(t, Options{Connect: strings.Join(servers, ","), SessionTimeout: time.Second, ConnectTimeout: time.Minute})
	// Wherever it began, reconnecting takes it round all the others.
	server.DropConnections()
	must(t, session.Commit(testContext(t), Create("/reached", nil)))
	session.Close()
	equal(t, logged.String(), "")
}

func TestWriteQueuedBeforeExpiryNeverHappens(t *testing.T) {
	ctx, server := testContext(t), startServer(t)
	proxy := startProxy(t, server)
	session := connect(t, proxy.address)
	restore := proxy.cutOff(t, server, session)
	written := make(chan error)
	go func() { written <- session.Commit(ctx, Create("/stale", nil)) }()
	server.ExpireSession(session.ID())
	restore()

	wantError(t, <-written, ErrExpired)
	<-session.Expired()
	dials := proxy.accepted.Load()
	_, err := session.Get(ctx, "/")
	wantError(t, err, ErrExpired)
	session.Close()
	equal(t, proxy.accepted.Load(), dials)
	equal(t, read(t, connect(t, server.Address()), "/stale").Exists, false)
}

func TestOutageEndsNothingByItself(t *testing.T) {
	ctx, server := testContext(t), startServer(t)
	proxy := startProxy(t, server)
	session := connectWith(t, Options{Connect: proxy.address, SessionTimeout: 200 * time.Millisecond, ConnectTimeout: time.Minute})
	proxy.cutOff(t, server, session)

	brief, cancel := context.WithTimeout(ctx, 3*session.options.SessionTimeout)
	defer cancel()
	_, err := session.Get(brief, "/")
	wantError(t, err, context.DeadlineExceeded)
	equal(t, isClosed(session.Expired()), false)
	wantError(t, session.Outage(), ErrUnreachable)
}

func TestSessionEndsWhenTheServerWasWiped(t *testing.T) {
	ctx, server := testContext(t), startServer(t)
	proxy := startProxy(t, server)
	session := connectWith(t, Options{Connect: proxy.address, SessionTimeout: 600 * time.Millisecond, ConnectTimeout: time.Minute})
	for range 50 { // leaves the wiped server far behind
		must(t, session.Commit(ctx, CreateSequential("/n", nil)))
	}
	must(t, session.Ensure(ctx, "/cluster"))

	proxy.upstream.Store(new(startServer(t).Address()))
	server.DropConnections()
	_, err := session.Get(ctx, "/")
	wantError(t, err, ErrExpired)
	equal(t, read(t, connect(t, proxy.address), "/cluster").Exists, false)
}

func TestCloseRemovesEphemerals(t *testing.T) {
	address := startServer(t).Address()
	session, observer := connect(t, address), connect(t, address)
	must(t, session.Commit(testContext(t), CreateEphemeral("/mine", nil)))
	session.Close()
	equal(t, read(t, observer, "/mine").Exists, false)
}

func TestCloseReleasesCallersDuringAnOutage(t *testing.T) {
	ctx, server := testContext(t), startServer(t)
	proxy := startProxy(t, server)
	session := connect(t, proxy.address)
	proxy.cutOff(t, server, session)
	failed := make(chan error)
	go func() { failed <- session.Sync(ctx) }()
	session.Close()
	wantError(t, <-failed, ErrExpired)
}
