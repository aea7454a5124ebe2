package consumer

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"highwater/consumer/membership"
	"highwater/fsm"
	"highwater/fsm/metadata"
	"highwater/internal/settings"
	"highwater/internal/types"
)

func TestACommitTakesOneCallPerNodeAndOneEntryPerChangedPartition(t *testing.T) {
	scenario(t, func(f *fake) {
		f.deleteTopic("orders")
		f.createTopic("orders", 30)
		c := f.client(1, "g").enter()
		offsets := slices.Repeat([]types.Offset{10}, 30)
		commit := func() { f.is(c.commit(offsets...), nil) }
		expect := func(when string, wantEntries int) {
			f.Helper()
			if calls, entries := f.cost(commit); calls != 3 || entries != wantEntries {
				f.Fatalf("%s a commit took %d calls and %d entries, want 3 and %d", when, calls, entries, wantEntries)
			}
		}
		expect("at first, with the group's record,", 31)
		expect("unchanged,", 0)
		offsets[7]++
		expect("with one change,", 1)

		f.elect(f.orders(0), 2)
		expect("under a new partition leader,", 0)
		f.elect(f.shard, 2)
		c = c.at(2)
		expect("under a new coordinator, which must fence the old,", 30)
		expect("after that,", 0)
	})
}

func TestAStuckPartitionFailsAlone(t *testing.T) {
	scenario(t, func(f *fake) {
		f.elect(f.orders(1), 1) // the same node, and so the same call, as partition 0
		defer f.stall(f.orders(0))()
		c := f.client(1, "g")
		failures := c.commitEach(10, 11, 12)
		f.is(failures[orders(0)], ErrOutcomeUnknown)
		f.is(failures[orders(1)], nil)
		f.is(failures[orders(2)], nil)
		c.reads(-1, 11, 12)
	})
}

func TestACommitThatTimedOutCannotOverwriteALaterOne(t *testing.T) {
	for name, later := range map[string]types.Offset{"that is new": 30, "that changes nothing": 10} {
		for _, coordinator := range []types.NodeID{1, 2} {
			t.Run(fmt.Sprint(name, ", at node ", coordinator), func(t *testing.T) {
				scenario(t, func(f *fake) {
					c := f.client(1, "g")
					f.is(c.commit(10), nil)
					mend := f.holdCalls()
					f.is(c.commit(20), ErrOutcomeUnknown)
					deliverLate := mend()

					if coordinator != c.node {
						f.elect(f.shard, coordinator)
						c = c.at(coordinator)
					}
					f.is(c.commit(later), nil)
					deliverLate()
					c.reads(later)
				})
			})
		}
	}
}

func TestADeposedCoordinatorAcknowledgesNothing(t *testing.T) {
	scenario(t, func(f *fake) {
		old := f.client(1, "g")
		f.is(old.commit(10, 10), nil)
		f.usurp(f.shard, 2)
		f.is(old.at(2).commit(20), nil)

		failures := old.commitEach(15, 10)
		f.is(failures[orders(0)], ErrOutcomeUnknown) // which the partition dropped
		f.is(failures[orders(1)], ErrOutcomeUnknown) // which has not heard of the successor
		f.is(old.deleteOffset(orders(1)), ErrNotCoordinator)
		f.is(old.delete(), ErrOutcomeUnknown)
		_, err := old.fetch(1)
		f.is(err, ErrNotCoordinator)
		old.at(2).reads(20, 10)
	})
}

func TestADeposedPartitionLeaderDoesNotCallACommitUnchanged(t *testing.T) {
	scenario(t, func(f *fake) {
		c := f.client(1, "g")
		f.is(c.commit(0, 10), nil)
		f.usurp(f.orders(1), 3)
		f.is(c.commit(0, 20), nil)

		back := order{action: actionCommit, group: "g", fence: fsm.Fence{Term: 1, Sequence: 9}}
		back.items = []*item{{partition: f.orders(1), committed: fsm.Committed{Offset: 10}}}
		answer, err := f.coordinators[2].serveOrder(f.Context(), back.encode(back.items))
		f.is(err, nil)
		f.is(back.decodeAnswer(back.items, answer), nil)
		if back.items[0].status != statusOpen {
			f.Fatalf("the deposed leader answered with status %d", back.items[0].status)
		}
	})
}

func TestRequestsFollowAPartitionToItsNextLeader(t *testing.T) {
	scenario(t, func(f *fake) {
		c := f.client(1, "g")
		mend := f.holdCalls() // as if the leader were paused
		committed := f.start(func() error { return c.commit(10) })
		time.Sleep(time.Second)
		mend()
		f.elect(f.orders(0), 3)
		f.is(<-committed, nil)

		f.elect(f.orders(0), types.NoNode)
		time.AfterFunc(2*time.Second, func() { f.elect(f.orders(0), 2) })
		c.reads(10)
	})
}

func TestAPartitionWithoutALeaderNeverReadsAsHavingNoOffset(t *testing.T) {
	scenario(t, func(f *fake) {
		c := f.client(1, "g")
		f.is(c.commit(10, 11), nil)
		f.elect(f.orders(1), types.NoNode)
		positions, err := c.coordinator().FetchAll(f.Context(), "g")
		f.is(err, nil)
		if len(positions) != 2 || positions[0].Offset != 10 || positions[0].Err != nil {
			f.Fatalf("got %+v", positions)
		}
		f.is(positions[1].Err, ErrUnavailable)
	})
}

func TestAnOfflinePartitionThatAGroupNeverUsedDoesNotHoldItUp(t *testing.T) {
	scenario(t, func(f *fake) {
		c := f.client(1, "g")
		f.is(c.commit(10), nil)
		f.elect(f.orders(1), types.NoNode)
		positions, err := c.coordinator().Fetch(f.Context(), "g", []TopicPartition{orders(0), orders(1)})
		f.is(err, nil)
		if positions[0].Offset != 10 || positions[1].Offset != types.NoOffset || positions[1].Err != nil {
			f.Fatalf("got %+v", positions)
		}
	})
}

func TestACoordinatorWithOldMetadataNeverReadsNoOffset(t *testing.T) {
	scenario(t, func(f *fake) {
		f.mu.Lock()
		f.frozen[2] = f.state
		f.mu.Unlock()
		f.deleteTopic("orders")
		f.createTopic("orders", 1)
		f.is(f.client(1, "g").commit(10), nil)

		f.elect(f.shard, 2)
		_, err := f.client(2, "g").fetch(1)
		f.is(err, ErrUnavailable)
	})
}

func TestANewOwnerReadsWhatTheOldOneIsStillCommitting(t *testing.T) {
	scenario(t, func(f *fake) {
		ann := f.client(1, "g").enter()
		f.setNetwork(func(_ context.Context, o *order, deliver func() ([]byte, error)) ([]byte, error) {
			if o.action == actionCommit {
				time.Sleep(time.Second)
			}
			return deliver()
		})
		committed := f.start(func() error { return ann.commit(10) })
		synctest.Wait()
		ann.leave()
		f.client(1, "g").enter().reads(10)
		f.is(<-committed, nil)
	})
}

func TestNoOffsetIsWrittenBeforeTheGroupsRecordNamesItsPartition(t *testing.T) {
	scenario(t, func(f *fake) {
		resume := f.stall(f.shard)
		f.is(f.client(1, "g").commit(10), ErrNotCoordinator)
		if n := f.leftovers(); n != 0 {
			f.Fatalf("%d things were stored", n)
		}
		resume()
	})
}

func TestANewCoordinatorFindsAllOffsetsOfAGroupThatOnlyCommits(t *testing.T) {
	scenario(t, func(f *fake) {
		f.createTopic("audit", 2)
		want := []Position{
			{TopicPartition: TopicPartition{"audit", 1}, Committed: fsm.Committed{Offset: 5, Epoch: 2, Metadata: "note"}},
			{TopicPartition: orders(2), Committed: fsm.Committed{Offset: 7, Epoch: -1}},
		}
		for _, p := range want {
			r := CommitRequest{Group: "g", Generation: -1, Offsets: map[TopicPartition]fsm.Committed{p.TopicPartition: p.Committed}}
			f.is(f.coordinators[1].Commit(f.Context(), r)[p.TopicPartition], nil)
		}
		f.elect(f.shard, 3)
		if got, err := f.coordinators[3].FetchAll(f.Context(), "g"); err != nil || !slices.Equal(got, want) {
			f.Fatalf("got %+v, %v, want %+v", got, err, want)
		}
		f.client(3, "").lists("g")
		f.client(1, "").lists()
	})
}

func TestBadCommitsFailPerPartitionAndMakeNoGroup(t *testing.T) {
	scenario(t, func(f *fake) {
		c := f.client(1, "g")
		r := CommitRequest{Group: "g", Generation: -1, Offsets: map[TopicPartition]fsm.Committed{
			{"ordres", 0}: {}, orders(3): {}, orders(-1): {}, {metadata.CoordinatorTopic, 0}: {},
			orders(0): {Metadata: strings.Repeat("x", 4097)},
		}}
		failures := c.coordinator().Commit(f.Context(), r)
		for name := range r.Offsets {
			if name == orders(0) {
				f.is(failures[name], ErrMetadataTooLarge)
			} else {
				f.is(failures[name], metadata.ErrUnknownTopic)
			}
		}
		c.generation = 1
		f.is(c.commit(10), membership.ErrIllegalGeneration)
		f.is(f.client(2, "g").commit(10), ErrNotCoordinator)
		f.is(f.client(1, strings.Repeat("g", maxGroupIDBytes+1)).commit(10), ErrInvalidGroupID)
		c.lists()
	})
}

func TestTheNumberOfGroupsIsLimited(t *testing.T) {
	scenario(t, func(f *fake) {
		first, third := f.client(1, "first"), f.client(1, "third")
		f.is(first.commit(10), nil)
		f.client(1, "second").enter()
		f.is(third.commit(10), ErrTooManyGroups)
		f.is(third.join(), ErrTooManyGroups)
		f.is(first.commit(11), nil)
		f.is(first.delete(), nil)
		f.is(third.commit(10), nil)
	}, func(s *settings.Node) { s.MaxGroups = 2 })
}
