package membership

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"highwater/internal/wire"
)

func TestMembersGoOnUnderANewCoordinator(t *testing.T) {
	s := newStage(t)
	ann, bob := s.actor("ann"), s.actor("bob")
	s.form(ann, bob)
	s.pass(session - time.Second)

	s.failOver()
	s.pass(session - time.Second) // they have a whole session to find it
	s.is(ann.heartbeat(), nil)
	s.is(bob.commit(), nil)
	bob.join()
	bob.sync()
	bob.isAssigned("bob")
	s.shows(Stable, 1, "ann", "bob")
}

func TestANewCoordinatorCompletesTheRebalanceThatItFinds(t *testing.T) {
	s := newStage(t)
	ann, bob := s.actor("ann"), s.actor("bob")
	s.form(ann)
	bob.join()
	ann.join()

	s.failOver()
	bob.sync()
	ann.sync(ann, bob)
	bob.isAssigned("bob")
	s.shows(Stable, 2, "ann", "bob")
}

func TestANewCoordinatorDoesNotWaitForAMemberThatLeft(t *testing.T) {
	s := newStage(t)
	ann, bob, cat := s.actor("ann"), s.actor("bob"), s.actor("cat")
	s.form(ann, bob, cat)
	s.is(ann.leave(), nil)
	s.is(bob.leave(), nil)

	s.failOver()
	cat.join()
	cat.isJoined(2)
}

func TestANewCoordinatorKnowsWhichStaticMemberIsFenced(t *testing.T) {
	s := newStage(t)
	ann, reborn := s.static("ann", "a"), s.static("ann", "a")
	s.form(ann)
	reborn.join()

	s.failOver()
	s.is(ann.commit(), ErrFencedInstance)
	s.is(reborn.commit(), nil)
}

func TestAGroupShrinksToALoweredLimit(t *testing.T) {
	s := newStage(t)
	ann, bob, cat := s.actor("ann"), s.actor("bob"), s.actor("cat")
	s.form(ann, bob, cat)

	s.config.MaxMembers = 2
	s.failOver()
	cat.join()
	bob.join()
	ann.join()
	ann.joinFailed(ErrGroupFull)
	s.shows(CompletingRebalance, 2, "bob", "cat")
}

func TestAStableGroupNeedsNoStoring(t *testing.T) {
	s := newStage(t)
	ann := s.actor("ann")
	s.form(ann)
	before := s.Revision()
	s.passBeating(time.Hour, ann)
	s.is(ann.commit(), nil)
	if s.Revision() != before {
		t.Fatal("heartbeats and commits moved the revision")
	}
}

func FuzzRestore(f *testing.F) {
	g := New(testConfig())
	f.Add(encode(g))
	now := time.Unix(1e9, 0)
	join := JoinRequest{SessionTimeout: session, ProtocolType: "consumer", Protocols: []Protocol{{"range", []byte("x")}}}
	g.Join(now, join, func(JoinResult) {})
	f.Add(encode(g))
	g.Join(now, join, func(JoinResult) {})
	f.Add(encode(g))

	f.Fuzz(func(t *testing.T, data []byte) {
		config := testConfig()
		config.Unique = func() string { return strings.Repeat("x", len(data)) } // too long to be in the data
		r := wire.NewReader(data)
		g := Restore(config, r, now)
		if r.Finish() != nil {
			return
		}
		first := encode(g)
		if second := encode(Restore(testConfig(), wire.NewReader(first), now)); !bytes.Equal(first, second) {
			t.Fatalf("encoded as %x, and then as %x", first, second)
		}
		g.Join(now, join, func(JoinResult) {})
		g.Tick(now.Add(time.Minute))
		if err := g.check(); err != nil {
			t.Fatal(err)
		}
	})
}
