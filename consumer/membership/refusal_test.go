package membership

import (
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func TestABadJoinIsRefusedAndDisturbsNobody(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*JoinRequest)
		want  error
	}{
		"short session":      {func(r *JoinRequest) { r.SessionTimeout = time.Second - 1 }, ErrInvalidSessionTimeout},
		"long session":       {func(r *JoinRequest) { r.SessionTimeout = time.Hour + 1 }, ErrInvalidSessionTimeout},
		"made-up member id":  {func(r *JoinRequest) { r.MemberID = "nobody" }, ErrUnknownMember},
		"another group type": {func(r *JoinRequest) { r.ProtocolType = "connect" }, ErrInconsistentProtocol},
		"no group type":      {func(r *JoinRequest) { r.ProtocolType = "" }, ErrInconsistentProtocol},
		"no protocols":       {func(r *JoinRequest) { r.Protocols = nil }, ErrInconsistentProtocol},
		"no common protocol": {func(r *JoinRequest) { r.Protocols[0].Name = "sticky" }, ErrInconsistentProtocol},
		"too many protocols": {func(r *JoinRequest) { r.Protocols = slices.Repeat(r.Protocols, maxProtocols+1) }, ErrInconsistentProtocol},
		"huge subscription":  {func(r *JoinRequest) { r.Protocols[0].Metadata = make([]byte, 1<<20) }, ErrGroupFull},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			s.form(s.actor("ann"))
			bob := s.actor("bob")
			c.spoil(&bob.request)
			bob.join()
			bob.joinFailed(c.want)
			s.shows(Stable, 1, "ann")
		})
	}
}

func TestAStaleGenerationIsRefused(t *testing.T) {
	s := newStage(t)
	ann := s.actor("ann")
	s.form(ann)
	stale := *ann
	s.settle(ann)
	s.is(stale.heartbeat(), ErrIllegalGeneration)
	s.is(stale.commit(), ErrIllegalGeneration)
	stale.sync()
	stale.syncFailed(ErrIllegalGeneration)
}

func TestASyncThatNamesAnotherProtocolIsRefused(t *testing.T) {
	s := newStage(t)
	ann := s.actor("ann")
	s.form(ann)
	for _, r := range []SyncRequest{{ProtocolType: "connect"}, {Protocol: "sticky"}} {
		r.Identity, r.Generation = ann.request.Identity, 1
		var err error
		s.Sync(s.now, r, func(r SyncResult) { err = r.Err })
		s.is(err, ErrInconsistentProtocol)
	}
}

func TestOnlyAnEmptyGroupTakesCommitsFromOutside(t *testing.T) {
	s := newStage(t)
	ann, admin := s.actor("ann"), s.actor("admin")
	s.is(admin.commit(), nil)
	s.form(ann)
	s.is(admin.commit(), ErrUnknownMember)
	s.is(ann.leave(), nil)
	s.is(admin.commit(), nil)
	s.is(ann.commit(), ErrUnknownMember)
}

func TestAFullGroupRefusesNewMembers(t *testing.T) {
	s := newStage(t, func(c *Config) { c.MaxMembers = 2 })
	s.form(s.actor("ann"), s.static("bob", "b"))
	for _, invited := range []bool{false, true} {
		cat := s.actor("cat")
		cat.request.TakesInvitation = invited
		cat.join()
		cat.joinFailed(ErrGroupFull)
	}
	reborn := s.static("bob", "b")
	reborn.join()
	reborn.isJoined(1)
}

func TestACoordinatorWithoutRoomRefusesGrowthOnly(t *testing.T) {
	s := newStage(t)
	ann, bob := s.actor("ann"), s.actor("bob")
	s.form(ann)
	s.config.Spare = func() int { return 0 }
	bob.join()
	bob.joinFailed(ErrGroupFull)
	ann.join()
	ann.isJoined(2)
}

func TestOversizedAssignmentsAreRefused(t *testing.T) {
	s := newStage(t, func(c *Config) { c.MaxAssignedBytes = len("ann") })
	ann, bob := s.actor("ann"), s.actor("bob")
	s.form(ann)
	bob.join()
	ann.join()
	bob.sync()
	ann.sync(ann, bob)
	ann.syncFailed(ErrAssignmentTooLarge)
	bob.syncFailed(ErrRebalanceInProgress)
}

func TestUnusedInvitationsAreBounded(t *testing.T) {
	s := newStage(t)
	var last *actor
	for range 1000 {
		last = s.actor("ann")
		last.request.TakesInvitation = true
		last.join()
	}
	if most := 3 * s.config.MaxMembers * invitationBytes; s.Bytes() > most {
		t.Fatalf("the group holds %d bytes, want at most %d", s.Bytes(), most)
	}
	last.join()
	last.isJoined(1)
}

func TestAMemberIDIsShortTextWhateverTheClientIsCalled(t *testing.T) {
	s := newStage(t)
	ann := s.actor(strings.Repeat("€", 10000))
	ann.join()
	if id := ann.joined.MemberID; len(id) > 2*maxIDPrefix || !utf8.ValidString(id) {
		t.Fatalf("the member id is %q", id)
	}
}
