package consumer

import (
	"testing"
	"testing/synctest"
	"time"

	"highwater/fsm/metadata"
	"highwater/internal/settings"
	"highwater/internal/types"
)

const (
	retention     = time.Minute
	checkInterval = time.Second
)

func shortRetention(s *settings.Node) {
	s.OffsetsRetention, s.OffsetsRetentionCheckInterval = retention, checkInterval
}

func TestADeletedGroupLeavesNothingBehind(t *testing.T) {
	scenario(t, func(f *fake) {
		ann := f.client(1, "g").enter()
		f.is(ann.commit(10, 11, 12), nil)
		f.is(ann.delete(), ErrGroupNotEmpty)
		ann.leave()
		f.is(ann.delete(), nil)
		if n := f.leftovers(); n != 0 {
			f.Fatalf("%d records and offsets are left", n)
		}
		f.is(ann.delete(), ErrGroupNotFound)

		bob := f.client(1, "g").enter()
		bob.reads(-1, -1, -1)
		f.is(bob.commit(10), nil)
		bob.reads(10, -1, -1)
	})
}

func TestALateCommitDoesNotBringADeletedOffsetBack(t *testing.T) {
	for name, remove := range map[string]func(*client) error{
		"group":  (*client).delete,
		"offset": func(c *client) error { return c.deleteOffset(orders(0)) },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fake) {
				c := f.client(1, "g")
				mend := f.holdCalls()
				f.is(c.commit(10), ErrOutcomeUnknown)
				deliverLate := mend()
				f.is(remove(c), nil)
				deliverLate()
				c.reads(-1)
			})
		})
	}
}

func TestALateDeletionDoesNotUndoACommitThatChangedNothing(t *testing.T) {
	scenario(t, func(f *fake) {
		c := f.client(1, "g")
		f.is(c.commit(10), nil)
		mend := f.holdCalls()
		f.is(c.deleteOffset(orders(0)), ErrOutcomeUnknown)
		deliverLate := mend()
		f.is(c.commit(10), nil)
		deliverLate()
		c.reads(10)
	})
}

func TestACommitThatAnotherGroupsDeletionOvertookIsNotAcknowledged(t *testing.T) {
	scenario(t, func(f *fake) {
		c, other := f.client(1, "g"), f.client(1, "other")
		f.is(other.commit(1), nil)
		mend := f.holdCalls()
		committed := f.start(func() error { return c.commit(10) })
		synctest.Wait()
		mend()
		f.is(other.delete(), nil)
		f.elect(f.orders(0), 2) // which makes the coordinator send the commit again
		f.is(<-committed, ErrOutcomeUnknown)
		f.is(c.commit(10), nil)
	})
}

func TestTheNextCoordinatorFinishesADeletion(t *testing.T) {
	scenario(t, func(f *fake) {
		f.is(f.client(1, "g").commit(10, 11), nil)
		f.elect(f.orders(1), types.NoNode)
		f.is(f.client(1, "g").delete(), nil)

		f.elect(f.shard, 2)
		c := f.client(2, "g")
		c.lists()
		c.reads(-1, -1)
		f.is(c.commit(20), ErrUnavailable)
		f.is(c.join(), ErrUnavailable)

		time.Sleep(time.Minute)
		f.elect(f.orders(1), 3)
		time.Sleep(2 * purgeRetry)
		if n := f.leftovers(); n != 0 {
			f.Fatalf("%d records and offsets are left", n)
		}
		f.is(c.commit(20), nil)
	})
}

func TestOffsetsOfATopicInUseCannotBeDeleted(t *testing.T) {
	scenario(t, func(f *fake) {
		f.createTopic("audit", 1)
		ann := f.client(1, "g").enter()
		f.is(ann.commit(10, 11), nil)
		f.is(ann.deleteOffset(orders(0)), ErrSubscribed)
		f.is(ann.deleteOffset(TopicPartition{"audit", 0}), nil)
		f.is(ann.deleteOffset(TopicPartition{"audit", 1}), metadata.ErrUnknownTopic)
		ann.leave()
		f.is(ann.deleteOffset(orders(0)), nil)
		ann.reads(-1, 11)
	})
}

func TestOffsetsGoWithTheirTopic(t *testing.T) {
	scenario(t, func(f *fake) {
		c := f.client(1, "g")
		f.is(c.commit(10), nil)
		mend := f.holdCalls()
		f.is(c.commit(20), ErrOutcomeUnknown)
		deliverLate := mend()
		f.deleteTopic("orders")
		c.reads(-1)

		f.createTopic("orders", 3)
		deliverLate()
		c.reads(-1)
		time.Sleep(2 * checkInterval)
		c.lists()
	}, shortRetention)
}

func TestOffsetsExpireOnceTheirGroupHasBeenEmptyForTheRetention(t *testing.T) {
	scenario(t, func(f *fake) {
		ann := f.client(1, "g").enter()
		f.is(ann.commit(10), nil)
		ann.leave()
		time.Sleep(retention / 2)
		f.elect(f.shard, 2) // which must not start the time over
		time.Sleep(retention/2 - time.Second)
		ann.at(2).reads(10)
		time.Sleep(time.Second + 2*checkInterval)
		ann.at(2).reads(-1)
		if n := f.leftovers(); n != 0 {
			f.Fatalf("%d records and offsets are left", n)
		}
	}, shortRetention)
}

func TestOffsetsOfAGroupWithMembersNeverExpire(t *testing.T) {
	scenario(t, func(f *fake) {
		ann := f.client(1, "g").enter()
		f.is(ann.commit(10), nil)
		for range 100 {
			time.Sleep(session / 2)
			f.is(ann.heartbeat(), nil)
		}
		ann.reads(10)
	}, shortRetention)
}

func TestUnchangedCommitsKeepAGroupWithoutMembersAliveAcrossAFailover(t *testing.T) {
	scenario(t, func(f *fake) {
		c := f.client(1, "g")
		f.is(c.commit(10), nil)
		_, entries := f.cost(func() {
			for range 3 * retention / time.Second {
				time.Sleep(time.Second)
				f.is(c.commit(10), nil)
			}
		})
		if entries > 3*activityLease {
			f.Fatalf("three retention periods took %d entries", entries)
		}
		f.elect(f.shard, 2)
		time.Sleep(retention - time.Second)
		c.at(2).reads(10)
		time.Sleep(3 * time.Second)
		c.at(2).reads(-1)
	}, shortRetention)
}
