package kafka

import (
	"fmt"
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/testcluster"
)

func TestAProducerThatIsTurnedAwayIsToldTheLeader(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, steady)
	c := newTopic(t, cluster, 1)
	cluster.WaitInSync(c.topic)
	epoch := ask[*kmsg.MetadataResponse](c.client, metadataRequest(12, c.topic)).Topics[0].Partitions[0].LeaderEpoch

	follower := dial(t, cluster.Others(c.leader)[0].Addr)
	got := ask[*kmsg.ProduceResponse](follower, at(10, produceRequest(c.topic, 0, plain("a"))))
	p := got.Topics[0].Partitions[0]
	wantCode(t, "a write to a follower", p.ErrorCode, kerr.NotLeaderForPartition)
	if p.CurrentLeader.LeaderID != int32(c.leader.ID) || p.CurrentLeader.LeaderEpoch != epoch {
		t.Errorf("it names %+v, want node %d in epoch %d", p.CurrentLeader, c.leader.ID, epoch)
	}
	if len(got.Brokers) != 1 || net.JoinHostPort(got.Brokers[0].Host, fmt.Sprint(got.Brokers[0].Port)) != c.leader.Addr {
		t.Errorf("it lists %+v, want only %s", got.Brokers, c.leader.Addr)
	}
}
