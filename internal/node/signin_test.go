package node

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/hashicorp/go-hclog"

	"highwater/internal/access"
	"highwater/internal/settings"
)

func TestAPasswordIsTakenOnlyWhereNobodyCanReadIt(t *testing.T) {
	config := Config{Auth: true, Settings: settings.DefaultNode(), Logger: hclog.NewNullLogger()}
	s := newSite(config)
	handler := s.server(config).Handler
	get := func(from string, state *tls.ConnectionState) *httptest.ResponseRecorder {
		request, answer := httptest.NewRequest(http.MethodGet, "http://localhost/metrics", nil), httptest.NewRecorder()
		request.RemoteAddr, request.TLS = from, state
		request.SetBasicAuth(access.AdminUser, "password")
		handler.ServeHTTP(answer, request)
		return answer
	}
	if got := get("127.0.0.1:1", nil); got.Code != http.StatusServiceUnavailable {
		t.Errorf("before the node knows the users: %d %.100s", got.Code, got.Body)
	}

	policy := access.NewPolicy(access.Records{})
	guard, err := access.NewGuard(access.Config{Enforce: true, Policy: func() *access.Policy { return policy }, AdminPassword: "password", Logger: config.Logger})
	if err != nil {
		t.Fatal(err)
	}
	s.doorman.guard.Store(guard)
	for _, c := range []struct {
		from  string
		state *tls.ConnectionState
		want  int
	}{
		{"127.0.0.1:1", nil, http.StatusOK},
		{"[::1]:1", nil, http.StatusOK},
		{"192.0.2.1:1", new(tls.ConnectionState), http.StatusOK},
		{"192.0.2.1:1", nil, http.StatusForbidden},
	} {
		if got := get(c.from, c.state); got.Code != c.want || got.Header().Get("WWW-Authenticate") != "" {
			t.Errorf("%+v: got %d %v", c, got.Code, got.Header())
		}
	}
}
