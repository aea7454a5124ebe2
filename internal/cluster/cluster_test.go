package cluster

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"highwater/fsm/metadata"
	"highwater/internal/raftgroup"
	"highwater/internal/types"
	"highwater/transport"
)

// The package's work with real nodes is tested in internal/e2e.

func identity(node types.NodeID, cluster string) transport.Identity {
	return transport.Identity{Cluster: cluster, Member: types.Member{Node: node, Incarnation: 9}, Listed: []types.NodeID{1, 2, 3}}
}

func TestFormation(t *testing.T) {
	fresh := func(node types.NodeID) answer { return answer{Identity: identity(node, "")} }
	in := func(node types.NodeID, cluster string) answer {
		a := answer{Identity: identity(node, cluster)}
		a.Founders = []types.Member{a.Member}
		return a
	}
	silent := answer{err: errors.New("refused")}
	misled := fresh(3)
	misled.Listed = []types.NodeID{1, 3}

	for name, c := range map[string]struct {
		self       types.NodeID
		answers    map[types.NodeID]answer
		founders   int
		joins      string
		waitingFor string
	}{
		"the lowest id founds":    {self: 1, answers: map[types.NodeID]answer{2: fresh(2), 3: fresh(3)}, founders: 3},
		"the others wait for it":  {self: 2, answers: map[types.NodeID]answer{1: fresh(1), 3: fresh(3)}, waitingFor: "node 1"},
		"a majority is too few":   {self: 1, answers: map[types.NodeID]answer{2: fresh(2), 3: silent}, waitingFor: "node 3 does not answer"},
		"one member is enough":    {self: 1, answers: map[types.NodeID]answer{2: silent, 3: in(3, "c")}, joins: "c", founders: 1},
		"the lists must agree":    {self: 1, answers: map[types.NodeID]answer{2: fresh(2), 3: misled}, waitingFor: "the same --peers"},
		"the clusters must agree": {self: 1, answers: map[types.NodeID]answer{2: in(2, "c"), 3: in(3, "d")}, waitingFor: "different clusters"},
	} {
		id, founders, waitingFor := decideFormation(identity(c.self, ""), c.answers)
		if len(founders) != c.founders || c.joins != "" && id != c.joins || (id == "") != (c.waitingFor != "") || !strings.Contains(waitingFor, c.waitingFor) {
			t.Errorf("%s: got cluster %q, founders %v, waiting for %q", name, id, founders, waitingFor)
		}
	}
}

func TestMetadataSeats(t *testing.T) {
	var nodes []metadata.Node
	var members []types.Member
	for id := range types.NodeID(7) {
		nodes = append(nodes, metadata.Node{ID: id})
		members = append(members, nodes[id].Member())
	}
	for name, c := range map[string]struct {
		seated        []types.Member
		leaving, down types.NodeID
		voters        string
	}{
		"a free seat goes to the lowest id": {members[3:], types.NoNode, types.NoNode, "[0 3 4 5 6]"},
		"that is up":                        {members[3:], types.NoNode, 0, "[1 3 4 5 6]"},
		"a voter that is down keeps it":     {members[2:], types.NoNode, 2, "[2 3 4 5 6]"},
		"one that leaves gives it up first": {members[2:], 2, types.NoNode, "[3 4 5 6]"},
		"and then another takes it":         {members[3:], 0, types.NoNode, "[1 3 4 5 6]"},
	} {
		nodes := slices.Clone(nodes)
		staying := len(nodes)
		if c.leaving != types.NoNode {
			nodes[c.leaving].Status = metadata.Leaving
			staying--
		}
		got := metadataRoster(nodes, &raftgroup.Roster{Voters: c.seated}, 0, func(id types.NodeID) bool { return id != c.down })
		var voters []types.NodeID
		for _, m := range got.Voters {
			voters = append(voters, m.Node)
		}
		if fmt.Sprint(voters) != c.voters || len(got.Voters)+len(got.Learners) != staying {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestTheHighestTermLeads(t *testing.T) {
	topic := &metadata.Topic{Serial: 1, Partitions: []metadata.Partition{{Replicas: []types.NodeID{1, 2, 3}}}}
	claiming := func(term types.Term, stale bool) claims {
		return claims{groups: map[types.RaftGroup]claim{topic.Serial.Group(0): {term: term}}, stale: stale}
	}
	for name, c := range map[string]struct {
		byNode map[types.NodeID]claims
		want   Leadership
	}{
		"nobody":           {nil, Leadership{Leader: types.NoNode, Epoch: types.NoLeaderEpoch}},
		"a deposed leader": {map[types.NodeID]claims{1: claiming(4, false), 2: claiming(6, false), 3: claiming(5, true)}, Leadership{Leader: 2, Epoch: 6}},
		"a dead successor": {map[types.NodeID]claims{1: claiming(5, true), 2: claiming(4, false)}, Leadership{Leader: types.NoNode, Epoch: 5}},
	} {
		cluster := &Cluster{leaders: leaderBoard{byNode: c.byNode}}
		if got := cluster.Leadership(topic, 0); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func FuzzClaimsAndCheckpoints(f *testing.F) {
	f.Add(claims{edition: 1, groups: map[types.RaftGroup]claim{1 << 32: {2, []types.NodeID{1, 2}}}}.encode())
	checkpoint, _ := (&applied{state: metadata.NewState()}).checkpoint()
	f.Add(checkpoint)
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = restoreApplied(data)
		if c, err := decodeClaims(data); err == nil {
			if again, err := decodeClaims(c.encode()); err != nil || !reflect.DeepEqual(again, c) {
				t.Fatalf("%+v came back as %+v, %v", c, again, err)
			}
		}
	})
}

func FuzzRequests(f *testing.F) {
	f.Add(encodeWatch(1 << 63))
	f.Add(donateRequest{1 << 32, 2, []byte("wish")}.encode())
	f.Fuzz(func(t *testing.T, body []byte) {
		if edition, err := decodeWatch(body); err == nil {
			if again, err := decodeWatch(encodeWatch(edition)); err != nil || again != edition {
				t.Fatalf("edition %d came back as %d, %v", edition, again, err)
			}
		}
		if q, err := decodeDonateRequest(body); err == nil {
			if again, err := decodeDonateRequest(q.encode()); err != nil || !reflect.DeepEqual(again, q) {
				t.Fatalf("%+v came back as %+v, %v", q, again, err)
			}
		}
	})
}
