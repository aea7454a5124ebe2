package monitor

import (
	"math/rand/v2"
	"testing"
	"time"

	"highwater/fsm"
	"highwater/internal/admin"
	"highwater/internal/cluster"
	"highwater/internal/types"
	"highwater/internal/units"
)

func TestAStalledHighWatermark(t *testing.T) {
	s := newScene(t)
	s.pass(time.Minute, func(int) { s.produce(100); s.look.LogEnd = s.look.HighWatermark + 50 })
	s.pass(14 * time.Second)
	s.expect()
	s.pass(time.Second)
	s.expect("+hw_stalled")
	s.says(admin.AlertHWStalled, "orders-0", "stands at 6000 with 50 records above")
	s.pass(12*time.Second, func(int) { s.produce(100); s.look.LogEnd = s.look.HighWatermark + 50 })
	s.expect("-hw_stalled")

	// A follower's uncommitted tail is its own affair, also in the moment that it knows of no leader.
	s.pass(time.Minute, func(second int) { s.look.following = second != 50 })
	s.expect()
}

func TestAWideGap(t *testing.T) {
	s := newScene(t)
	gap := func(n types.Offset) func(int) {
		return func(int) { s.produce(100); s.look.LogEnd = s.look.HighWatermark + n }
	}
	for range 3 {
		s.pass(10*time.Second, gap(2e6))
		s.pass(time.Second, gap(1e6))
	}
	s.expect()
	s.pass(16*time.Second, gap(2e6))
	s.expect("+hw_gap")
	s.pass(11*time.Second, gap(10))
	s.expect("-hw_gap")
}

// stall leaves a group that has stopped, with its alert.
func stall(t *testing.T) *scene {
	s := newScene(t)
	s.look.offsets["billing"] = 0
	s.pass(5*time.Minute, func(int) { s.produce(10) })
	s.expect()
	s.pass(time.Second)
	s.expect("+consumer_stalled")
	return s
}

func TestAStalledGroup(t *testing.T) {
	s := stall(t)
	s.says(admin.AlertConsumerStalled, `Group "billing" has stopped in orders-0, 3000 records and 5m1s behind`, "highwater group describe billing")
	if s.pass(time.Hour); s.reads != 1 {
		t.Errorf("the log was read %d times", s.reads)
	}
	s.pass(12*time.Second, func(int) { s.look.offsets["billing"] += 20 })
	s.expect("-consumer_stalled")
}

func TestAStalledGroupStaysSoWhateverHappensToItsJudge(t *testing.T) {
	s := stall(t)
	s.silent = true
	s.pass(time.Hour)
	s.silent, s.track = false, track{} // it has restarted, and knows no history
	s.pass(time.Hour)
	s.expect()
	delete(s.look.offsets, "billing")
	s.pass(11 * time.Second)
	s.expect("-consumer_stalled")
}

func TestACommitThatAReplicaReplaysIsNoSignOfLife(t *testing.T) {
	s := stall(t)
	now := s.look
	s.look.offsets["billing"] = 5 // its last commit, which the next leader has yet to see
	s.silent, s.track = true, track{}
	s.look = look{offsets: map[string]types.Offset{"billing": 0}, following: true, adrift: true}
	s.pass(time.Second)
	s.silent, s.look = false, now
	s.pass(10 * time.Minute)
	s.expect()
}

func TestANewLeaderJudgesByWhatItSawAsAFollower(t *testing.T) {
	s := newScene(t)
	s.look.offsets["billing"], s.look.following = 0, true
	s.pass(6*time.Minute, func(int) { s.produce(10) })
	s.look.following = false
	s.pass(time.Second)
	s.expect("+consumer_stalled")
}

func TestAGroupFallingBehind(t *testing.T) {
	s := newScene(t)
	read := func(rate types.Offset) func(int) {
		return func(second int) {
			if s.produce(100); second%5 == 0 {
				s.look.offsets["billing"] += 5 * rate
			}
		}
	}
	s.pass(5*time.Minute, read(90))
	s.expect()
	s.pass(3*time.Minute, read(90))
	s.expect("+consumer_behind")
	s.says(admin.AlertConsumerBehind, `Group "billing" is falling behind in orders-0, now 4800 records and 48s behind`)
	for range 5 { // a good minute now and then is no recovery
		s.pass(time.Minute, read(103))
		s.pass(2*time.Minute, read(90))
	}
	s.expect()
	s.pass(7*time.Minute, read(110))
	s.expect("-consumer_behind")
}

func TestHealthyGroupsRaiseNothing(t *testing.T) {
	for seed := range uint64(3) {
		s, random := newScene(t), rand.New(rand.NewPCG(seed, 0))
		s.produce(1e8)
		start := s.look.HighWatermark
		ends := []types.Offset{start}
		s.pass(time.Hour, func(second int) {
			burst := []int{random.IntN(1000), second * second / 100, 0}[seed%3] // noisy, ever faster, and rare
			if seed%3 == 2 && second%400 == 0 {
				burst = 50_000
			}
			s.produce(burst)
			ends = append(ends, s.look.HighWatermark)
			ago := func(seconds int) types.Offset { return ends[max(0, len(ends)-1-seconds)] }
			if second%5 == 0 {
				s.look.offsets["prompt"] = ago(0)
				s.look.offsets["delayed"] = max(s.look.offsets["delayed"], ago(3+random.IntN(10)))
				s.look.offsets["catching up"] = min(ago(0), ago(0)-start+types.Offset(second*1000))
			}
			if second%240 == 0 {
				s.look.offsets["rare"] = ago(2)
			}
			if second%600 == 0 {
				s.look.offsets["rewound"] = 0
			} else {
				s.look.offsets["rewound"] += types.Offset(burst + 100)
			}
		})
		t.Log("seed", seed)
		s.expect()
	}
}

func TestAnIdleTopicAndOneThatEndsInAMarkerRaiseNothing(t *testing.T) {
	s := newScene(t)
	s.produce(11)
	s.look.offsets["at the end"], s.look.offsets["at the marker"] = 11, 10
	s.unread = func(from types.Offset) types.Offset { return max(from, 11) }
	s.pass(time.Hour)
	if lag := s.lag("at the marker"); lag != (Lag{}) || s.reads != 1 || !s.track.calm() {
		t.Errorf("lag %+v after %d reads", lag, s.reads)
	}
	s.produce(1)
	s.pass(4 * time.Minute)
	s.expect()
	s.pass(2 * time.Minute)
	s.expect("+consumer_stalled", "+consumer_stalled")
}

func TestAMarkerThatOnlyAFollowerSawDoesNotCountAsWaiting(t *testing.T) {
	s := newScene(t)
	s.produce(11)
	s.look.offsets["billing"], s.look.following = 10, true
	s.unread = func(from types.Offset) types.Offset { return max(from, 11) }
	s.pass(time.Hour)
	s.produce(1)
	s.look.following = false
	s.pass(4 * time.Minute)
	s.expect()
}

func TestALongTransactionIsBlamedAndItsReadersAreNot(t *testing.T) {
	s := newScene(t)
	s.look.offsets["billing"] = 0
	s.look.transactions, s.look.oldest.Transaction = 1, fsm.Transaction{ProducerID: 7, Started: types.Timestamp(s.now.UnixMilli())}
	write := func(int) { s.produce(1); s.look.LastStable = 0 }
	s.pass(5*time.Minute-time.Second, write)
	s.expect()
	s.pass(5*time.Minute+time.Second, write)
	s.expect("+transaction_open")
	s.says(admin.AlertTransactionOpen, "producer 7 has been open for 10m in orders-0", "600 offsets")
	s.look.transactions = 0
	s.produce(1)
	s.pass(time.Minute)
	s.expect("-transaction_open")
}

func TestUnreadRecordsNearRetention(t *testing.T) {
	s := newScene(t)
	s.settings.TopicDefaults.Alerts.ConsumerWindow = -1
	s.produce(1000)
	s.look.offsets["late"], s.look.offsets["timely"] = 99, 100
	s.pass(time.Minute)
	s.expiring = 100
	s.expect()
	s.pass(25 * time.Second)
	s.expect("+unread_expiring")
	s.says(admin.AlertUnreadExpiring, `Group "late"`, "retention.groups")
	s.look.LogStart = 100 // they are lost
	s.pass(time.Hour)
	s.expect()
	s.look.offsets["late"] = 500
	s.pass(11 * time.Second)
	s.expect("-unread_expiring")
}

func TestALowDisk(t *testing.T) {
	s := newScene(t)
	free := func(free, total int64) {
		clear(s.local)
		s.local.put(atNode(admin.AlertDiskLow, 1), judgeDisk(Disk{free, total}, 0.1, s.settings.MinFreeBytes))
		s.pass(time.Minute)
	}
	free(0, 0)
	free(11*units.GiB, 100*units.GiB)
	s.expect()
	free(9*units.GiB, 100*units.GiB)
	s.expect("+disk_low")
	s.says(admin.AlertDiskLow, "Node 1 has 9GiB of 100GiB free", "full-disk.md")
	free(11*units.GiB, 100*units.GiB)
	s.expect()
	free(12*units.GiB, 100*units.GiB)
	s.expect("-disk_low")
	free(400*units.MiB, units.GiB)
	s.expect("+disk_low")
}

func TestDamage(t *testing.T) {
	s := newScene(t)
	found := func(d cluster.Damage) {
		s.local.put(atPartition(admin.AlertDamage, "orders", 0).onNode(1), judgeDamage(d))
		s.pass(time.Second)
	}
	found(cluster.Damage{What: "0.log is damaged", Unreadable: []types.OffsetRange{{Start: 1, End: 2}}})
	s.expect("+damage")
	if a := s.says(admin.AlertDamage, "Node 1 found damage in orders-0", "0.log is damaged", "No good copy"); a.Severity != admin.Critical {
		t.Errorf("got %+v", a)
	}
	found(cluster.Damage{Repaired: true})
	s.says(admin.AlertDamage, "It is repaired")
	clear(s.local)
	s.pass(11 * time.Second)
	s.expect("-damage")
}

func TestLagInTimeOfRecordsFromBeforeTheNodeStarted(t *testing.T) {
	s := newScene(t)
	s.produce(1000)
	s.track, s.stamp, s.look.offsets["billing"] = track{}, types.Timestamp(s.now.Add(-time.Hour).UnixMilli()), 0
	if s.pass(time.Minute); s.lag("billing") != (Lag{1000, 61 * time.Minute}) {
		t.Errorf("got %+v", s.lag("billing"))
	}
	if s.pass(100*time.Second, func(int) { s.look.offsets["billing"]++ }); s.reads > 11 {
		t.Errorf("the log was read %d times", s.reads)
	}
}

func TestATimelineTellsAgesWithinAFifth(t *testing.T) {
	for seed := range uint64(2) {
		random, now := rand.New(rand.NewPCG(seed, 0)), dawn
		line, arrivals := timeline{{now, 0}}, []time.Time(nil)
		for range 100 { // spells of silence, trickle and flood
			rate := []int{0, 2, 30}[random.IntN(3)]
			for range random.IntN(300) {
				now = now.Add(time.Second)
				for range random.IntN(rate + 1) {
					arrivals = append(arrivals, now)
				}
				line = line.add(now.Add(-time.Second), moment{now, types.Offset(len(arrivals))})
			}
		}
		for offset, want := range arrivals {
			if got, ok := line.arrival(types.Offset(offset)); !ok || len(line) > maxMoments || got.Sub(want).Abs() > time.Second+now.Sub(want)/5 {
				t.Fatalf("seed %d: offset %d is %v old, not %v, by %d moments", seed, offset, now.Sub(want), now.Sub(got), len(line))
			}
		}
	}
}
