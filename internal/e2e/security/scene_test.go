package security

import (
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/access"
	"highwater/internal/admin"
	"highwater/internal/batch/batchtest"
	"highwater/internal/testcluster"
	"highwater/internal/types"
)

// scene is what one request acts on. Its topic, group, transactional id and user all have one name.
type scene struct {
	t    *testing.T
	root *conn
	name string

	topicID    types.TopicID
	member     string
	generation int32
	producerID int64
	epoch      int16
}

// step makes a part of a scene.
type step func(*scene)

func newScene(root *conn, steps ...step) *scene {
	root.t.Helper()
	s := &scene{t: root.t, root: root, name: newName("real"), generation: -1}
	for _, step := range steps {
		step(s)
	}
	return s
}

// ghost is the scene under a name that nothing has.
func (s scene) ghost() *scene {
	s.name = strings.Replace(s.name, "real", "none", 1)
	return &s
}

func topic(s *scene) {
	s.topicID = s.root.must(s.createTopics()).(*kmsg.CreateTopicsResponse).Topics[0].TopicID
}

func record(s *scene) { s.root.must(s.produce()) }
func offset(s *scene) { s.root.must(s.offsetCommit()) }

func member(s *scene) {
	joined := s.root.must(s.joinGroup()).(*kmsg.JoinGroupResponse)
	s.member, s.generation = joined.MemberID, joined.Generation
}

func producer(s *scene) {
	given := s.root.must(s.initProducerID()).(*kmsg.InitProducerIDResponse)
	s.producerID, s.epoch = given.ProducerID, given.ProducerEpoch
}

func transaction(s *scene) { s.root.must(s.addPartitions()) }
func groupInTxn(s *scene)  { s.root.must(s.addOffsets()) }
func rule(s *scene)        { s.root.must(s.createACLs()) }
func password(s *scene)    { s.root.must(settingPassword(s.t, user{s.name, "secret"})) }
func quota(s *scene)       { s.root.must(s.alterQuotas()) }
func restoredLog(s *scene) { s.root.must(s.restoreBatches()); s.awaitRestored() }

func restoring(s *scene) {
	s.topicID = result(s.root, admin.BeginRestore, s.restoreArgs()).ID
	result(s.root, admin.DescribeLog, admin.DescribeLogArgs{Log: s.log()})
}

func (s *scene) awaitRestored() {
	testcluster.Eventually(s.t, "the restored batch", func() error {
		if result(s.root, admin.DescribeLog, admin.DescribeLogArgs{Log: s.log()}).HighWatermark == 0 {
			return errors.New("it is not committed")
		}
		return nil
	})
}

func result[Args, Result any](c *conn, call admin.Call[Args, Result], args Args) Result {
	c.t.Helper()
	got, err := call.Result(c.must(call.Request(args)).(*admin.Response))
	testcluster.Must(c.t, err)
	return got
}

// state is all that the administrator can learn of the scene.
func (s *scene) state() string {
	requests := []kmsg.Request{
		s.metadata(), s.describeConfigs(), s.listOffsets(-1), s.listOffsets(-2), s.offsetFetch(), s.describeGroups(),
		s.describeTransactions(), describing(rulesOf(s.name)), s.describeUsers(), s.describeQuotas(),
		admin.DescribeLog.Request(admin.DescribeLogArgs{Log: s.log()}),
	}
	var all strings.Builder
	for _, req := range requests {
		all.WriteString(text(s.root.ask(req)) + "\n")
	}
	// Unlike the others, this call tells a topic that is being restored from none.
	args := s.restoreArgs()
	args.DryRun = true
	target, _ := admin.BeginRestore.Result(s.root.ask(admin.BeginRestore.Request(args)).(*admin.Response))
	return all.String() + string(target.Stage)
}

func (s *scene) log() admin.Log { return admin.Log{TopicID: s.topicID} }

func (s *scene) restoreArgs() admin.BeginRestoreArgs {
	return admin.BeginRestoreArgs{Topic: s.name, Restore: "a test", Partitions: 1, ReplicationFactor: 1}
}

func (s *scene) restoreBatches() kmsg.Request {
	req := admin.RestoreBatches.Request(admin.RestoreBatchesArgs{Log: s.log()})
	req.Data = batchtest.Build(batchtest.Spec{Values: []string{"v"}, Edit: func(b *kmsg.RecordBatch) { b.PartitionLeaderEpoch = 0 }})
	return req
}

func (s *scene) produce() kmsg.Request { return s.producing(nil, nil) }

func (s *scene) produceInTransaction() kmsg.Request {
	return s.producing(&s.name, &batchtest.Producer{ID: s.producerID, Epoch: s.epoch, Transactional: true})
}

func (s *scene) producing(transactionalID *string, p *batchtest.Producer) kmsg.Request {
	records := batchtest.Build(batchtest.Spec{Values: []string{"v"}, Producer: p})
	return &kmsg.ProduceRequest{TransactionID: transactionalID, Acks: -1, Topics: []kmsg.ProduceRequestTopic{
		{Topic: s.name, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}},
	}}
}

func (s *scene) fetch() kmsg.Request {
	req, p := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	p.PartitionMaxBytes = 1 << 20
	req.Topics = []kmsg.FetchRequestTopic{{Topic: s.name, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	return req
}

func (s *scene) listOffsets(timestamp int64) kmsg.Request {
	return &kmsg.ListOffsetsRequest{ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: s.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: timestamp}}},
	}}
}

func (s *scene) offsetForLeaderEpoch() kmsg.Request {
	return &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
		{Topic: s.name, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1}}},
	}}
}

func (s *scene) metadata() kmsg.Request {
	return &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &s.name}}}
}

func (s *scene) autoCreate() kmsg.Request {
	return &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &s.name}}, AllowAutoTopicCreation: true}
}

func (s *scene) createTopics() kmsg.Request {
	return &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: s.name, NumPartitions: 1, ReplicationFactor: 1}}}
}

func (s *scene) deleteTopics() kmsg.Request {
	return &kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &s.name}}}
}

func (s *scene) describeConfigs() kmsg.Request {
	return &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: s.name}}}
}

func (s *scene) offsetCommit() kmsg.Request {
	return &kmsg.OffsetCommitRequest{Group: s.name, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: s.name, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{LeaderEpoch: -1}}},
	}}
}

func (s *scene) offsetFetch() kmsg.Request {
	return &kmsg.OffsetFetchRequest{Group: s.name, RequireStable: true, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: s.name, Partitions: []int32{0}}}}
}

// joinGroup is that of a static member, which needs no invitation.
func (s *scene) joinGroup() kmsg.Request {
	return &kmsg.JoinGroupRequest{
		Group: s.name, InstanceID: new("i"), SessionTimeoutMillis: 300_000, RebalanceTimeoutMillis: 300_000,
		ProtocolType: "test", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "p"}},
	}
}

func (s *scene) syncGroup() kmsg.Request {
	return &kmsg.SyncGroupRequest{Group: s.name, Generation: s.generation, MemberID: s.member}
}

func (s *scene) describeGroups() kmsg.Request {
	return &kmsg.DescribeGroupsRequest{Groups: []string{s.name}}
}

func (s *scene) initProducerID() kmsg.Request {
	return &kmsg.InitProducerIDRequest{TransactionalID: &s.name, TransactionTimeoutMillis: 300_000, ProducerID: -1, ProducerEpoch: -1}
}

func (s *scene) addPartitions() kmsg.Request {
	return &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: s.name, ProducerID: s.producerID, ProducerEpoch: s.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: s.name, Partitions: []int32{0}}},
	}
}

func (s *scene) addOffsets() kmsg.Request {
	return &kmsg.AddOffsetsToTxnRequest{TransactionalID: s.name, ProducerID: s.producerID, ProducerEpoch: s.epoch, Group: s.name}
}

func (s *scene) describeTransactions() kmsg.Request {
	return &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{s.name}}
}

func (s *scene) createACLs() kmsg.Request {
	return granting(s.name, right{access.Read, access.Topic(s.name)})
}

func (s *scene) describeUsers() kmsg.Request {
	return &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: s.name}}}
}

func (s *scene) alterQuotas() kmsg.Request {
	return &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user", Name: &s.name}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: 1 << 20}},
	}}}
}

func (s *scene) describeQuotas() kmsg.Request {
	return &kmsg.DescribeClientQuotasRequest{Components: []kmsg.DescribeClientQuotasRequestComponent{{EntityType: "user", Match: &s.name}}}
}
