package access

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"
)

const (
	// Each source of refusals gets a burst of lines, and then one a second.
	refusalBurst = 10
	// maxSources bounds those that are told apart. The rest share one allowance.
	maxSources = 1024
	// quietTime is how long after its last refusal a source's omitted ones are reported.
	quietTime = 2 * time.Second
)

// audit writes the audit log. A client can cause refusals at will, so those are rationed.
type audit struct {
	logger hclog.Logger

	mu      sync.Mutex // guards the rest
	sources map[string]*allowance
	swept   time.Time
}

type allowance struct {
	lines   *rate.Limiter
	omitted int         // since the last line
	quiet   *time.Timer // reports those, if no further line does
}

func newAudit(logger hclog.Logger) *audit {
	return &audit{logger: logger.Named("audit"), sources: map[string]*allowance{}}
}

// Changed logs a change that a principal has made, such as "deleted a topic", with hclog's pairs of
// keys and values. It does so whether or not the Guard enforces.
func (g *Guard) Changed(p Principal, what string, details ...any) {
	if g == nil {
		return
	}
	pairs := append([]any{"principal", p.String(), "host", p.Host.String()}, details...)
	for i, v := range pairs {
		if text, ok := v.(string); ok {
			pairs[i] = oneLine(text)
		}
	}
	g.audit.logger.Info(what, pairs...)
}

func (a *audit) denied(p Principal, op Operation, r Resource) {
	if omitted, ok := a.ration(p.String()); ok {
		a.logger.Warn("denied", "principal", p.String(), "host", p.Host.String(), "operation", op.String(),
			"resource_type", r.Type.String(), "resource", oneLine(fmt.Sprintf("%.255s", r.Name)), "omitted", omitted)
	}
}

// refusedLogin is rationed by host, as the name is the client's choice. It names only a user who
// exists: any other name may be a password that was typed in the wrong place.
func (a *audit) refusedLogin(client Principal, user *User, reason string) {
	if omitted, ok := a.ration(client.Host.String()); ok {
		if user != nil {
			client.Name = user.Name
		}
		a.logger.Warn("refused a login", "principal", client.String(), "host", client.Host.String(), "reason", reason, "omitted", omitted)
	}
}

// oneLine keeps a client's text from posing as further entries. hclog escapes all else by itself.
func oneLine(text string) string { return strings.ReplaceAll(text, "\n", `\n`) }

// ration reports whether a source may have a line now, and how many it has been refused before.
func (a *audit) ration(source string) (omitted int, ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.sources[source] == nil && !a.hasRoom() {
		source = ""
	}
	s := a.sources[source]
	if s == nil {
		s = &allowance{lines: rate.NewLimiter(1, refusalBurst)}
		a.sources[source] = s
	}
	if !s.lines.Allow() {
		if s.omitted++; s.quiet == nil {
			s.quiet = time.AfterFunc(quietTime, func() { a.reportOmitted(source, s) })
		} else {
			s.quiet.Reset(quietTime)
		}
		return 0, false
	}
	omitted, s.omitted = s.omitted, 0
	return omitted, true
}

func (a *audit) reportOmitted(source string, s *allowance) {
	a.mu.Lock()
	omitted := s.omitted
	s.omitted = 0
	a.mu.Unlock()
	if omitted > 0 {
		a.logger.Warn("refused more", "source", cmp.Or(source, "others"), "omitted", omitted)
	}
}

// hasRoom forgets the sources that have fallen quiet, if the table is full.
func (a *audit) hasRoom() bool {
	if len(a.sources) >= maxSources && time.Since(a.swept) > time.Second {
		a.swept = time.Now()
		for source, s := range a.sources {
			if s.lines.Tokens() >= refusalBurst {
				delete(a.sources, source)
			}
		}
	}
	return len(a.sources) < maxSources
}
