package console

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"highwater/internal/access"
	"highwater/internal/console/search"
	"highwater/internal/monitor"
	"highwater/internal/types"
)

const (
	// maxAnswers bounds the answers that are being worked out at once.
	maxAnswers = 32
	answerTime = 7 * time.Second
)

// contentPolicy allows the console's own files and API, and no way to turn a string into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Monitor is what the console needs of a monitor.Monitor.
type Monitor interface {
	Overview(context.Context) (*monitor.Overview, error)
	Topic(ctx context.Context, name string) (*monitor.Topic, error)
	Refresh(context.Context, *monitor.Topic, []types.PartitionID) (*monitor.Topic, error)
	Groups(context.Context) (*monitor.Groups, error)
	Group(ctx context.Context, name string) (*monitor.Group, error)
}

// Node is the running node that a Console asks.
type Node struct {
	ID types.NodeID
	// Flags take the client to this node, so that no profile or variable can send a command that the
	// console shows to another cluster.
	Flags []string
	// Guard decides what each user sees. Without one, everybody sees everything.
	Guard   *access.Guard
	Monitor Monitor
	Search  func(context.Context, search.Query) (search.Result, error)
}

// Console is an http.Handler. Its caller checks the Host header, and signs the user in.
type Console struct {
	mux     *http.ServeMux
	answers *semaphore.Weighted
	node    atomic.Pointer[Node]
}

// New returns a Console whose API says that the node is not ready, until Attach.
func New() *Console {
	c := &Console{mux: http.NewServeMux(), answers: semaphore.NewWeighted(maxAnswers)}
	for pattern, handler := range c.routes() {
		c.mux.Handle(pattern, handler)
	}
	return c
}

// routes is all that the console serves.
func (c *Console) routes() map[string]http.Handler {
	return map[string]http.Handler{
		"GET /{$}":                           http.HandlerFunc(serveFile),
		"GET /assets/{file...}":              http.HandlerFunc(serveFile),
		"GET /api/v1/user":                   c.api((*Node).user),
		"GET /api/v1/overview":               c.api((*Node).overview),
		"GET /api/v1/topics":                 c.api((*Node).topics),
		"GET /api/v1/topics/{topic}":         c.api((*Node).topic),
		"GET /api/v1/topics/{topic}/records": c.api((*Node).records),
		"GET /api/v1/groups":                 c.api((*Node).groups),
		"GET /api/v1/group":                  c.api((*Node).group),
		"GET /api/":                          c.api((*Node).noSuchResource),
	}
}

// Routes returns the patterns of all that a Console serves.
func Routes() []string { return slices.Sorted(maps.Keys(new(Console).routes())) }

// Attach has the API answer from a node, or with nil from none.
func (c *Console) Attach(n *Node) { c.node.Store(n) }

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	c.mux.ServeHTTP(w, r)
}

// resource works out the answer to a request of the API.
type resource func(n *Node, ctx context.Context, r *request) (any, error)

func (c *Console) api(get resource) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		node := c.node.Load()
		if body, err := c.answer(node, get, r); err != nil {
			node.failureOf(err).write(w)
		} else {
			writeJSON(w, http.StatusOK, body)
		}
	})
}

func writeJSON(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n')) // a client that has left needs no answer
}

func (c *Console) answer(node *Node, get resource, r *http.Request) ([]byte, error) {
	// Another site's page cannot read an answer, but it could time a search, or keep the node busy.
	if site := r.Header.Get("Sec-Fetch-Site"); site == "cross-site" || site == "same-site" {
		return nil, fail(http.StatusForbidden, "the API does not answer pages of other sites")
	}
	if node == nil {
		return nil, fail(http.StatusServiceUnavailable, "this node is starting or stopping, or waits for the others to form the cluster")
	}
	if !c.answers.TryAcquire(1) {
		return nil, fail(http.StatusTooManyRequests, "the console is answering %d other requests; try again shortly", maxAnswers)
	}
	defer c.answers.Release(1)
	ctx, cancel := context.WithTimeout(r.Context(), answerTime)
	defer cancel()
	answer, err := get(node, ctx, newRequest(r, node.viewerOf(r)))
	if err != nil {
		return nil, err
	}
	return json.Marshal(answer)
}

func (*Node) noSuchResource(context.Context, *request) (any, error) {
	return nil, fail(http.StatusNotFound, "the API has no such path; it begins at /api/v1/overview")
}
