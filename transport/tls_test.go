package transport

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"syscall"
	"testing"

	"highwater/internal/pki"
	"highwater/internal/pki/pkitest"
	"highwater/internal/types"
)

// meshWith returns a mesh that says that it is a node, whichever its credentials name.
func meshWith(t *testing.T, id types.NodeID, credentials *pki.Credentials) (*Mesh, *pkitest.Log) {
	log := new(pkitest.Log)
	return newMesh(t, id, "c", func(c *Config) { c.Credentials, c.Logger = credentials, log.Logger() }), log
}

func TestPeersOverTLS(t *testing.T) {
	ca := pkitest.New(t)
	a, _ := meshWith(t, 1, ca.Node(1))
	b, _ := meshWith(t, 2, ca.Node(2))
	b.Handle("echo", func(_ context.Context, _ types.NodeID, body []byte) ([]byte, error) { return body, nil })
	b.Receive(func(_ context.Context, _ Identity, question []byte) ([]byte, error) { return question, nil })
	connect(t, a, b)
	for _, size := range []int{0, 1, maxPromptBytes, 1 << 20} {
		body := bytes.Repeat([]byte{byte(size), 7}, size/2)
		if got, err := a.Call(testContext(t), 2, "echo", body); err != nil || !bytes.Equal(got, body) {
			t.Errorf("%d bytes came back as %d: %v", len(body), len(got), err)
		}
	}
	if host, answer, err := a.Visit(testContext(t), b.Self().PeerAddress, []byte("?")); err != nil || host.Node != 2 || string(answer) != "?" {
		t.Errorf("a visit gives %+v, %q, %v", host, answer, err)
	}

	// A refused port is how the end of a process is noticed at once.
	b.Close()
	if _, err := a.Identify(testContext(t), b.Self().PeerAddress); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("got %v", err)
	}
}

func TestAPeerMustHaveItsOwnCertificate(t *testing.T) {
	ca, foreign := pkitest.New(t), pkitest.New(t)
	// This one trusts both authorities, so that the refusal is left to the honest node.
	stranger := foreign.Files()
	stranger.CA = ca.Bundle(foreign)
	must(t, foreign.ProvideNode(2))
	strange, err := pki.Load(stranger, 2, nil)
	must(t, err)

	for want, credentials := range map[string]*pki.Credentials{
		"says that it is node 2, but has the certificate of node 3": ca.Node(3),
		"which is not a trusted authority":                          strange,
		"speaks plain text":                                         nil,
	} {
		honest, log := meshWith(t, 1, ca.Node(1))
		honest.Receive(func(context.Context, Identity, []byte) ([]byte, error) {
			t.Errorf("%s, and was received", want)
			return nil, nil
		})
		other, _ := meshWith(t, 2, credentials)
		ctx := testContext(t)

		if learnt, err := other.Identify(ctx, honest.Self().PeerAddress); err == nil || credentials == nil && !strings.Contains(err.Error(), "speaks TLS") {
			t.Errorf("%s, and learns %+v, %v", want, learnt, err)
		}
		if _, _, err := other.Visit(ctx, honest.Self().PeerAddress, nil); err == nil {
			t.Errorf("%s, and may visit", want)
		}
		log.Await(t, want)

		if _, err := honest.Identify(ctx, other.Self().PeerAddress); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
		honest.AddPeer(2, other.Self().PeerAddress)
		log.Await(t, "peer is down")
		if _, up := honest.Up(2); up {
			t.Errorf("%s, and is up", want)
		}
	}
}
