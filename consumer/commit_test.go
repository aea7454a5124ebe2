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
	"highwater/internal/coordination"
	"highwater/internal/settings"
	"highwater/internal/types"
	"highwater/transport"
)

func TestACommitTakesOneCallPerNodeAndOneEntryPerChangedPartition(t *testing.T) {
	scenario(t, func(f *fake) {
		f.DeleteTopic("orders")
		f.CreateTopic("orders", 30)
		c := f.client(1, "g").enter()
		offsets := slices.Repeat([]types.Offset{10}, 30)
		commit := func() { f.Is(c.commit(offsets...), nil) }
		expect := func(when string, wantEntries int) {
			f.Helper()
			if calls, entries := f.Cost(commit); calls != 3 || entries != wantEntries {
				f.Fatalf("%s a commit took %d calls and %d entries, want 3 and %d", when, calls, entries, wantEntries)
			}
		}
		expect("at first, with the group's record,", 31)
		expect("unchanged,", 0)
		offsets[7]++
		expect("with one change,", 1)

		f.Elect(f.orders(0), 2)
		expect("under a new partition leader,", 0)
		f.Elect(f.Shard, 2)
		c = c.at(2)
		expect("under a new coordinator, which must fence the old,", 30)
		expect("after that,", 0)
	})
}

func TestAStuckPartitionFailsAlone(t *testing.T) {
	scenario(t, func(f *fake) {
		f.Elect(f.orders(1), 1) // the same node, and so the same call, as partition 0
		defer f.Stall(f.orders(0))()
		c := f.client(1, "g")
		failures := c.commitEach(10, 11, 12)
		f.Is(failures[orders(0)], coordination.ErrOutcomeUnknown)
		f.Is(failures[orders(1)], nil)
		f.Is(failures[orders(2)], nil)
		c.reads(-1, 11, 12)
	})
}

func TestACommitThatTimedOutCannotOverwriteALaterOne(t *testing.T) {
	for name, later := range map[string]types.Offset{"that is new": 30, "that changes nothing": 10} {
		for _, coordinator := range []types.NodeID{1, 2} {
			t.Run(fmt.Sprint(name, ", at node ", coordinator), func(t *testing.T) {
				scenario(t, func(f *fake) {
					c := f.client(1, "g")
					f.Is(c.commit(10), nil)
					mend := f.holdCalls()
					f.Is(c.commit(20), coordination.ErrOutcomeUnknown)
					deliverLate := mend()

					if coordinator != c.node {
						f.Elect(f.Shard, coordinator)
						c = c.at(coordinator)
					}
					f.Is(c.commit(later), nil)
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
		f.Is(old.commit(10, 10), nil)
		f.Usurp(f.Shard, 2)
		f.Is(old.at(2).commit(20), nil)

		failures := old.commitEach(15, 10)
		f.Is(failures[orders(0)], coordination.ErrOutcomeUnknown) // which the partition dropped
		f.Is(failures[orders(1)], coordination.ErrOutcomeUnknown) // which has not heard of the successor
		f.Is(old.deleteOffset(orders(1)), coordination.ErrNotCoordinator)
		f.Is(old.delete(), coordination.ErrOutcomeUnknown)
		_, err := old.fetch(1)
		f.Is(err, coordination.ErrNotCoordinator)
		old.at(2).reads(20, 10)
	})
}

func TestADeposedPartitionLeaderDoesNotCallACommitUnchanged(t *testing.T) {
	scenario(t, func(f *fake) {
		c := f.client(1, "g")
		f.Is(c.commit(0, 10), nil)
		f.Usurp(f.orders(1), 3)
		f.Is(c.commit(0, 20), nil)

		back := order{action: actionCommit, group: "g", fence: fsm.Fence{Term: 1, Sequence: 9}}
		back.items = []*item{{Target: coordination.Target{Partition: f.orders(1)}, committed: fsm.Committed{Offset: 10}}}
		answer, err := f.coordinators[2].serveOrder(f.Context(), back.Encode(back.items))
		f.Is(err, nil)
		f.Is(back.DecodeAnswer(back.items, answer), nil)
		if back.items[0].Status != coordination.Open {
			f.Fatalf("the deposed leader answered with status %d", back.items[0].Status)
		}
	})
}

func TestRequestsFollowAPartitionToItsNextLeader(t *testing.T) {
	scenario(t, func(f *fake) {
		c := f.client(1, "g")
		mend := f.holdCalls() // as if the leader were paused
		committed := f.Start(func() error { return c.commit(10) })
		time.Sleep(time.Second)
		mend()
		f.Elect(f.orders(0), 3)
		f.Is(<-committed, nil)

		f.Elect(f.orders(0), types.NoNode)
		time.AfterFunc(2*time.Second, func() { f.Elect(f.orders(0), 2) })
		c.reads(10)
	})
}

func TestAPartitionWithoutALeaderNeverReadsAsHavingNoOffset(t *testing.T) {
	scenario(t, func(f *fake) {
		c := f.client(1, "g")
		f.Is(c.commit(10, 11), nil)
		f.Elect(f.orders(1), types.NoNode)
		positions, err := c.coordinator().FetchAll(f.Context(), "g", LastCommitted)
		f.Is(err, nil)
		if len(positions) != 2 || positions[0].Offset != 10 || positions[0].Err != nil {
			f.Fatalf("got %+v", positions)
		}
		f.Is(positions[1].Err, coordination.ErrUnavailable)
	})
}

func TestAnOfflinePartitionThatAGroupNeverUsedDoesNotHoldItUp(t *testing.T) {
	scenario(t, func(f *fake) {
		c := f.client(1, "g")
		f.Is(c.commit(10), nil)
		f.Elect(f.orders(1), types.NoNode)
		positions, err := c.coordinator().Fetch(f.Context(), "g", []TopicPartition{orders(0), orders(1)}, LastCommitted)
		f.Is(err, nil)
		if positions[0].Offset != 10 || positions[1].Offset != types.NoOffset || positions[1].Err != nil {
			f.Fatalf("got %+v", positions)
		}
	})
}

func TestACoordinatorWithOldMetadataNeverReadsNoOffset(t *testing.T) {
	scenario(t, func(f *fake) {
		f.Freeze(2)
		f.DeleteTopic("orders")
		f.CreateTopic("orders", 1)
		f.Is(f.client(1, "g").commit(10), nil)

		f.Elect(f.Shard, 2)
		_, err := f.client(2, "g").fetch(1)
		f.Is(err, coordination.ErrUnavailable)
	})
}

func TestANewOwnerReadsWhatTheOldOneIsStillCommitting(t *testing.T) {
	scenario(t, func(f *fake) {
		ann := f.client(1, "g").enter()
		f.SetNetwork(func(_ context.Context, method transport.Method, body []byte, deliver func() ([]byte, error)) ([]byte, error) {
			if changesOffsets(method, body) {
				time.Sleep(time.Second)
			}
			return deliver()
		})
		committed := f.Start(func() error { return ann.commit(10) })
		synctest.Wait()
		ann.leave()
		f.client(1, "g").enter().reads(10)
		f.Is(<-committed, nil)
	})
}

func TestNoOffsetIsWrittenBeforeTheGroupsRecordNamesItsPartition(t *testing.T) {
	scenario(t, func(f *fake) {
		resume := f.Stall(f.Shard)
		f.Is(f.client(1, "g").commit(10), coordination.ErrNotCoordinator)
		if n := f.Leftovers(); n != 0 {
			f.Fatalf("%d things were stored", n)
		}
		resume()
	})
}

func TestANewCoordinatorFindsAllOffsetsOfAGroupThatOnlyCommits(t *testing.T) {
	scenario(t, func(f *fake) {
		f.CreateTopic("audit", 2)
		want := []Position{
			{TopicPartition: TopicPartition{Topic: "audit", Partition: 1}, Committed: fsm.Committed{Offset: 5, Epoch: 2, Metadata: "note"}},
			{TopicPartition: orders(2), Committed: fsm.Committed{Offset: 7, Epoch: -1}},
		}
		for _, p := range want {
			r := CommitRequest{Group: "g", Generation: -1, Offsets: map[TopicPartition]fsm.Committed{p.TopicPartition: p.Committed}}
			f.Is(f.coordinators[1].Commit(f.Context(), r)[p.TopicPartition], nil)
		}
		f.Elect(f.Shard, 3)
		if got, err := f.coordinators[3].FetchAll(f.Context(), "g", LastCommitted); err != nil || !slices.Equal(got, want) {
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
			{Topic: "ordres"}: {}, orders(3): {}, orders(-1): {}, {Topic: metadata.CoordinatorTopic}: {},
			orders(0): {Metadata: strings.Repeat("x", 4097)},
		}}
		failures := c.coordinator().Commit(f.Context(), r)
		for name := range r.Offsets {
			if name == orders(0) {
				f.Is(failures[name], ErrMetadataTooLarge)
			} else {
				f.Is(failures[name], metadata.ErrUnknownTopic)
			}
		}
		c.generation = 1
		f.Is(c.commit(10), membership.ErrIllegalGeneration)
		f.Is(f.client(2, "g").commit(10), coordination.ErrNotCoordinator)
		f.Is(f.client(1, strings.Repeat("g", MaxGroupIDBytes+1)).commit(10), ErrInvalidGroupID)
		c.lists()
	})
}

func TestTheNumberOfGroupsIsLimited(t *testing.T) {
	scenario(t, func(f *fake) {
		first, third := f.client(1, "first"), f.client(1, "third")
		f.Is(first.commit(10), nil)
		f.client(1, "second").enter()
		f.Is(third.commit(10), ErrTooManyGroups)
		f.Is(third.join(), ErrTooManyGroups)
		f.Is(first.commit(11), nil)
		f.Is(first.delete(), nil)
		f.Is(third.commit(10), nil)
	}, func(s *settings.Node) { s.MaxGroups = 2 })
}

func TestTheMetadataOfAllCommitsHasALimit(t *testing.T) {
	scenario(t, func(f *fake) {
		commit := func(node types.NodeID, group string, metadataBytes int) error {
			r := CommitRequest{Group: group, Generation: -1, Offsets: map[TopicPartition]fsm.Committed{
				orders(0): {Offset: 1, Metadata: strings.Repeat("x", metadataBytes)},
			}}
			return f.coordinators[node].Commit(f.Context(), r)[orders(0)]
		}
		// leave fills the shard but for so many bytes.
		leave := func(node types.NodeID, spare int) {
			s, err := f.coordinators[node].shardOf(f.Context(), "g")
			f.Is(err, nil)
			s.mu.Lock()
			defer s.mu.Unlock()
			s.bytes += s.spare() - spare
		}
		f.Is(commit(1, "g", 1000), nil)
		leave(1, 1024)
		f.Is(commit(1, "g", 2049), ErrNoRoomForMetadata)
		f.Is(commit(1, "g", 2048), nil)
		f.Is(commit(1, "other", 0), ErrTooManyGroups)

		f.Elect(f.Shard, 2)
		f.Is(commit(2, "g", 0), nil)
		leave(2, 0)
		f.Is(commit(2, "g", 2048), nil)
		f.Is(commit(2, "g", 2049), ErrNoRoomForMetadata)
	})
}
