package membership

import "testing"

func TestARestartedStaticMemberGetsItsAssignmentWithoutARebalance(t *testing.T) {
	s := newStage(t)
	ann, bob := s.static("ann", "a"), s.static("bob", "b")
	s.form(ann, bob)

	reborn := s.static("bob", "b")
	reborn.request.TakesInvitation = true // static members need none
	reborn.join()
	reborn.isJoined(1)
	reborn.sync()
	reborn.isAssigned("bob")
	s.is(ann.heartbeat(), nil)

	s.is(bob.heartbeat(), ErrFencedInstance)
	s.is(bob.commit(), ErrFencedInstance)
	s.is(bob.leave(), ErrFencedInstance)
	bob.sync()
	bob.syncFailed(ErrFencedInstance)
	bob.join()
	bob.joinFailed(ErrFencedInstance)
}

func TestARestartedStaticLeaderDoesNotAssign(t *testing.T) {
	s := newStage(t)
	s.form(s.static("ann", "a"), s.static("bob", "b"))

	old := s.static("ann", "a")
	old.join()
	old.follows()

	modern := s.static("ann", "a")
	modern.request.CanSkipAssignment = true
	modern.join()
	modern.leads(2)
	if !modern.joined.SkipAssignment {
		t.Fatal("the leader was not told to skip the assignment")
	}
	s.shows(Stable, 1, "ann", "bob")
}

func TestARestartThatChangesTheVoteRebalances(t *testing.T) {
	s := newStage(t)
	s.form(s.static("ann", "a", "sticky", "range"), s.static("bob", "b", "range"))
	s.static("bob", "b", "sticky", "range").join()
	s.shows(PreparingRebalance, 1, "ann", "bob")
}

func TestARestartWhileTheLeaderAssignsStartsTheRebalanceOver(t *testing.T) {
	s := newStage(t)
	ann, bob := s.static("ann", "a"), s.static("bob", "b")
	s.form(ann)
	bob.join()
	ann.join()
	bob.sync()

	reborn := s.static("bob", "b")
	reborn.join()
	bob.syncFailed(ErrFencedInstance)
	s.settle(ann, reborn)
	s.shows(Stable, 3, "ann", "bob")
}

func TestAStaticMemberThatMissesARebalanceKeepsItsPlaceButNotTheLead(t *testing.T) {
	s := newStage(t)
	ann, bob := s.static("ann", "a"), s.actor("bob")
	ann.request.SessionTimeout = 10 * rebalanceTimeout
	s.form(ann, bob)
	bob.subscribe("more")
	bob.join()
	s.pass(rebalanceTimeout)
	bob.leads(2)
	bob.sync(ann, bob)

	reborn := s.static("ann", "a")
	reborn.join()
	reborn.sync()
	reborn.isAssigned("ann")
}

func TestARebalanceThatOnlyAbsentStaticMembersRemainInWaitsForThem(t *testing.T) {
	s := newStage(t)
	ann, bob := s.static("ann", "a"), s.actor("bob")
	ann.request.SessionTimeout = 10 * rebalanceTimeout
	s.form(ann, bob)
	s.is(bob.leave(), nil)
	s.pass(9 * rebalanceTimeout)
	s.shows(PreparingRebalance, 1, "ann")
	s.pass(rebalanceTimeout)
	s.shows(Empty, 2)
}

func TestAnAdministratorRemovesAStaticMemberByItsInstance(t *testing.T) {
	s := newStage(t)
	s.form(s.static("ann", "a"), s.actor("bob"))
	s.is(s.Leave(s.now, Identity{InstanceID: "z"}), ErrUnknownMember)
	s.is(s.Leave(s.now, Identity{}), ErrUnknownMember)
	s.is(s.Leave(s.now, Identity{InstanceID: "a"}), nil)
	s.shows(PreparingRebalance, 1, "bob")
}
