package membership

import (
	"testing"
	"time"
)

func TestASecondMemberMakesTheFirstJoinAgain(t *testing.T) {
	s := newStage(t)
	ann, bob := s.actor("ann"), s.actor("bob")
	s.form(ann)

	bob.join()
	bob.waitsToJoin()
	s.is(ann.heartbeat(), ErrRebalanceInProgress)
	s.is(ann.commit(), nil) // she saves her position before she gives up her partitions

	ann.join()
	ann.isJoined(2)
	ann.leads(2)
	bob.follows()
	s.is(ann.commit(), ErrRebalanceInProgress)
	s.is(bob.heartbeat(), nil)

	bob.sync()
	s.shows(CompletingRebalance, 2, "ann", "bob")
	ann.sync(ann, bob)
	ann.isAssigned("ann")
	bob.isAssigned("bob")
	s.is(bob.commit(), nil)
	s.shows(Stable, 2, "ann", "bob")
}

func TestMembersThatStartTogetherShareOneRebalance(t *testing.T) {
	s := newStage(t, func(c *Config) { c.InitialDelay = 3 * time.Second })
	ann, bob := s.actor("ann"), s.actor("bob")
	ann.join()
	s.pass(2 * time.Second)
	bob.join()
	s.pass(2 * time.Second)
	ann.waitsToJoin()
	s.pass(time.Second)
	ann.isJoined(1)
	bob.isJoined(1)
}

func TestTheInitialDelayEndsWithTheRebalanceTimeout(t *testing.T) {
	s := newStage(t, func(c *Config) { c.InitialDelay = 40 * time.Second })
	ann, bob := s.actor("ann"), s.actor("bob")
	ann.join()
	s.pass(39 * time.Second)
	bob.join()
	s.pass(rebalanceTimeout - 39*time.Second)
	ann.isJoined(1)
}

func TestAMemberThatLeavesMidRebalanceLetsTheOthersFinishAtOnce(t *testing.T) {
	s := newStage(t)
	ann, bob, cat := s.actor("ann"), s.actor("bob"), s.actor("cat")
	s.form(ann, bob)
	cat.join()
	bob.join()
	bob.waitsToJoin()

	s.is(ann.leave(), nil)
	bob.isJoined(2)
	bob.leads(2)
	cat.isJoined(2)
}

func TestALeaderThatLeavesBeforeItAssignsReleasesItsFollowers(t *testing.T) {
	s := newStage(t)
	ann, bob := s.actor("ann"), s.actor("bob")
	s.form(ann)
	bob.join()
	ann.join()
	bob.sync()

	s.is(ann.leave(), nil)
	bob.syncFailed(ErrRebalanceInProgress)
	s.settle(bob)
	s.shows(Stable, 3, "bob")
}

func TestASilentMemberIsRemovedWhenItsSessionEnds(t *testing.T) {
	s := newStage(t)
	ann, bob := s.actor("ann"), s.actor("bob")
	s.form(ann, bob)
	s.passBeating(session-time.Millisecond, ann)
	s.shows(Stable, 1, "ann", "bob")
	s.pass(time.Millisecond)
	s.shows(PreparingRebalance, 1, "ann")

	s.settle(ann)
	s.is(bob.heartbeat(), ErrUnknownMember)
	s.is(bob.commit(), ErrUnknownMember)
	s.pass(session)
	s.shows(Empty, 3)
}

func TestCommitsKeepASessionAlive(t *testing.T) {
	s := newStage(t)
	ann := s.actor("ann")
	s.form(ann)
	for range 5 {
		s.pass(session / 2)
		s.is(ann.commit(), nil)
	}
}

func TestAMemberThatBeatsButDoesNotJoinIsRemovedAtTheRebalanceTimeout(t *testing.T) {
	s := newStage(t)
	ann, bob := s.actor("ann"), s.actor("bob")
	s.form(ann, bob)
	ann.join()
	s.passBeating(rebalanceTimeout-time.Second, bob)
	ann.waitsToJoin() // for longer than her session, which must not count against her
	s.pass(time.Second)
	ann.isJoined(2)
	s.shows(CompletingRebalance, 2, "ann")
}

func TestALeaderThatBeatsButNeverAssignsIsRemoved(t *testing.T) {
	s := newStage(t)
	ann, bob := s.actor("ann"), s.actor("bob")
	s.form(ann)
	bob.join()
	ann.join()
	bob.sync()
	s.passBeating(rebalanceTimeout, ann)
	bob.syncFailed(ErrRebalanceInProgress)
	s.shows(PreparingRebalance, 2, "bob")
}

func TestAFollowerThatNeverAsksForItsAssignmentIsRemoved(t *testing.T) {
	s := newStage(t)
	ann, bob := s.actor("ann"), s.actor("bob")
	s.form(ann)
	bob.join()
	ann.join()
	ann.sync(ann, bob)
	s.passBeating(rebalanceTimeout, ann, bob)
	s.shows(PreparingRebalance, 2, "ann")
}

func TestANewcomerWaitsFiveMinutesAtMost(t *testing.T) {
	s := newStage(t)
	ann, bob := s.actor("ann"), s.actor("bob")
	ann.request.RebalanceTimeout = time.Hour
	s.form(ann)
	bob.join()
	s.passBeating(newcomerTimeout, ann)
	bob.joinFailed(ErrUnknownMember)
}

func TestAFollowerThatMissedItsReplyCausesNoRebalance(t *testing.T) {
	s := newStage(t)
	ann, bob := s.actor("ann"), s.actor("bob")
	s.form(ann, bob)
	bob.join()
	bob.isJoined(1)
	bob.sync()
	bob.isAssigned("bob")

	ann.join() // the leader, though, asks for one
	s.shows(PreparingRebalance, 1, "ann", "bob")
}

func TestARepeatedJoinEndsTheWaitOfTheFirst(t *testing.T) {
	s := newStage(t)
	ann, bob := s.actor("ann"), s.actor("bob")
	s.form(ann, bob)
	ann.join()
	again := *ann
	again.join()
	ann.joinFailed(ErrRebalanceInProgress)
	bob.join()
	again.isJoined(2)
}

func TestCooperativeMembersMoveAPartitionInTwoRebalances(t *testing.T) {
	s := newStage(t)
	ann, bob := s.actor("ann", "cooperative-sticky"), s.actor("bob", "cooperative-sticky")
	s.form(ann)

	ann.subscribe("owns 0 and 1")
	bob.join()
	s.settle(ann, bob)
	if got := string(ann.joined.Members[0].Metadata); got != "owns 0 and 1" {
		t.Fatalf("the leader saw ann's subscription as %q", got)
	}
	s.is(ann.commit(), nil) // the last position in partition 1

	ann.subscribe("owns 0")
	ann.join()
	s.is(bob.commit(), nil) // nobody stops working meanwhile
	s.settle(ann, bob)
	s.shows(Stable, 3, "ann", "bob")
}

func TestAChangedSubscriptionRestartsARebalanceThatIsCompleting(t *testing.T) {
	s := newStage(t)
	ann, bob := s.actor("ann"), s.actor("bob")
	s.form(ann)
	bob.join()
	ann.join()
	bob.subscribe("another topic")
	bob.join()
	ann.sync(ann, bob)
	ann.syncFailed(ErrRebalanceInProgress)
}

func TestAMemberThatTheLeaderLeftOutGetsAnEmptyAssignment(t *testing.T) {
	s := newStage(t)
	ann, bob := s.actor("ann"), s.actor("bob")
	s.form(ann)
	bob.join()
	ann.join()
	bob.sync(ann, bob) // only the leader's proposal counts
	ann.sync(ann)
	bob.isAssigned("")
}

func TestTheProtocolIsChosenByVoteAmongThoseAllSupport(t *testing.T) {
	for want, offers := range map[string][][]string{
		"sticky":     {{"range", "sticky"}, {"sticky", "range"}, {"sticky", "range"}},
		"range":      {{"sticky", "range"}, {"sticky", "range"}, {"range"}},
		"roundrobin": {{"roundrobin", "range"}, {"range", "roundrobin"}},
	} {
		s := newStage(t)
		var actors []*actor
		for _, protocols := range offers {
			actors = append(actors, s.actor("ann", protocols...))
		}
		s.form(actors...)
		got := actors[0].joined
		if got.Protocol != want || string(got.Members[1].Metadata) != "ann under "+want {
			t.Errorf("offers %v gave %q with %q, want %q", offers, got.Protocol, got.Members[1].Metadata, want)
		}
	}
}

func TestAnInvitedMemberHoldsUpARebalanceUntilItJoinsLeavesOrTimesOut(t *testing.T) {
	for name, end := range map[string]func(s *stage, bob *actor){
		"joins":     func(_ *stage, bob *actor) { bob.join() },
		"leaves":    func(s *stage, bob *actor) { s.is(bob.leave(), nil) },
		"times out": func(s *stage, _ *actor) { s.pass(session) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			ann, bob := s.actor("ann"), s.actor("bob")
			s.form(ann)
			bob.request.TakesInvitation = true
			bob.join()
			bob.joinFailed(ErrMemberIDRequired)
			s.shows(Stable, 1, "ann")

			ann.join()
			ann.waitsToJoin()
			end(s, bob)
			ann.isJoined(2)
		})
	}
}
