package tlsnet

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"highwater/internal/pki/pkitest"
)

// patience only turns a hang into a failure.
const patience = time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open returns the two ends of a new connection to a port, of which the near one is plain.
func open(t *testing.T, p *Port) (near, far net.Conn) {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	near, err = net.Dial("tcp", l.Addr().String())
	must(t, err)
	far, err = p.Listen(l).Accept() // with no byte sent, so it cannot be waiting for a handshake
	must(t, err)
	t.Cleanup(func() { near.Close(); far.Close() })
	must(t, errors.Join(near.SetDeadline(time.Now().Add(patience)), far.SetDeadline(time.Now().Add(patience))))
	return near, far
}

func newPort(config *tls.Config) (*Port, *pkitest.Log) {
	log := new(pkitest.Log)
	return &Port{Name: "test", TLS: config, HandshakeTime: patience, Logger: log.Logger()}, log
}

// established returns a connection of crypto/tls, and ours at its other end.
func established(t *testing.T, changes ...func(client *tls.Config)) (*tls.Conn, *Conn) {
	a := pkitest.New(t)
	p, _ := newPort(a.Node(1).ForClients())
	near, far := open(t, p)
	config := a.Client()
	for _, change := range changes {
		change(config)
	}
	client, done := tls.Client(near, config), make(chan error)
	go func() { done <- client.Handshake() }()
	must(t, errors.Join(Handshake(t.Context(), far), <-done))
	return client, far.(*Conn)
}

func TestRefusalsAreExplainedToBothSides(t *testing.T) {
	a, foreign := pkitest.New(t), pkitest.New(t)
	node := a.Node(1)
	a.Node(2)
	old := a.Client()
	old.MinVersion, old.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
	for _, c := range []struct {
		server, client *tls.Config
		logged, told   string
	}{
		{node.ForClients(), a.Showing(a.Expire(a.User("old")), a.Client()), "expired at", "expired certificate"},
		{node.ForClients(), foreign.Showing(foreign.User("ann"), a.Client()), "not a trusted authority", "unknown certificate authority"},
		{node.ForClients(), a.Showing("node-1", a.Client()), "cannot act as a user", "bad certificate"},
		{node.ForClients(), foreign.Client(), "the other side refused this node's certificate", "unknown authority"},
		{node.ForClients(), old, "unsupported versions", "protocol version"},
		{node.ForPeers(), a.Showing(a.Expire("node-2"), a.Client()), "expired at", "expired certificate"},
		{node.ForPeers(), foreign.Showing("node-1", a.Client()), "not a trusted authority", "unknown certificate authority"},
		{node.ForPeers(), a.Showing(a.User("ann"), a.Client()), "is not a node's", "bad certificate"},
		{node.ForPeers(), a.Client(), "didn't provide a certificate", "certificate required"},
		{nil, a.Client(), "this node has no certificate", "does not look like a TLS handshake"},
	} {
		p, log := newPort(c.server)
		for range 2 {
			near, far := open(t, p)
			served := make(chan error)
			go func() { _, err := far.Read(make([]byte, 100)); served <- err }()
			client := tls.Client(near, c.client)
			_, err := client.Write([]byte("a request, which is left unread"))
			if err == nil {
				_, err = client.Read(make([]byte, 1))
			}
			near.Close()
			if <-served == nil || err == nil || !strings.Contains(err.Error(), c.told) {
				t.Errorf("the client must be told %q, got %v", c.told, err)
			}
		}
		if text := log.String(); strings.Count(text, "\n") != 1 || !strings.Contains(text, c.logged) {
			t.Errorf("want one line with %q, got:\n%s", c.logged, text)
		}
	}
}

func TestWhatIsNoHandshake(t *testing.T) {
	config := pkitest.New(t).Node(1).ForClients()
	record := slices.Concat([]byte{0x16, 3, 1, 0x40, 0, 1, 0, 0xff, 0xff}, make([]byte, recordBytes-4))
	for _, c := range []struct {
		sent          []byte
		limit         time.Duration
		logged, reply string
	}{
		{[]byte("\x00\x00\x00\x0a\x00\x12\x00\x00\x00\x00\x00\x01\xff\xff"), patience, "speaks plain text", alert},
		{bytes.Repeat(record, 3), patience, "longer than 32 KiB", ""},
		{record[:20], 20 * time.Millisecond, "not finished in time", ""},
		{nil, patience, "", ""}, // a probe of the port
	} {
		p, log := newPort(config)
		p.HandshakeTime = c.limit
		near, far := open(t, p)
		_, err := near.Write(c.sent)
		must(t, err)
		if c.limit == patience {
			must(t, closeWrite(near))
		}
		if Handshake(t.Context(), far) == nil {
			t.Fatal("the handshake has succeeded")
		}
		reply, err := io.ReadAll(near)
		if text := log.String(); err != nil || string(reply) != c.reply || !strings.Contains(text, c.logged) || c.logged == "" && text != "" {
			t.Errorf("want %q in the log, got the reply %q, %v and:\n%s", c.logged, reply, err, text)
		}
	}
}

// The reader takes nothing until a write has timed out, so writes stop anywhere in a burst.
func TestWritesGoOnWhereTheyStopped(t *testing.T) {
	const seed, total = 1, 6 << 20
	random := rand.New(rand.NewPCG(seed, 0))
	want := make([]byte, total)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(want)
	client, server := established(t)
	must(t, server.Conn.(*net.TCPConn).SetWriteBuffer(64<<10))

	var got bytes.Buffer
	var sent, stalls, shortTries int
	drain := func() {
		must(t, client.SetReadDeadline(time.Now().Add(2*time.Millisecond)))
		if _, err := got.ReadFrom(client); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal(err)
		}
	}
	next := func() []byte {
		part := want[sent:min(sent+random.IntN(1<<random.IntN(20)), total)]
		sent += len(part)
		return part
	}
	for sent < total {
		var parts net.Buffers
		if random.IntN(2) == 0 {
			rest, done := TryWrite(server, next())
			if done {
				continue
			} else if rest == nil {
				shortTries++
			}
			parts = append(parts, rest)
		}
		for range random.IntN(4) {
			parts = append(parts, next())
		}
		for {
			must(t, server.SetWriteDeadline(time.Now().Add(time.Millisecond)))
			if _, err := WriteBuffers(server, &parts); !errors.Is(err, os.ErrDeadlineExceeded) {
				must(t, err)
				break
			}
			stalls++
			drain()
		}
	}
	must(t, errors.Join(server.Close(), client.SetReadDeadline(time.Now().Add(patience))))
	_, err := got.ReadFrom(client)
	if err != nil || !bytes.Equal(got.Bytes(), want) || stalls == 0 {
		t.Errorf("read %d of %d bytes, after %d stalls and %d short tries: %v", got.Len(), total, stalls, shortTries, err)
	}
}

func TestTryWriteKeepsWhatTheSocketLeaves(t *testing.T) {
	client, server := established(t)
	piece, pieces := bytes.Repeat([]byte("0123456789"), 10_000), 0
	for done := true; done; pieces++ {
		var rest []byte
		if rest, done = TryWrite(server, piece); len(rest) > 0 {
			t.Fatalf("it gave back %d bytes", len(rest))
		}
	}
	written := make(chan error)
	go func() {
		_, err := WriteBuffers(server, new(net.Buffers))
		written <- errors.Join(err, server.CloseWrite())
	}()
	got, err := io.ReadAll(client)
	if err = errors.Join(err, <-written); err != nil || !bytes.Equal(got, bytes.Repeat(piece, pieces)) {
		t.Errorf("read %d bytes of %d pieces: %v", len(got), pieces, err)
	}
}

type countedConn struct {
	net.Conn
	writes int
}

func (c *countedConn) Write(b []byte) (int, error) {
	c.writes++
	return c.Conn.Write(b)
}

func TestSmallPartsShareRecordsAndASystemCall(t *testing.T) {
	client, server := established(t)
	socket := &countedConn{Conn: server.Conn}
	server.Conn = socket
	const count, size, recordOverhead = 1000, 40, 22
	parts := net.Buffers(slices.Repeat([][]byte{make([]byte, size)}, count))
	n, err := WriteBuffers(server, &parts)
	must(t, err)
	if want := int64(count*size + 3*recordOverhead); n != want || socket.writes != 1 {
		t.Errorf("got %d bytes in %d writes, want %d in one", n, socket.writes, want)
	}
	_, err = io.ReadFull(client, make([]byte, count*size))
	must(t, err)
}

func TestABurstHasRoomForTheLargestRecords(t *testing.T) {
	client, server := established(t, func(c *tls.Config) {
		c.MaxVersion, c.CipherSuites = tls.VersionTLS12, []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA}
	})
	written := make(chan error)
	go func() {
		_, err := server.Write(make([]byte, 3*burstBytes))
		written <- errors.Join(err, server.Close())
	}()
	n, err := io.Copy(io.Discard, client)
	if err = errors.Join(err, <-written); err != nil || n != 3*burstBytes {
		t.Errorf("read %d bytes: %v", n, err)
	}
}

func TestCloseEndsAWriteThatIsBlocked(t *testing.T) {
	client, server := established(t)
	written := make(chan error)
	go func() { _, err := server.Write(make([]byte, 64<<20)); written <- err }()
	_, err := client.Read(make([]byte, 1))
	must(t, errors.Join(err, server.Close()))
	if err := <-written; !errors.Is(err, net.ErrClosed) {
		t.Errorf("got %v", err)
	}
}
