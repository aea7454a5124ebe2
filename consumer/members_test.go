package consumer

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"highwater/consumer/membership"
	"highwater/internal/types"
)

func TestAMemberGoesOnUnderTheNextCoordinator(t *testing.T) {
	scenario(t, func(f *fake) {
		ann := f.client(1, "g").enter()
		f.elect(f.shard, 2)
		f.is(ann.heartbeat(), ErrNotCoordinator)
		if node, err := ann.coordinator().Locate(f.Context(), "g"); node != 2 {
			f.Fatalf("located node %d, %v", node, err)
		}
		f.is(ann.at(2).heartbeat(), nil)
		f.is(ann.at(2).commit(10), nil)

		time.Sleep(session + time.Millisecond)
		f.is(ann.at(2).heartbeat(), membership.ErrUnknownMember)
	})
}

func TestNoReplyGoesOutBeforeItIsStored(t *testing.T) {
	scenario(t, func(f *fake) {
		ann := f.client(1, "g")
		for _, step := range []func() error{ann.join, ann.sync} {
			resume := f.stall(f.shard)
			reply := f.start(step)
			time.Sleep(time.Second)
			if len(reply) > 0 {
				f.Fatal("the reply went out while the shard could not store")
			}
			resume()
			f.is(<-reply, nil)
		}
	})
}

func TestAWaitingJoinIsSentOnWhenItsCoordinatorIsDeposed(t *testing.T) {
	scenario(t, func(f *fake) {
		f.client(1, "g").enter()
		joined := f.start(f.client(1, "g").join)
		synctest.Wait()
		f.elect(f.shard, 2)
		f.is(<-joined, ErrNotCoordinator)
	})
}

func TestAShardWithoutALeaderIsReportedAndNotPassedOver(t *testing.T) {
	scenario(t, func(f *fake) {
		f.elect(f.shard, types.NoNode)
		_, err := f.coordinators[1].Locate(f.Context(), "g")
		f.is(err, ErrNoCoordinator)
		_, err = f.coordinators[1].List(f.Context())
		f.is(err, ErrUnavailable)
	})
}

func TestRequestsForUnknownGroupsLeaveNothingBehind(t *testing.T) {
	scenario(t, func(f *fake) {
		c := f.client(1, "g")
		c.who.MemberID = "nobody"
		f.is(c.heartbeat(), membership.ErrUnknownMember)
		f.is(c.sync(), membership.ErrUnknownMember)
		f.is(c.join(), membership.ErrUnknownMember)
		f.is(c.delete(), ErrGroupNotFound)
		f.is(c.deleteOffset(orders(0)), ErrGroupNotFound)
		c.reads(-1)

		invited := c.coordinator().Join(f.Context(), "h", membership.JoinRequest{
			TakesInvitation: true, SessionTimeout: session, ProtocolType: "consumer", Protocols: []membership.Protocol{{}},
		})
		f.is(invited.Err, membership.ErrMemberIDRequired)
		time.Sleep(session)
		synctest.Wait()

		s := c.coordinator().served(f.shard)
		if len(s.groups) != 0 || s.bytes != 0 || f.leftovers() != 0 {
			f.Fatalf("the shard has %d groups of %d bytes", len(s.groups), s.bytes)
		}
	})
}

func TestAShardsBytesAreLimited(t *testing.T) {
	scenario(t, func(f *fake) {
		large := membership.JoinRequest{
			SessionTimeout: session, ProtocolType: "consumer",
			Protocols: []membership.Protocol{{Metadata: make([]byte, maxMemberBytes-1024)}},
		}
		const fit = maxShardBytes / maxMemberBytes
		for i := range fit {
			f.is(f.coordinators[1].Join(f.Context(), fmt.Sprint(i), large).Err, nil)
		}
		f.is(f.coordinators[1].Join(f.Context(), "more", large).Err, membership.ErrGroupFull)
		time.Sleep(session + time.Millisecond)
		f.is(f.coordinators[1].Join(f.Context(), "more", large).Err, nil)
	})
}
