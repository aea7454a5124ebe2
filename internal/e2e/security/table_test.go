package security

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/access"
	"highwater/internal/admin"
)

// For Kafka's APIs, the rights are those of KafkaApis and ControllerApis in 3.9. The exception is
// a fetch that claims to be a replica's: no node sends one, so it counts as a consumer's.

func always(req kmsg.Request) func(*scene) kmsg.Request {
	return func(*scene) kmsg.Request { return req }
}

func needs(all ...need) []need { return all }
func given(all ...step) []step { return all }

var recordRows = []row{
	{given: given(topic), request: (*scene).produce, needs: needs(onTopic(access.Write)), changes: true},
	{
		how: "in a transaction", given: given(topic, producer, transaction), request: (*scene).produceInTransaction,
		needs: needs(onTopic(access.Write), onID(access.Write)), changes: true,
	},
	{given: given(topic, record), request: (*scene).fetch, needs: needs(onTopic(access.Read))},
	{
		how: "as a replica", given: given(topic, record), needs: needs(onTopic(access.Read)),
		request: func(s *scene) kmsg.Request {
			req := s.fetch().(*kmsg.FetchRequest)
			req.ReplicaID = 2
			return req
		},
	},
	{given: given(topic), request: func(s *scene) kmsg.Request { return s.listOffsets(-1) }, needs: needs(onTopic(access.Describe))},
	{given: given(topic), request: (*scene).offsetForLeaderEpoch, needs: needs(onTopic(access.Describe))},
	{
		how: "by the cluster", given: given(topic), request: (*scene).offsetForLeaderEpoch,
		needs: needs(onCluster(access.ClusterAction)), denial: kerr.TopicAuthorizationFailed,
	},
	{
		given: given(topic, record), needs: needs(onTopic(access.Delete)), changes: true, logs: "trimmed a partition: topic=NAME",
		request: func(s *scene) kmsg.Request {
			return &kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{
				{Topic: s.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 1}}},
			}}
		},
	},
	{
		given: given(topic), needs: needs(onTopic(access.Read)),
		request: func(s *scene) kmsg.Request {
			return &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: s.name, Partitions: []int32{0}}}}
		},
	},
}

var topicRows = []row{
	{given: given(topic), request: (*scene).metadata, needs: needs(onTopic(access.Describe))},
	{how: "of all", given: given(topic), request: always(&kmsg.MetadataRequest{}), needs: needs(onTopic(access.Describe)), lists: true},
	{
		how: "by id", given: given(topic), needs: needs(onTopic(access.Describe)),
		request: func(s *scene) kmsg.Request {
			return &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: s.topicID}}}
		},
	},
	{
		how: "that creates", request: (*scene).autoCreate, needs: needs(onTopic(access.Describe), onTopic(access.Create)),
		changes: true, logs: "created a topic: topic=NAME",
	},
	{
		how: "that creates by the cluster", request: (*scene).autoCreate, needs: needs(onTopic(access.Describe), onCluster(access.Create)),
		denial: kerr.TopicAuthorizationFailed, changes: true,
	},
	{request: (*scene).createTopics, needs: needs(onTopic(access.Create)), changes: true, logs: "created a topic: topic=NAME"},
	{how: "that exists", given: given(topic), request: (*scene).createTopics, needs: needs(onTopic(access.Create)), fails: kerr.TopicAlreadyExists},
	{how: "by the cluster", request: (*scene).createTopics, needs: needs(onCluster(access.Create)), denial: kerr.TopicAuthorizationFailed, changes: true},
	{given: given(topic), request: (*scene).deleteTopics, needs: needs(onTopic(access.Delete)), changes: true, logs: "deleted a topic: topic=NAME"},
	{how: "that is absent", request: (*scene).deleteTopics, needs: needs(onTopic(access.Describe)), fails: kerr.UnknownTopicOrPartition},
	{
		how: "by the cluster", given: given(topic), request: (*scene).deleteTopics,
		needs: needs(onCluster(access.Delete)), denial: kerr.TopicAuthorizationFailed, changes: true,
	},
	{
		how: "by id", given: given(topic), needs: needs(onTopic(access.Delete)), changes: true,
		request: func(s *scene) kmsg.Request {
			return &kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: s.topicID}}}
		},
	},
	{
		given: given(topic), needs: needs(onTopic(access.Alter)), changes: true, logs: "added partitions: topic=NAME",
		request: func(s *scene) kmsg.Request {
			return &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: s.name, Count: 2}}}
		},
	},
	{given: given(topic), request: (*scene).describeConfigs, needs: needs(onTopic(access.DescribeConfigs))},
	{
		given: given(topic), needs: needs(onTopic(access.AlterConfigs)), changes: true, logs: "changed a topic's settings: topic=NAME: retention.ms",
		request: func(s *scene) kmsg.Request {
			return &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: s.name,
				Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "retention.ms", Value: new("86400000")}},
			}}}
		},
	},
	{
		given: given(topic), needs: needs(onTopic(access.AlterConfigs)), changes: true, logs: "changed a topic's settings: topic=NAME: retention.ms",
		request: func(s *scene) kmsg.Request {
			return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: s.name,
				Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "retention.ms", Value: new("86400000")}},
			}}}
		},
	},
}

var groupRows = []row{
	{request: func(s *scene) kmsg.Request { return &kmsg.FindCoordinatorRequest{CoordinatorKey: s.name} }, needs: needs(onGroup(access.Describe))},
	{request: (*scene).joinGroup, needs: needs(onGroup(access.Read)), changes: true},
	{given: given(member), request: (*scene).syncGroup, needs: needs(onGroup(access.Read)), changes: true},
	{
		given: given(member), needs: needs(onGroup(access.Read)),
		request: func(s *scene) kmsg.Request {
			return &kmsg.HeartbeatRequest{Group: s.name, Generation: s.generation, MemberID: s.member}
		},
	},
	{
		given: given(member), needs: needs(onGroup(access.Read)), changes: true,
		request: func(s *scene) kmsg.Request {
			return &kmsg.LeaveGroupRequest{Group: s.name, Members: []kmsg.LeaveGroupRequestMember{{MemberID: s.member}}}
		},
	},
	{given: given(member), request: (*scene).describeGroups, needs: needs(onGroup(access.Describe))},
	{given: given(member), request: always(&kmsg.ListGroupsRequest{}), needs: needs(onGroup(access.Describe)), lists: true},
	{how: "by the cluster", given: given(member), request: always(&kmsg.ListGroupsRequest{}), needs: needs(onCluster(access.Describe)), lists: true},
	{given: given(topic), request: (*scene).offsetCommit, needs: needs(onGroup(access.Read), onTopic(access.Read)), changes: true},
	{given: given(topic, offset), request: (*scene).offsetFetch, needs: needs(onGroup(access.Describe), onTopic(access.Describe))},
	{
		how: "of all", given: given(topic, offset), needs: needs(onGroup(access.Describe)),
		request: func(s *scene) kmsg.Request { return &kmsg.OffsetFetchRequest{Group: s.name} },
	},
	{
		given: given(topic, offset), needs: needs(onGroup(access.Delete), onTopic(access.Read)), changes: true, logs: "deleted a group's offset: group=NAME",
		request: func(s *scene) kmsg.Request {
			return &kmsg.OffsetDeleteRequest{Group: s.name, Topics: []kmsg.OffsetDeleteRequestTopic{
				{Topic: s.name, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}}},
			}}
		},
	},
	{
		given: given(topic, offset), needs: needs(onGroup(access.Delete)), changes: true, logs: "deleted a group: group=NAME",
		request: func(s *scene) kmsg.Request { return &kmsg.DeleteGroupsRequest{Groups: []string{s.name}} },
	},
}

var transactionRows = []row{
	{
		how: "of a transaction", needs: needs(onID(access.Describe)),
		request: func(s *scene) kmsg.Request {
			return &kmsg.FindCoordinatorRequest{CoordinatorKey: s.name, CoordinatorType: 1}
		},
	},
	{given: given(producer), request: (*scene).initProducerID, needs: needs(onID(access.Write)), changes: true},
	{how: "to write", request: always(kmsg.NewPtrInitProducerIDRequest()), needs: needs(onTopic(access.Write)), denial: kerr.ClusterAuthorizationFailed},
	{how: "by the cluster", request: always(kmsg.NewPtrInitProducerIDRequest()), needs: needs(onCluster(access.IdempotentWrite))},
	{given: given(topic, producer), request: (*scene).addPartitions, needs: needs(onID(access.Write), onTopic(access.Write)), changes: true},
	{given: given(producer), request: (*scene).addOffsets, needs: needs(onID(access.Write), onGroup(access.Read)), changes: true},
	{
		given: given(topic, producer, groupInTxn), needs: needs(onID(access.Write), onGroup(access.Read), onTopic(access.Read)), changes: true,
		request: func(s *scene) kmsg.Request {
			return &kmsg.TxnOffsetCommitRequest{
				TransactionalID: s.name, Group: s.name, ProducerID: s.producerID, ProducerEpoch: s.epoch, Generation: -1,
				Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: s.name, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{}}}},
			}
		},
	},
	{
		given: given(topic, producer, transaction), needs: needs(onID(access.Write)), changes: true,
		request: func(s *scene) kmsg.Request {
			return &kmsg.EndTxnRequest{TransactionalID: s.name, ProducerID: s.producerID, ProducerEpoch: s.epoch, Commit: true}
		},
	},
	{given: given(producer), request: (*scene).describeTransactions, needs: needs(onID(access.Describe))},
	{given: given(producer), request: always(kmsg.NewPtrListTransactionsRequest()), needs: needs(onID(access.Describe)), lists: true},
}

var clusterRows = []row{
	{request: always(kmsg.NewPtrApiVersionsRequest()), beforeLogin: true},
	{request: always(kmsg.NewPtrDescribeClusterRequest())},
	{given: given(topic), request: always(&kmsg.DescribeLogDirsRequest{}), needs: needs(onCluster(access.Describe))},
	{request: always(&kmsg.ListPartitionReassignmentsRequest{}), needs: needs(onCluster(access.Describe))},
	{
		given: given(topic), needs: needs(onCluster(access.Alter)), logs: "began a move: topic=NAME",
		request: func(s *scene) kmsg.Request {
			return &kmsg.AlterPartitionAssignmentsRequest{Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
				{Topic: s.name, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: []int32{1}}}},
			}}
		},
	},
	{
		given: given(topic), needs: needs(onCluster(access.Alter)), fails: kerr.ElectionNotNeeded,
		request: func(s *scene) kmsg.Request {
			return &kmsg.ElectLeadersRequest{Topics: []kmsg.ElectLeadersRequestTopic{{Topic: s.name, Partitions: []int32{0}}}}
		},
	},
	{how: "everywhere", given: given(topic), request: always(&kmsg.ElectLeadersRequest{}), needs: needs(onCluster(access.Alter))},
	{
		how: "of a node", needs: needs(onCluster(access.DescribeConfigs)),
		request: always(&kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{
			{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"},
		}}),
	},
	{
		how: "of a node", needs: needs(onCluster(access.AlterConfigs)), fails: kerr.InvalidRequest,
		request: always(&kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{
			{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"},
		}}),
	},
	{
		how: "of a node", needs: needs(onCluster(access.AlterConfigs)), fails: kerr.InvalidRequest,
		request: always(&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{
			{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"},
		}}),
	},
}

var accessRows = []row{
	// Those who have logged in cannot do so again, as somebody else.
	{request: always(&kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}), beforeLogin: true, fails: kerr.IllegalSaslState},
	{request: always(&kmsg.SASLAuthenticateRequest{}), beforeLogin: true, fails: kerr.IllegalSaslState},
	{given: given(rule), request: func(s *scene) kmsg.Request { return describing(rulesOf(s.name)) }, needs: needs(onCluster(access.Describe))},
	{request: (*scene).createACLs, needs: needs(onCluster(access.Alter)), changes: true, logs: "added a rule: User:NAME"},
	{
		given: given(rule), request: func(s *scene) kmsg.Request { return revoking(s.name) },
		needs: needs(onCluster(access.Alter)), changes: true, logs: "deleted a rule: User:NAME",
	},
	{given: given(password), request: (*scene).describeUsers, needs: needs(onCluster(access.Describe))},
	{
		given: given(password), needs: needs(onCluster(access.Alter)), changes: true, logs: "user=NAME",
		request: func(s *scene) kmsg.Request {
			return &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{
				{Name: s.name, Mechanism: int8(access.SCRAMSHA512)},
			}}
		},
	},
	{given: given(quota), request: (*scene).describeQuotas, needs: needs(onCluster(access.DescribeConfigs))},
	{request: (*scene).alterQuotas, needs: needs(onCluster(access.AlterConfigs)), changes: true, logs: "changed a quota: NAME"},
}

func calling[Args, Result any](call admin.Call[Args, Result], args func(*scene) Args) func(*scene) kmsg.Request {
	return func(s *scene) kmsg.Request { return call.Request(args(s)) }
}

func logs(s *scene) []admin.Log { return []admin.Log{s.log()} }

var toRestore = needs(onTopic(access.Create), onTopic(access.Write))

var adminRows = []row{
	{
		given: given(topic), needs: needs(onTopic(access.Describe)),
		request: func(s *scene) kmsg.Request { return &admin.Request{Method: admin.DescribeTopic, Topic: s.name} },
	},
	{request: always(&admin.Request{Method: admin.DescribeCluster}), needs: needs(onCluster(access.Describe))},
	{request: always(admin.CheckHealth.Request(struct{}{})), needs: needs(onCluster(access.Describe))},
	{given: given(topic), request: always(admin.ConfirmTopics.Request(struct{}{})), needs: needs(onCluster(access.Describe))},
	{
		given: given(topic), needs: needs(onTopic(access.Write)),
		request: calling(admin.MaxBatchBytes, func(s *scene) admin.TopicArgs { return admin.TopicArgs{Topic: s.name} }),
	},

	{request: always(admin.ListMoves.Request(struct{}{})), needs: needs(onCluster(access.Describe))},
	{
		given: given(topic), needs: needs(onCluster(access.Alter)), logs: "set a replication factor: topic=NAME",
		request: calling(admin.SetReplicationFactor, func(s *scene) admin.FactorArgs { return admin.FactorArgs{Topic: s.name, ReplicationFactor: 1} }),
	},
	{request: always(admin.Drain.Request(admin.DrainArgs{Node: 1, Undo: true})), needs: needs(onCluster(access.Alter)), logs: "draining: node=1"},
	{request: always(admin.Remove.Request(admin.RemoveArgs{Node: 7})), needs: needs(onCluster(access.Alter)), fails: kerr.BrokerIDNotRegistered},
	{request: always(admin.Rebalance.Request(admin.RebalanceArgs{})), needs: needs(onCluster(access.Alter)), logs: "began a rebalance"},
	{
		given: given(topic), needs: needs(onCluster(access.Alter)),
		request: calling(admin.Recover, func(s *scene) admin.RecoverArgs { return admin.RecoverArgs{Topic: s.name, Confirm: true} }),
	},
	{
		given: given(topic), needs: needs(onCluster(access.Alter)), logs: "ran a scrub: topic=NAME",
		request: calling(admin.Scrub, func(s *scene) admin.ScrubArgs { return admin.ScrubArgs{ID: 1, Topic: s.name} }),
	},

	{
		given: given(topic, producer, transaction), needs: needs(onID(access.Write)), changes: true, logs: "aborted a transaction: transactional_id=NAME",
		request: calling(admin.AbortTransaction, func(s *scene) admin.AbortTransactionArgs {
			return admin.AbortTransactionArgs{TransactionalID: s.name}
		}),
	},
	{
		request: always(admin.HoldCommits.Request(admin.HoldCommitsArgs{LeaseMillis: 1})),
		needs:   needs(onCluster(access.ClusterAction)), logs: "held commits back",
	},
	{request: always(admin.ReleaseCommits.Request(admin.Hold{ID: 1})), needs: needs(onCluster(access.ClusterAction))},

	{given: given(topic), request: calling(admin.FindLeader, (*scene).log), needs: needs(onTopic(access.Describe))},
	{
		given: given(topic), needs: needs(onTopic(access.Read)),
		request: calling(admin.DescribeLog, func(s *scene) admin.DescribeLogArgs { return admin.DescribeLogArgs{Log: s.log()} }),
	},
	{given: given(topic), request: calling(admin.DescribeLogs, logs), needs: needs(onTopic(access.Read))},
	{given: given(topic, offset), request: calling(admin.ReadPositions, logs), needs: needs(onTopic(access.Read))},
	{
		request: calling(admin.BeginRestore, (*scene).restoreArgs), changes: true, logs: "began a restore: topic=NAME",
		needs: needs(onTopic(access.Create), onTopic(access.Write), onTopic(access.Read), onTopic(access.DescribeConfigs)),
	},
	{given: given(restoring), request: (*scene).restoreBatches, needs: toRestore, changes: true},
	{
		given: given(restoring, restoredLog), needs: toRestore, changes: true,
		request: calling(admin.EndLogRestore, func(s *scene) admin.EndLogRestoreArgs {
			return admin.EndLogRestoreArgs{Log: s.log(), Start: 1, End: 1}
		}),
	},
	{
		given: given(restoring), needs: toRestore, changes: true, logs: "ended a restore: topic=NAME",
		request: func(s *scene) kmsg.Request { return admin.EndRestore.Request(s.topicID) },
	},
}
