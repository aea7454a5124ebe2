package kafka

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/tlsnet"
)

const (
	readBufferBytes = 8 << 10
	// closeGrace is how long a connection that we close waits for the requests in its pipeline.
	closeGrace = time.Second
)

var errPanic = errors.New("a handler panicked")

// conn is one client connection. Its goroutine reads requests and handles the serial ones. The
// pipeline's goroutine answers the pipelined ones, and the two never write at the same time.
type conn struct {
	server   *Server
	socket   net.Conn
	in       *bufio.Reader
	host     string
	session  session
	memory   *wallet
	pipeline pipeline
	// delivered counts the bytes of the frames that have arrived whole.
	delivered int64
	// pause is the throttle that the last request was given.
	pause time.Duration
	// loginTimer ends the connection unless the client is known by then.
	loginTimer *time.Timer
	// lastReply is when a reply was last written, in Unix nanoseconds.
	lastReply atomic.Int64

	// serving ends when the server stops.
	serving context.Context
	// reading ends when no further request will be taken. Its cause says why.
	reading     context.Context
	stopReading context.CancelCauseFunc
	// replying ends when the client has hung up, or closeGrace after reading.
	replying     context.Context
	stopReplying context.CancelFunc
}

// request is a decoded request, and the memory that was taken for it.
type request struct {
	call
	body                    kmsg.Request
	frameCharge, bodyCharge int
}

func (s *Server) serveConn(ctx context.Context, socket net.Conn) {
	defer s.lobby.Leave(socket)
	loginBy := time.Now().Add(s.settings.HandshakeTimeout)
	if tlsnet.Handshake(ctx, socket) != nil {
		return // it is logged and closed
	}
	c := &conn{server: s, socket: socket, in: bufio.NewReaderSize(socket, readBufferBytes), memory: s.memory.newWallet(), serving: ctx}
	c.host, _, _ = net.SplitHostPort(socket.RemoteAddr().String())
	c.reading, c.stopReading = context.WithCancelCause(ctx)
	c.replying, c.stopReplying = context.WithCancel(context.WithoutCancel(ctx))
	c.loginTimer = time.AfterFunc(time.Until(loginBy), func() { c.stopReading(errSlowLogin) })
	defer c.loginTimer.Stop()
	woundDown := make(chan struct{})
	context.AfterFunc(c.reading, func() {
		defer close(woundDown)
		c.interruptRead()
		select {
		case <-time.After(closeGrace):
			c.stopReplying()
		case <-c.replying.Done():
		}
	})

	c.stopReading(c.guard(c.serveRequests))
	c.pipeline.close()
	c.stopReplying()
	<-woundDown
	c.memory.settle()
	c.close()

	if cause := context.Cause(c.reading); errors.Is(cause, errBadRequest) || errors.Is(cause, errStalled) || errors.Is(cause, errSlowLogin) {
		s.warn("closed a connection", "client", socket.RemoteAddr(), "reason", cause)
	} else {
		s.logger.Debug("connection ended", "client", socket.RemoteAddr(), "reason", cause)
	}
}

// guard turns a panic in f into an error, so that it costs this connection only.
func (c *conn) guard(f func() error) (err error) {
	defer func() {
		if v := recover(); v != nil {
			c.server.logger.Error("panic while serving a client; closing its connection",
				"client", c.socket.RemoteAddr(), "panic", v, "stack", string(debug.Stack()))
			err = errPanic
		}
	}()
	return f()
}

// serveRequests returns the reason why the connection ends.
func (c *conn) serveRequests() error {
	if err := c.logIn(); err != nil {
		return err
	}
	c.loginTimer.Stop()
	c.server.lobby.Leave(c.socket)
	for {
		c.mute()
		p, err := c.readPrefix()
		if err == nil {
			err = cmp.Or(c.checkSession(), c.checkAdminSize(p))
		}
		if err != nil {
			return err
		}
		if p.api.start != nil {
			err = c.servePipelined(p)
		} else {
			err = c.serveSerial(p)
		}
		if err != nil {
			return err
		}
	}
}

func (c *conn) serveSerial(p prefix) error {
	defer p.api.latency.Since(time.Now())
	if !c.pipeline.empty() {
		c.watchClient(func() {}, c.pipeline.drain)
	}
	defer c.memory.settle()
	if p.probesVersions() {
		if _, err := c.readFrame(p); err != nil {
			return err
		}
		return c.write(encodeReply(p.correlationID, unsupportedAPIVersions(p.api)))
	}
	req, err := c.readRequest(p)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(c.reading)
	defer cancel()
	var resp kmsg.Response
	c.watchClient(cancel, func() { resp = p.api.handle(ctx, req.call, req.body) })
	c.pause = throttleOf(resp)
	return c.write(encodeReply(p.correlationID, resp))
}

func (c *conn) servePipelined(p prefix) error {
	arrived := time.Now()
	req, err := c.readRequest(p)
	if err != nil {
		return err
	}
	// A client that hangs up does not cancel the start: with acks=0 it may do so right after sending.
	complete := p.api.start(c.reading, req.call, req.body)
	pause := c.server.meters.produce(req.call)
	c.pause = pause
	frameCharge, bodyCharge := req.frameCharge, req.bodyCharge // the frame itself need not live on
	finish := func() {
		defer p.api.latency.Since(arrived)
		defer c.memory[forProduce].release(frameCharge)
		defer c.memory[forElements].release(bodyCharge)
		if err := c.guard(func() error { return c.answer(p, complete, pause) }); err != nil {
			c.pipeline.broken = true
			c.stopReading(err)
			c.stopReplying()
		}
	}
	if !c.pipeline.tryAdd(finish) {
		c.watchClient(func() {}, func() { c.pipeline.add(finish) })
	}
	return nil
}

// answer runs on the pipeline's goroutine.
func (c *conn) answer(p prefix, complete completion, pause time.Duration) error {
	resp, err := complete(c.replying)
	if err != nil || resp == nil || c.pipeline.broken {
		return err
	}
	return c.write(encodeReply(p.correlationID, withThrottle(resp, pause)))
}

// readPrefix waits for the next request, and judges its start.
func (c *conn) readPrefix() (prefix, error) {
	b, err := c.peek(4)
	if err != nil {
		return prefix{}, err
	}
	if _, err = c.server.parseSize(b); err != nil {
		return prefix{}, err
	}
	if b, err = c.peek(prefixSize); err != nil {
		return prefix{}, err
	}
	return c.server.parsePrefix(b)
}

func (c *conn) readRequest(p prefix) (request, error) {
	f, err := c.readFrame(p)
	if err != nil {
		return request{}, err
	}
	req := request{body: p.api.newRequest(), frameCharge: f.charge}
	req.body.SetVersion(p.version)
	o, err := parseOutline(p, req.body.IsFlexible(), f.rest)
	if err != nil {
		return request{}, err
	}
	if o.elements > freeElements && c.session.mustLogIn(c.server.guard) {
		return request{}, fmt.Errorf("%w: %s has more than %d elements before a login", errBadRequest, p, freeElements)
	}
	if o.elements > freeElements || !c.pipeline.empty() {
		req.bodyCharge = o.elements * elementBytes
	}
	if err := c.memory[forElements].take(c.reading, req.bodyCharge); err != nil {
		return request{}, err
	}
	if err := req.body.ReadFrom(o.body); err != nil {
		return request{}, fmt.Errorf("%w: %s: %w", errBadRequest, p, err)
	}
	req.call = call{
		clientID: string(o.clientID), host: c.host, principal: c.session.principal, session: &c.session, guard: c.server.guard,
		needs: p.api.needs, size: p.size, records: &c.memory[forRecords], explained: new(atomic.Int32), serving: c.serving,
	}
	return req, nil
}
