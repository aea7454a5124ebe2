package kafka

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/testcluster"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

// client is one raw connection. It sends exactly what it is given, and never retries.
type client struct {
	t *testing.T
	*net.TCPConn
	sent int32
}

func dial(t *testing.T, address string) *client {
	t.Helper()
	socket, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { socket.Close() })
	if err := socket.SetDeadline(time.Now().Add(testcluster.Patience)); err != nil {
		t.Fatal(err)
	}
	return &client{t: t, TCPConn: socket.(*net.TCPConn)}
}

func encodeRequest(req kmsg.Request, correlationID int32) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("tester")).AppendRequest(nil, req, correlationID)
}

// at sets a request's version.
func at[R kmsg.Request](version int16, req R) R {
	req.SetVersion(version)
	return req
}

func (c *client) write(b []byte) {
	c.t.Helper()
	if _, err := c.Write(b); err != nil {
		c.t.Fatal(err)
	}
}

// send returns the request's correlation id.
func (c *client) send(req kmsg.Request) int32 {
	c.t.Helper()
	c.sent++
	c.write(encodeRequest(req, c.sent))
	return c.sent
}

// receive decodes the next reply into resp. The reply must be just what kmsg would make of it.
func (c *client) receive(correlationID int32, resp kmsg.Response) {
	c.t.Helper()
	var size int32
	if err := binary.Read(c, binary.BigEndian, &size); err != nil {
		c.t.Fatalf("waiting for reply %d: %v", correlationID, err)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(c, body); err != nil {
		c.t.Fatal(err)
	}
	if got := int32(binary.BigEndian.Uint32(body)); got != correlationID {
		c.t.Fatalf("got reply %d, want %d", got, correlationID)
	}
	body = body[4:]
	if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		body = body[1:]
	}
	if err := resp.ReadFrom(body); err != nil || string(resp.AppendTo(nil)) != string(body) {
		c.t.Fatalf("%T v%d is malformed (%v): %x", resp, resp.GetVersion(), err, body[:min(len(body), 200)])
	}
}

// ask sends req and returns its reply, whose type is R.
func ask[R kmsg.Response](c *client, req kmsg.Request) R {
	c.t.Helper()
	resp := req.ResponseKind()
	c.receive(c.send(req), resp)
	return resp.(R)
}

// wantClosed fails unless the server closes the connection without another byte.
func (c *client) wantClosed() {
	c.t.Helper()
	if n, err := c.Read(make([]byte, 1)); !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
		c.t.Fatalf("read %d bytes and %v; want a closed connection", n, err)
	}
}

func (c *client) wantOpen() {
	c.t.Helper()
	wantCode(c.t, "ApiVersions", ask[*kmsg.ApiVersionsResponse](c, kmsg.NewPtrApiVersionsRequest()).ErrorCode, nil)
}

// wantCode fails unless code is want's, where nil means success.
func wantCode(t *testing.T, what string, code int16, want *kerr.Error) {
	t.Helper()
	if got := kerr.TypedErrorForCode(code); got != want {
		t.Fatalf("%s: got %v, want %v", what, kerr.ErrorForCode(code), want)
	}
}
