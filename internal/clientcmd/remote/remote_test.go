package remote

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestParseBrokers(t *testing.T) {
	got, err := ParseBrokers("a:1, b ,[::1]:2,[::1],:3,a:1,")
	if want := []string{"a:1", "b:9092", "[::1]:2", "[::1]:9092", "127.0.0.1:3"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	for list, want := range map[string]string{
		"":                   "no address",
		"PLAINTEXT://a:9092": `write only "a:9092"`,
		"9092":               "write 127.0.0.1:9092",
		"a:65536":            "no port",
		"a:x":                "no port",
		"::1":                "needs brackets",
	} {
		if _, err := ParseBrokers(list); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", list, err, want)
		}
	}
}

func FuzzParseBrokers(f *testing.F) {
	f.Add("a:1, b,[::1]:02")
	f.Fuzz(func(t *testing.T, list string) {
		addresses, err := ParseBrokers(list)
		if err != nil {
			return
		}
		if again, err := ParseBrokers(strings.Join(addresses, ",")); err != nil || !slices.Equal(again, addresses) {
			t.Fatalf("%q gave %q, which gave %q, %v", list, addresses, again, err)
		}
	})
}

func FuzzPing(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x06\x00\x00HW\x00\x00"))
	f.Add([]byte("HTTP/1.1 400"))
	f.Fuzz(func(t *testing.T, reply []byte) {
		conn := struct {
			io.Reader
			io.Writer
		}{bytes.NewReader(reply), io.Discard}
		if _, err := ping(conn); err == nil && string(reply[4:8]) != "\x00\x00HW" {
			t.Fatalf("%q passed for the answer to our ping", reply)
		}
	})
}

// frozen returns the address of a port whose kernel accepts connections that nobody serves.
func frozen(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l.Addr().String()
}

func TestConnectSaysWhatIsWrongWithEachAddress(t *testing.T) {
	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()
	closed := httptest.NewServer(nil)
	silent := frozen(t)
	closed.Close()
	want := map[string]error{silent: errSilent, web.Listener.Addr().String(): errHTTP, closed.Listener.Addr().String(): errRefused}

	config := Config{Timeout: 2 * time.Second}
	for address := range want {
		config.Brokers = append(config.Brokers, address)
	}
	_, err := Connect(t.Context(), config)
	for address, trouble := range want {
		if err == nil || !strings.Contains(err.Error(), address+" "+trouble.Error()) {
			t.Errorf("got %v, want it to say that %s %v", err, address, trouble)
		}
	}
}

func TestConnectCanBeCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Connect(ctx, Config{Brokers: []string{frozen(t)}, Timeout: time.Hour, Patient: true}); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
}

func TestSilenceDropsConnectionsAndRefusesNewOnes(t *testing.T) {
	p := newPulse(frozen(t), Security{})
	p.report(nil)
	conn, err := p.dial(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()

	p.report(errSilent)
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
		t.Errorf("a read gave %v, want a closed connection", err)
	}
	if _, err := p.dial(t.Context()); !errors.Is(err, errSilent) {
		t.Errorf("a dial gave %v, want %v", err, errSilent)
	}
}
