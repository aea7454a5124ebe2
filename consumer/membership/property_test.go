package membership

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"highwater/internal/wire"
)

// check verifies the invariants of Group.
func (g *Group) check() error {
	memberBytes, assignedBytes, static := 0, 0, 0
	for _, m := range g.members {
		memberBytes += m.bytes()
		assignedBytes += len(m.assignment)
		if m.instanceID != "" {
			static++
		}
		switch {
		case g.byID[m.id] != m, m.instanceID != "" && g.byInstance[m.instanceID] != m:
			return fmt.Errorf("%s is not indexed", m.id)
		case m.onJoin != nil && g.state != PreparingRebalance, m.onSync != nil && g.state != CompletingRebalance:
			return fmt.Errorf("%s waits in state %v", m.id, g.state)
		case m.newcomer && m.onJoin == nil:
			return fmt.Errorf("the newcomer %s does not wait", m.id)
		}
	}
	switch {
	case !g.coherent():
		return errors.New("the group is not coherent")
	case len(g.byID) != len(g.members) || len(g.byInstance) != static:
		return errors.New("an index holds a member that is gone")
	case memberBytes != g.memberBytes || assignedBytes != g.assignedBytes:
		return errors.New("the byte counts are off")
	case g.state != Empty && g.Deadline().IsZero():
		return errors.New("the group could stay as it is for ever")
	}
	return nil
}

// world is a group under random requests, timeouts and failovers. Clients act on what they were
// last told, however stale that is.
type world struct {
	t       *rapid.T
	group   *Group
	now     time.Time
	clients []*client

	stored   []byte
	storedAt uint64
	waiting  int      // requests without a reply
	outbox   []func() // replies, which go out once the group is stored

	leaders  map[Generation]bool   // generations whose assignments a leader was asked for
	assigned map[Generation]string // who made the assignments that were handed out
}

type client struct {
	JoinRequest
	generation Generation
}

func newWorld(t *rapid.T) *world {
	config := testConfig()
	config.MaxMembers = 4
	config.InitialDelay = rapid.SampledFrom([]time.Duration{0, 3 * time.Second}).Draw(t, "delay")
	w := &world{t: t, group: New(config), now: time.Unix(1e9, 0), leaders: map[Generation]bool{}, assigned: map[Generation]string{}}
	w.stored = encode(w.group)
	for i, instance := range []string{"", "", "", "a", "a", "b"} {
		w.clients = append(w.clients, &client{generation: NoGeneration, JoinRequest: JoinRequest{
			Identity: Identity{InstanceID: instance}, ClientID: fmt.Sprint("client", i),
			SessionTimeout: session * time.Duration(1+i*i), RebalanceTimeout: rebalanceTimeout,
			ProtocolType: "consumer", Protocols: []Protocol{{Name: "range"}},
			TakesInvitation: i%2 == 0, CanSkipAssignment: i%2 == 0,
		}})
	}
	return w
}

func (w *world) pick() *client {
	return w.clients[rapid.IntRange(0, len(w.clients)-1).Draw(w.t, "client")]
}

// successor returns the group as a new coordinator would find it.
func (w *world) successor() *Group {
	r := wire.NewReader(w.stored)
	g := Restore(w.group.config, r, w.now)
	if err := r.Finish(); err != nil {
		w.t.Fatal(err)
	}
	return g
}

func (w *world) join(c *client) {
	w.waiting++
	w.group.Join(w.now, c.JoinRequest, func(r JoinResult) {
		w.waiting--
		w.outbox = append(w.outbox, func() { w.joined(c, r) })
	})
}

func (w *world) joined(c *client, r JoinResult) {
	switch {
	case r.Err == nil:
		c.MemberID, c.generation = r.MemberID, r.Generation
		if _, err := w.successor().current(c.Identity, c.generation); err != nil {
			w.t.Fatalf("a successor would not honour %+v: %v", r, err)
		}
		if r.LeaderID == r.MemberID {
			w.leaders[r.Generation] = true
		}
	case errors.Is(r.Err, ErrMemberIDRequired):
		c.MemberID = r.MemberID
	case errors.Is(r.Err, ErrUnknownMember):
		c.MemberID = ""
	}
}

func (w *world) sync(c *client) {
	r := SyncRequest{Identity: c.Identity, Generation: c.generation, Assignments: map[string][]byte{}}
	author := w.group.config.Unique()
	for _, m := range w.group.members {
		r.Assignments[m.id] = []byte(author)
	}
	w.waiting++
	w.group.Sync(w.now, r, func(result SyncResult) {
		w.waiting--
		w.outbox = append(w.outbox, func() { w.synced(r.Generation, result) })
	})
}

func (w *world) synced(generation Generation, r SyncResult) {
	if r.Err != nil {
		return
	}
	author := string(r.Assignment)
	if first, ok := w.assigned[generation]; author == "" || (ok && first != author) || !w.leaders[generation] {
		w.t.Fatalf("generation %d has assignments by %q and by %q", generation, first, author)
	}
	w.assigned[generation] = author
}

// pass moves the clock, stopping at each deadline on the way.
func (w *world) pass(d time.Duration) {
	end := w.now.Add(d)
	for next := w.group.Deadline(); !next.IsZero() && !next.After(end); next = w.group.Deadline() {
		w.now = next
		w.group.Tick(w.now)
		if after := w.group.Deadline(); !after.IsZero() && !after.After(w.now) {
			w.t.Fatal("Tick left a deadline in the past")
		}
		w.flush()
	}
	w.now = end
}

// flush does what the owner must do after each call.
func (w *world) flush() {
	if w.group.Revision() != w.storedAt {
		w.stored, w.storedAt = encode(w.group), w.group.Revision()
	}
	for _, send := range w.outbox {
		send()
	}
	w.outbox = nil

	held := w.group.joined()
	for _, m := range w.group.members {
		if m.onSync != nil {
			held++
		}
	}
	if held != w.waiting {
		w.t.Fatalf("%d requests have no reply, and the group holds %d", w.waiting, held)
	}
	if err := w.group.check(); err != nil {
		w.t.Fatal(err)
	}
	if got := w.successor().Generation(); got != w.group.Generation() {
		w.t.Fatalf("a successor would go from generation %d to %d", w.group.Generation(), got)
	}
}

// On a failure, rapid prints the seed and the shortest run that shows it.
func TestRandomClientsNeverBreakTheGroup(t *testing.T) {
	offers := [][]Protocol{{{Name: "range"}}, {{"range", []byte("more")}}, {{Name: "sticky"}, {Name: "range"}}, {{Name: "sticky"}}}
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		everyone := func(do func(*client)) func(*rapid.T) {
			return func(*rapid.T) {
				for _, c := range w.clients {
					do(c)
					w.flush()
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"":            func(*rapid.T) { w.flush() },
			"join":        func(*rapid.T) { w.join(w.pick()) },
			"all join":    everyone(w.join),
			"sync":        func(*rapid.T) { w.sync(w.pick()) },
			"all sync":    everyone(w.sync),
			"restart":     func(*rapid.T) { w.pick().MemberID = "" },
			"resubscribe": func(t *rapid.T) { w.pick().Protocols = rapid.SampledFrom(offers).Draw(t, "offer") },
			"leave":       func(*rapid.T) { _ = w.group.Leave(w.now, w.pick().Identity) },
			"pass":        func(t *rapid.T) { w.pass(time.Duration(rapid.IntRange(0, 70).Draw(t, "seconds")) * time.Second) },
			"commit": func(t *rapid.T) {
				c := w.pick()
				err := w.group.CheckCommit(w.now, c.Identity, c.generation)
				if err == nil && c.generation >= 0 && c.generation != w.group.Generation() {
					t.Fatalf("generation %d committed in generation %d", c.generation, w.group.Generation())
				}
			},
			"fail over": func(*rapid.T) {
				w.group, w.waiting = w.successor(), 0
				w.storedAt = w.group.Revision()
			},
		})

		w.pass(24 * time.Hour)
		if !w.group.Vacant() || w.waiting != 0 || w.group.Bytes() > len("consumer") {
			t.Fatalf("a day after its clients fell silent, the group is %+v", w.group.Describe())
		}
	})
}
