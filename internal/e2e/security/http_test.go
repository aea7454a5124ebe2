package security

import (
	"crypto/tls"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"highwater/internal/access"
	"highwater/internal/node"
	"highwater/internal/testcluster"
)

// route is a request for one pattern of the HTTP port. In its texts, NAME is the scene's.
type route struct {
	path string
	// open says that it serves strangers too.
	open bool
	// need is the right that it takes, if any. Without it a list is served, and lacks the scene.
	need need
	list bool
	// status is 200 if it is not given.
	status int
	holds  string
}

var routes = map[string]route{
	"GET /healthz":                       {path: "/healthz", open: true, holds: "ok"},
	"GET /readyz":                        {path: "/readyz", open: true, holds: "ok"},
	"GET /metrics":                       {path: "/metrics", need: onCluster(access.Describe), holds: "highwater_ready 1"},
	"GET /debug/pprof/":                  {path: "/debug/pprof/goroutine?debug=1", need: onCluster(access.Alter), holds: "goroutine profile"},
	"GET /{$}":                           {path: "/", holds: "<title>Highwater"},
	"GET /assets/{file...}":              {path: "/assets/js/main.js", holds: "import"},
	"GET /api/":                          {path: "/api/v0", status: http.StatusNotFound, holds: "not_found"},
	"GET /api/v1/user":                   {path: "/api/v1/user", holds: `"name":"user-`},
	"GET /api/v1/overview":               {path: "/api/v1/overview", need: onCluster(access.Describe), holds: "cluster_id"},
	"GET /api/v1/topics":                 {path: "/api/v1/topics", need: onTopic(access.Describe), list: true, holds: "NAME"},
	"GET /api/v1/topics/{topic}":         {path: "/api/v1/topics/NAME", need: onTopic(access.Describe), holds: "high_watermark"},
	"GET /api/v1/topics/{topic}/records": {path: "/api/v1/topics/NAME/records?text=v", need: onTopic(access.Read), holds: `"text":"v"`},
	"GET /api/v1/groups":                 {path: "/api/v1/groups", need: onGroup(access.Describe), list: true, holds: "NAME"},
	"GET /api/v1/group":                  {path: "/api/v1/group?name=NAME", need: onGroup(access.Describe), holds: "member_count"},
}

// visitor makes requests with a certificate, a password or neither.
type visitor struct {
	node *testcluster.Node
	tls  *tls.Config
	user user
}

func (v visitor) get(t *testing.T, path string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, v.node.URL(path), nil)
	testcluster.Must(t, err)
	if v.user.name != "" {
		request.SetBasicAuth(v.user.name, v.user.password)
	}
	response, err := (&http.Transport{TLSClientConfig: v.tls, DisableKeepAlives: true}).RoundTrip(request)
	testcluster.Must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testcluster.Must(t, err)
	if response.StatusCode == http.StatusUnauthorized && !strings.HasPrefix(response.Header.Get("WWW-Authenticate"), "Basic ") {
		t.Errorf("%s does not ask for a password", path)
	}
	return response.StatusCode, string(text)
}

func testHTTP(t *testing.T, c *testcluster.Cluster) {
	if served, tried := slices.Sorted(slices.Values(node.Routes())), slices.Sorted(maps.Keys(routes)); !slices.Equal(served, tried) {
		t.Fatalf("the node serves\n%q\nbut the table has\n%q", served, tried)
	}
	root, u := dialAs(t, c, testcluster.Admin), newUser(t, c)
	s := newScene(root, topic, record, offset)
	stranger := visitor{c.Node(1), c.TLS(), user{}}
	byPassword, byCertificate := visitor{c.Node(1), c.TLS(), u}, visitor{c.Node(1), c.TLSAs(u.name), user{}}

	for pattern, r := range routes {
		path, holds := strings.ReplaceAll(r.path, "NAME", s.name), strings.ReplaceAll(r.holds, "NAME", s.name)
		want := http.StatusUnauthorized
		if r.open {
			want = http.StatusOK
		}
		if status, body := stranger.get(t, path); status != want {
			t.Errorf("%s gave a stranger %d %.200s", pattern, status, body)
		}

		root.must(revoking(u.name))
		if r.need != (need{}) {
			root.must(granting(u.name, r.need.nearMisses(s)...))
			for _, v := range []visitor{byPassword, byCertificate} {
				status, body := v.get(t, path)
				if strings.Contains(body, holds) || r.list && status != http.StatusOK || !r.list && status != http.StatusForbidden {
					t.Errorf("%s gave a user without %s %d %.200s", pattern, r.need.in(s), status, body)
				}
				ghost := s.ghost().name
				if _, absent := v.get(t, strings.ReplaceAll(r.path, "NAME", ghost)); !r.list && strings.ReplaceAll(absent, ghost, s.name) != body {
					t.Errorf("%s tells what exists: %s, but %s", pattern, body, absent)
				}
			}
			root.must(revoking(u.name))
			root.must(granting(u.name, r.need.in(s)))
		}
		for _, v := range []visitor{byPassword, byCertificate} {
			testcluster.Eventually(t, pattern+" to hold "+holds, func() error {
				status, body := v.get(t, path)
				if status == http.StatusUnauthorized || status == http.StatusForbidden {
					t.Fatalf("%s gave a user with the right %d %.200s", pattern, status, body)
				}
				if status != max(r.status, http.StatusOK) || !strings.Contains(body, holds) {
					return errNotYet // the monitor's views are a moment old
				}
				return nil
			})
		}
	}

	// A password that has just been verified, and so is remembered, ends with its change.
	root.must(settingPassword(t, user{u.name, "another"}))
	if status, _ := byPassword.get(t, "/api/v1/user"); status != http.StatusUnauthorized {
		t.Errorf("the old password got %d", status)
	}
	wantLogged(t, c, "refused a login", u.name)
	// Denials are rationed for each user, and this one has had many.
	other := visitor{c.Node(1), c.TLS(), newUser(t, c)}
	other.get(t, "/metrics")
	other.get(t, "/api/v1/topics/"+s.name+"/records")
	wantLogged(t, c, "denied", other.user.name, "operation=describe", "resource_type=cluster")
	wantLogged(t, c, "denied", other.user.name, "operation=read", s.name)
}
