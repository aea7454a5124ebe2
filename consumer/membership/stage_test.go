package membership

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"highwater/internal/wire"
)

const (
	session          = 10 * time.Second
	rebalanceTimeout = time.Minute
)

func testConfig() Config {
	ids := 0
	return Config{
		MinSessionTimeout: time.Second, MaxSessionTimeout: time.Hour,
		MaxMembers: 10, MaxMemberBytes: 1 << 20, MaxAssignedBytes: 1 << 20,
		Spare:  func() int { return 1 << 30 },
		Unique: func() string { ids++; return fmt.Sprint(ids) },
	}
}

func encode(g *Group) []byte {
	var w wire.Writer
	g.Encode(&w)
	return w.Encoded()
}

// stage plays the owner of a group: it has the clock, and stores the group as the package asks.
type stage struct {
	*testing.T
	*Group
	now      time.Time
	stored   []byte
	storedAt uint64 // the revision
}

func newStage(t *testing.T, changes ...func(*Config)) *stage {
	config := testConfig()
	for _, change := range changes {
		change(&config)
	}
	s := &stage{T: t, Group: New(config), now: time.Unix(1e9, 0)}
	s.stored = encode(s.Group)
	return s
}

func (s *stage) store() {
	if s.Revision() != s.storedAt {
		s.stored, s.storedAt = encode(s.Group), s.Revision()
	}
}

// pass moves the clock, stopping at each deadline on the way.
func (s *stage) pass(d time.Duration) {
	end := s.now.Add(d)
	for next := s.Group.Deadline(); !next.IsZero() && !next.After(end); next = s.Group.Deadline() {
		s.now = next
		s.Tick(s.now)
		s.store()
	}
	s.now = end
}

// passBeating moves the clock while some actors keep their sessions alive.
func (s *stage) passBeating(d time.Duration, alive ...*actor) {
	for ; d > 0; d -= time.Second {
		for _, a := range alive {
			_ = a.heartbeat() // the story checks what becomes of them
		}
		s.pass(min(d, time.Second))
	}
}

// failOver replaces the group by what a successor finds stored.
func (s *stage) failOver() {
	s.Helper()
	r := wire.NewReader(s.stored)
	s.Group = Restore(s.config, r, s.now)
	s.is(r.Finish(), nil)
	s.storedAt = s.Revision()
}

func (s *stage) is(got, want error) {
	s.Helper()
	if !errors.Is(got, want) {
		s.Fatalf("got error %v, want %v", got, want)
	}
}

// shows checks the group's state and generation, and the client ids of its members.
func (s *stage) shows(state State, generation Generation, members ...string) {
	s.Helper()
	var names []string
	for _, m := range s.Describe().Members {
		names = append(names, m.ClientID)
	}
	if s.State() != state || s.Generation() != generation || !slices.Equal(names, members) {
		s.Fatalf("the group is %v in generation %d with %v, want %v in %d with %v",
			s.State(), s.Generation(), names, state, generation, members)
	}
}

// settle takes the actors through a rebalance. Each is assigned its own name.
func (s *stage) settle(actors ...*actor) {
	s.Helper()
	for _, a := range actors {
		if !a.joining() {
			a.join()
		}
	}
	for _, a := range actors {
		a.isJoined(s.Generation())
		a.sync(actors...)
	}
	for _, a := range actors {
		a.isAssigned(a.request.ClientID)
	}
}

// form brings an empty group to a stable generation, led by the first actor.
func (s *stage) form(actors ...*actor) {
	s.Helper()
	delay := s.config.InitialDelay
	s.config.InitialDelay = time.Second
	for _, a := range actors {
		a.join()
	}
	s.pass(time.Second)
	s.config.InitialDelay = delay
	for _, a := range actors {
		a.isJoined(s.Generation())
		a.sync(actors...)
	}
	for _, a := range actors {
		a.isAssigned(a.request.ClientID)
	}
}

// actor is a client. Its results are nil while it waits for them.
type actor struct {
	stage      *stage
	request    JoinRequest
	generation Generation
	asked      bool
	joined     *JoinResult
	synced     *SyncResult
}

func (s *stage) actor(name string, protocols ...string) *actor {
	if protocols == nil {
		protocols = []string{"range"}
	}
	a := &actor{stage: s, generation: NoGeneration, request: JoinRequest{
		ClientID: name, ClientHost: "/127.0.0.1", ProtocolType: "consumer",
		SessionTimeout: session, RebalanceTimeout: rebalanceTimeout,
	}}
	for _, p := range protocols {
		a.request.Protocols = append(a.request.Protocols, Protocol{p, []byte(name + " under " + p)})
	}
	return a
}

func (s *stage) static(name, instance string, protocols ...string) *actor {
	a := s.actor(name, protocols...)
	a.request.InstanceID = instance
	return a
}

func (a *actor) subscribe(metadata string) {
	a.request.Protocols = []Protocol{{a.request.Protocols[0].Name, []byte(metadata)}}
}

func (a *actor) joining() bool { return a.asked && a.joined == nil }

func (a *actor) join() {
	a.asked, a.joined = true, nil
	a.stage.Join(a.stage.now, a.request, func(r JoinResult) {
		a.joined = &r
		if r.Err == nil || errors.Is(r.Err, ErrMemberIDRequired) {
			a.request.MemberID, a.generation = r.MemberID, r.Generation
		}
	})
	a.stage.store()
}

// sync asks for the actor's assignment, and proposes that each of the others gets its own name.
func (a *actor) sync(assignees ...*actor) {
	assignments := map[string][]byte{}
	for _, each := range assignees {
		assignments[each.request.MemberID] = []byte(each.request.ClientID)
	}
	a.synced = nil
	r := SyncRequest{Identity: a.request.Identity, Generation: a.generation, Assignments: assignments}
	a.stage.Sync(a.stage.now, r, func(r SyncResult) { a.synced = &r })
	a.stage.store()
}

func (a *actor) heartbeat() error {
	return a.stage.Heartbeat(a.stage.now, a.request.Identity, a.generation)
}

func (a *actor) commit() error {
	return a.stage.CheckCommit(a.stage.now, a.request.Identity, a.generation)
}

func (a *actor) leave() error {
	defer a.stage.store()
	return a.stage.Leave(a.stage.now, a.request.Identity)
}

func (a *actor) waitsToJoin() {
	a.stage.Helper()
	if !a.joining() {
		a.stage.Fatalf("%s was answered %+v, want it to wait", a.request.ClientID, a.joined)
	}
}

func (a *actor) isJoined(generation Generation) {
	a.stage.Helper()
	if a.joined == nil || a.joined.Err != nil || a.joined.Generation != generation {
		a.stage.Fatalf("%s was answered %+v, want generation %d", a.request.ClientID, a.joined, generation)
	}
}

func (a *actor) leads(members int) {
	a.stage.Helper()
	if a.joined.LeaderID != a.joined.MemberID || len(a.joined.Members) != members {
		a.stage.Fatalf("%s was answered %+v, want it to lead %d members", a.request.ClientID, a.joined, members)
	}
}

func (a *actor) follows() {
	a.stage.Helper()
	if a.joined.LeaderID == a.joined.MemberID || a.joined.Members != nil {
		a.stage.Fatalf("%s was answered %+v, want it to follow", a.request.ClientID, a.joined)
	}
}

func (a *actor) joinFailed(want error) {
	a.stage.Helper()
	if a.joined == nil {
		a.stage.Fatalf("%s waits to join, want %v", a.request.ClientID, want)
	}
	a.stage.is(a.joined.Err, want)
}

func (a *actor) isAssigned(want string) {
	a.stage.Helper()
	if a.synced == nil || a.synced.Err != nil || string(a.synced.Assignment) != want {
		a.stage.Fatalf("%s was answered %+v, want the assignment %q", a.request.ClientID, a.synced, want)
	}
}

func (a *actor) syncFailed(want error) {
	a.stage.Helper()
	if a.synced == nil {
		a.stage.Fatalf("%s waits for its assignment, want %v", a.request.ClientID, want)
	}
	a.stage.is(a.synced.Err, want)
}
