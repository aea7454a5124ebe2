package transport

import (
	"context"
	"errors"
	"fmt"
	"time"

	"highwater/internal/types"
	"highwater/internal/wire"
)

// Method names a call between nodes. A change to its body's layout needs a new name.
type Method string

// Handler answers a call. Its context ends with the caller's deadline, or with the connection.
// Only the text of an error reaches the caller.
type Handler func(ctx context.Context, from types.NodeID, body []byte) ([]byte, error)

// maxCallTime bounds a call whose context has no earlier deadline.
const maxCallTime = time.Minute

// Handle serves a method from now on.
func (m *Mesh) Handle(method Method, h Handler) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.handlers[method] = h
}

// Call runs a method on a node, which may be this one. ErrUnreachable means that it did not run.
func (m *Mesh) Call(ctx context.Context, node types.NodeID, method Method, body []byte) ([]byte, error) {
	return m.call(ctx, laneCalls, node, method, body)
}

// CallBulk is Call for a method that answers with log entries, up to maxBulkBytes. No other call
// waits behind them.
func (m *Mesh) CallBulk(ctx context.Context, node types.NodeID, method Method, body []byte) ([]byte, error) {
	return m.call(ctx, laneBulk, node, method, body)
}

func (m *Mesh) call(ctx context.Context, l lane, node types.NodeID, method Method, body []byte) ([]byte, error) {
	if node == m.Self().Node {
		return m.runHandler(ctx, node, method, body)
	}
	if len(body) > maxCallBytes {
		return nil, fmt.Errorf("call %s of %d bytes is above the limit of %d", method, len(body), maxCallBytes)
	}
	p, err := m.peer(node)
	if err != nil {
		return nil, err
	}
	timeout := maxCallTime
	if deadline, ok := ctx.Deadline(); ok {
		timeout = max(0, min(timeout, time.Until(deadline)))
	}
	reply, err := p.links[l].request(ctx, maxCallTime, kindCall, encodeCall(method, timeout), body)
	if err != nil {
		return nil, err
	}
	r := wire.NewReader(reply)
	ok, answer := r.Bool(), r.Rest()
	if err := r.Finish(); err != nil {
		return nil, err
	}
	if !ok {
		return nil, errors.New(string(answer))
	}
	return answer, nil
}

// encodeCall returns what goes before a call's body.
func encodeCall(method Method, timeout time.Duration) []byte {
	var w wire.Writer
	w.Text(string(method))
	w.Uint(uint64(timeout))
	return w.Encoded()
}

func decodeCall(request []byte) (method Method, timeout time.Duration, body []byte, err error) {
	r := wire.NewReader(request)
	method, timeout, body = Method(r.Text()), time.Duration(min(r.Uint(), uint64(maxCallTime))), r.Rest()
	return method, timeout, body, r.Finish()
}

func (m *Mesh) serveCall(ctx context.Context, from inboundKey, request []byte) ([]byte, error) {
	method, timeout, body, err := decodeCall(request)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answer, err := m.runHandler(ctx, from.node, method, body)
	limit := maxCallBytes
	if from.lane == laneBulk {
		limit = maxBulkBytes
	}
	if len(answer) > limit {
		err = fmt.Errorf("answer of %d bytes is above the limit of %d", len(answer), limit)
	}
	var w wire.Writer
	w.Bool(err == nil)
	if err != nil {
		answer = fmt.Appendf(nil, "node %d: %.1000s", m.Self().Node, err)
	}
	return append(w.Encoded(), answer...), nil
}

func (m *Mesh) runHandler(ctx context.Context, from types.NodeID, method Method, body []byte) ([]byte, error) {
	m.mu.RLock()
	h := m.handlers[method]
	m.mu.RUnlock()
	if h == nil {
		return nil, fmt.Errorf("it does not serve the call %q: it is starting, or runs an older release", method)
	}
	return h(ctx, from, body)
}
