package security

import (
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/testcluster"
)

var errNotYet = errors.New("not yet")

// conn sends just what it is given, in the newest version that the node serves.
type conn struct {
	t        *testing.T
	socket   *tls.Conn
	user     string
	versions map[int16]int16
}

func dial(t *testing.T, c *testcluster.Cluster, config *tls.Config) *conn {
	t.Helper()
	socket, err := tls.Dial("tcp", c.Node(1).Addr, config)
	testcluster.Must(t, err)
	t.Cleanup(func() { socket.Close() })
	client := &conn{t: t, socket: socket, versions: map[int16]int16{}}
	for _, api := range client.ask(kmsg.NewPtrApiVersionsRequest()).(*kmsg.ApiVersionsResponse).ApiKeys {
		client.versions[api.ApiKey] = api.MaxVersion
	}
	return client
}

func dialAs(t *testing.T, c *testcluster.Cluster, user string) *conn {
	t.Helper()
	client := dial(t, c, c.TLSAs(user))
	client.user = user
	return client
}

func dialByPassword(t *testing.T, c *testcluster.Cluster, u user) *conn {
	t.Helper()
	client := dial(t, c, c.TLS())
	client.user = u.name
	client.must(&kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"})
	client.must(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00" + u.name + "\x00" + u.password)})
	return client
}

// dialWith connects as a new user who has just these rights.
func dialWith(root *conn, c *testcluster.Cluster, rights ...right) *conn {
	root.t.Helper()
	user := newName("user")
	root.must(granting(user, rights...))
	return dialAs(root.t, c, user)
}

// in returns the same connection for a subtest.
func (c conn) in(t *testing.T) *conn {
	c.t = t
	return &c
}

func (c *conn) send(req kmsg.Request) {
	c.t.Helper()
	req.SetVersion(c.versions[req.Key()])
	testcluster.Must(c.t, c.socket.SetDeadline(time.Now().Add(testcluster.Patience)))
	_, err := c.socket.Write(kmsg.NewRequestFormatter().AppendRequest(nil, req, 1))
	testcluster.Must(c.t, err)
}

func (c *conn) receive(req kmsg.Request) (kmsg.Response, error) {
	var size int32
	if err := binary.Read(c.socket, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(c.socket, body); err != nil {
		return nil, err
	}
	resp, header := req.ResponseKind(), 4
	if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		header++
	}
	return resp, resp.ReadFrom(body[header:])
}

func (c *conn) ask(req kmsg.Request) kmsg.Response {
	c.t.Helper()
	c.send(req)
	resp, err := c.receive(req)
	testcluster.Must(c.t, err)
	return resp
}

// must repeats a request while its errors are those that pass.
func (c *conn) must(req kmsg.Request) (resp kmsg.Response) {
	c.t.Helper()
	testcluster.Eventually(c.t, fmt.Sprintf("a %T to succeed", req), func() error {
		resp = c.ask(req)
		switch errs := errorsIn(resp); {
		case len(errs) == 0:
			return nil
		case !errs[0].Retriable && errs[0] != kerr.ConcurrentTransactions:
			c.t.Fatalf("%T: %v in %s", req, errs, text(resp))
		}
		return errors.New(text(resp))
	})
	return resp
}

// codesIn returns every error code in a response, at any depth, in order.
func codesIn(v reflect.Value) (codes []int16) {
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Type().Field(i).Name == "ErrorCode" {
				codes = append(codes, int16(v.Field(i).Int()))
			}
			codes = append(codes, codesIn(v.Field(i))...)
		}
	case reflect.Slice:
		for i := range v.Len() {
			codes = append(codes, codesIn(v.Index(i))...)
		}
	}
	return codes
}

// errorsIn returns each of a response's errors once.
func errorsIn(resp kmsg.Response) (errs []*kerr.Error) {
	for _, code := range codesIn(reflect.ValueOf(resp)) {
		if err := kerr.TypedErrorForCode(code); err != nil && !slices.Contains(errs, err) {
			errs = append(errs, err)
		}
	}
	return errs
}

// wantErrors fails unless the response has just these errors, in this order.
func wantErrors(t *testing.T, what string, resp kmsg.Response, want ...*kerr.Error) {
	t.Helper()
	want = slices.DeleteFunc(want, func(err *kerr.Error) bool { return err == nil })
	if got := errorsIn(resp); !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v, in %s", what, got, want, text(resp))
	}
}

func text(v any) string {
	encoded, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(encoded)
}
