package raftgroup

import (
	"errors"
	"slices"
	"testing"

	"github.com/hashicorp/raft"
	"pgregory.net/rapid"

	"highwater/internal/types"
)

// model is a group whose changes commit at once, and whose learners catch up when waited for.
type model struct {
	Roster
	leader       types.Member
	down, behind map[types.Member]bool
}

func (m *model) up(x types.Member) bool   { return !m.down[x] }
func (m *model) good(x types.Member) bool { return !m.down[x] && !m.behind[x] }

func (m *model) goodVoters() int {
	return len(slices.DeleteFunc(slices.Clone(m.Voters), func(x types.Member) bool { return !m.good(x) }))
}

func (m *model) take(step Step, goal Goal) {
	isIt := func(x types.Member) bool { return x == step.Member }
	switch step.Action {
	case AddLearner:
		m.Learners, m.behind[step.Member] = append(m.Learners, step.Member), true
	case Copy:
		m.behind[step.Member] = false
	case Promote:
		m.Learners, m.Voters = slices.DeleteFunc(m.Learners, isIt), append(m.Voters, step.Member)
	case Remove:
		m.Learners, m.Voters = slices.DeleteFunc(m.Learners, isIt), slices.DeleteFunc(m.Voters, isIt)
	case Abdicate:
		m.leader = goal.Voters[slices.IndexFunc(goal.Voters, m.good)]
	default:
	}
}

func drawMembers(t *rapid.T, label string) (members []types.Member) {
	for _, id := range rapid.SliceOfNDistinct(rapid.IntRange(1, 6), 1, 5, rapid.ID).Draw(t, label) {
		members = append(members, types.Member{Node: types.NodeID(id)})
	}
	return members
}

func TestConvergingKeepsTheMajorityAndTheCopies(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &model{Roster: Roster{Voters: drawMembers(t, "voters")}, down: map[types.Member]bool{}, behind: map[types.Member]bool{}}
		m.leader = m.Voters[0]
		goal := Goal{Roster: Roster{Voters: drawMembers(t, "wanted")}}
		goal.MinInSync = len(goal.Voters)
		for _, x := range slices.Concat(m.Voters, goal.Voters) {
			m.down[x] = x != m.leader && rapid.IntRange(0, 4).Draw(t, "health") == 4
		}
		for i, x := range goal.Voters {
			if m.down[x] && rapid.Bool().Draw(t, "reborn") {
				goal.Voters[i].Generation++
			}
		}
		if m.goodVoters() < m.majority() {
			return
		}
		least := min(m.goodVoters(), len(goal.Voters))
		for steps := 0; ; steps++ {
			step := nextStep(&m.Roster, goal, m.leader, m.up, m.good)
			switch {
			case steps > 40:
				t.Fatalf("it does not end: %+v", step)
			case step.Action == Blocked && (m.up(step.Member) || !slices.ContainsFunc(goal.Voters, func(x types.Member) bool { return m.down[x] })):
				t.Fatalf("%+v is blocked by %s, with all that it wants up", m.Roster, step.Member)
			case step.Action == Reached && (len(m.Voters) != len(goal.Voters) || len(m.Learners) > 0 || slices.ContainsFunc(m.Voters, func(x types.Member) bool { return !goal.Has(x) })):
				t.Fatalf("%+v is not the goal", m.Roster)
			case step.Action == Blocked || step.Action == Reached:
				return
			case step.Action == Promote && !m.good(step.Member), step.Action == Remove && step.Member == m.leader:
				t.Fatalf("it takes %+v", step)
			}
			if m.take(step, goal); m.goodVoters() < max(least, m.majority()) {
				t.Fatalf("%+v leaves %d good voters in %+v", step, m.goodVoters(), m.Roster)
			}
		}
	})
}

func TestHoldKeepsOnlyNewLearnersOut(t *testing.T) {
	a, b, c := types.Member{Node: 1}, types.Member{Node: 2}, types.Member{Node: 3}
	goal := Goal{Roster: Roster{Voters: []types.Member{a, b, c}}, Hold: true}
	current := &Roster{Voters: []types.Member{a}, Learners: []types.Member{c}}
	yes := func(types.Member) bool { return true }
	if step := nextStep(current, goal, a, yes, yes); step != (Step{Promote, c}) {
		t.Errorf("with a learner that has caught up: %+v", step)
	}
	if step := nextStep(&Roster{Voters: []types.Member{a, c}}, goal, a, yes, yes); step != (Step{Held, b}) {
		t.Errorf("without: %+v", step)
	}
}

func TestASurvivorFoundsItsGroupAgain(t *testing.T) {
	nodes := newNodes(t, 3)
	survivor := nodes[0]
	for _, n := range nodes {
		n.start(n == survivor)
	}
	survivor.awaitLeading()
	survivor.commit(5)
	for _, n := range nodes {
		eventually(t, "every command", func() bool { return n.applied.Load() == 5 })
	}
	for _, n := range nodes {
		n.Stop()
		n.applied.Store(0) // it keeps no checkpoint, and so applies them again
	}

	heir := survivor.Self()
	heir.Generation = 1
	survivor.config.Generation, survivor.config.Founders, survivor.config.FirstTerm = 1, []types.Member{heir}, 1000
	if _, err := Start(survivor.config); !errors.Is(err, ErrLostState) {
		t.Fatalf("with the ballot of its former self it starts with %v", err)
	}
	for range 2 { // the second time as after a crash between the entry and the ballot
		must(t, survivor.config.Ballots.ForgetBefore(1, 2))
		survivor.start(false)
		survivor.Stop()
	}
	var before raft.Log
	last, err := lastEntry(survivor.log)
	must(t, errors.Join(err, survivor.log.GetLog(last.Index-1, &before)))
	if last.Term != 1000 || last.Type != raft.LogConfiguration || before.Type != raft.LogCommand {
		t.Fatalf("the log ends with %+v and %+v", before, last)
	}
	survivor.start(true)
	survivor.awaitLeading()
	eventually(t, "the old commands", func() bool { return survivor.applied.Load() == 5 })

	// The lost ones turn up, and have a majority of the old group.
	nodes[2].start(false)
	must(t, nodes[1].config.Ballots.save(1, ballot{term: 5000}))
	nodes[1].start(true)
	nodes[1].awaitLeading()
	eventually(t, "their old commands", func() bool { return nodes[1].applied.Load() == 5 })
	nodes[1].commit(3)
	survivor.commit(1)
	if term := survivor.Term(); term != 1001 || survivor.applied.Load() != 6 {
		t.Fatalf("they have taken the survivor to term %d and %d commands", term, survivor.applied.Load())
	}
}
