package cluster

import (
	"slices"
	"testing"

	"highwater/internal/admin"
	"highwater/internal/types"
)

func TestAReplicaThatHasStartedAgainIsNotShownInSync(t *testing.T) {
	all := []types.NodeID{1, 2, 3}
	says := func(id types.NodeID, role admin.Role, isr ...types.NodeID) reports {
		return reports{0: {admin.ReplicaStatus{ID: id, Role: role, Term: new(types.Term(2)), HighWatermark: new(types.Offset(0))}, isr}}
	}
	got := describePartition(0, all, map[types.NodeID]reports{1: says(1, admin.RoleLeader, 1, 2, 3), 3: says(3, admin.RoleLearner)})
	if !slices.Equal(got.ISR, all[:2]) {
		t.Errorf("the in-sync set is %v, want the leader and the node that is silent", got.ISR)
	}
}
