package kafka

import (
	"context"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/access"
	"highwater/internal/tally"
	"highwater/internal/units"
)

// servedAPIs is the table of what the server answers, and so of what ApiVersions lists.
func (s *Server) servedAPIs() []api {
	return []api{
		// Lowest and highest version, size limit, layout, handler, and the rights that it asks for.
		pipelined(0, 10, s.settings.MaxRequestBytes, produceLayout, s.produce, needs{topic: access.Write, transaction: access.Write}),
		serial(4, 11, 2*units.MiB, fetchLayout, s.meters.metered(s.fetch), needs{topic: access.Read}),
		serial(1, 7, 2*units.MiB, listOffsetsLayout, s.listOffsets, needs{topic: access.Describe}),
		serial(0, 12, 2*units.MiB, metadataLayout, s.metadata, needs{topic: access.Describe}),
		serial(2, 8, 8*units.MiB, offsetCommitLayout, s.offsetCommit, needs{group: access.Read, topic: access.Read}),
		serial(1, 7, 2*units.MiB, offsetFetchLayout, s.offsetFetch, needs{group: access.Describe, topic: access.Describe}),
		serial(0, 3, 128*units.KiB, findCoordinatorLayout, s.findCoordinator, needs{group: access.Describe, transaction: access.Describe}),
		serial(0, 9, 8*units.MiB, joinGroupLayout, s.joinGroup, needs{group: access.Read}),
		serial(0, 4, 128*units.KiB, heartbeatLayout, s.heartbeat, needs{group: access.Read}),
		serial(0, 5, units.MiB, leaveGroupLayout, s.leaveGroup, needs{group: access.Read}),
		serial(0, 5, 8*units.MiB, syncGroupLayout, s.syncGroup, needs{group: access.Read}),
		serial(0, 5, 2*units.MiB, describeGroupsLayout, s.describeGroups, needs{group: access.Describe}),
		serial(0, 4, 64*units.KiB, listGroupsLayout, s.listGroups, anyUser), // who gets only what it may describe
		serial(0, 1, 64*units.KiB, saslHandshakeLayout, s.saslHandshake, beforeLogin),
		serial(0, 4, 64*units.KiB, apiVersionsLayout, s.apiVersions, beforeLogin),
		serial(0, 7, units.MiB, createTopicsLayout, s.createTopics, needs{topic: access.Create}),
		serial(0, 6, units.MiB, deleteTopicsLayout, s.deleteTopics, needs{topic: access.Delete}),
		serial(0, 2, 2*units.MiB, deleteRecordsLayout, s.deleteRecords, needs{topic: access.Delete}),
		serial(0, 4, 64*units.KiB, initProducerIDLayout, s.initProducerID, needs{transaction: access.Write, topic: access.Write, cluster: access.IdempotentWrite}),
		serial(2, 4, 2*units.MiB, offsetForLeaderEpochLayout, s.offsetForLeaderEpoch, needs{topic: access.Describe}),
		serial(0, 3, 2*units.MiB, addPartitionsToTxnLayout, s.addPartitionsToTxn, needs{transaction: access.Write, topic: access.Write}),
		serial(0, 3, 128*units.KiB, addOffsetsToTxnLayout, s.addOffsetsToTxn, needs{transaction: access.Write, group: access.Read}),
		serial(0, 3, 64*units.KiB, endTxnLayout, s.endTxn, needs{transaction: access.Write}),
		serial(0, 3, 8*units.MiB, txnOffsetCommitLayout, s.txnOffsetCommit, needs{transaction: access.Write, group: access.Read, topic: access.Read}),
		serial(0, 3, 128*units.KiB, describeACLsLayout, s.describeACLs, needs{cluster: access.Describe}),
		serial(0, 3, 2*units.MiB, createACLsLayout, s.createACLs, needs{cluster: access.Alter}),
		serial(0, 3, units.MiB, deleteACLsLayout, s.deleteACLs, needs{cluster: access.Alter}),
		serial(0, 4, units.MiB, describeConfigsLayout, s.describeConfigs, needs{topic: access.DescribeConfigs, cluster: access.DescribeConfigs}),
		serial(0, 2, units.MiB, alterConfigsLayout, s.alterConfigs, needs{topic: access.AlterConfigs, cluster: access.AlterConfigs}),
		serial(0, 4, 2*units.MiB, describeLogDirsLayout, s.describeLogDirs, needs{cluster: access.Describe}),
		serial(0, 2, 64*units.KiB, saslAuthenticateLayout, s.saslAuthenticate, beforeLogin),
		serial(0, 3, units.MiB, createPartitionsLayout, s.createPartitions, needs{topic: access.Alter}),
		serial(0, 2, 2*units.MiB, deleteGroupsLayout, s.deleteGroups, needs{group: access.Delete}),
		serial(0, 2, 2*units.MiB, electLeadersLayout, s.electLeaders, needs{cluster: access.Alter}),
		serial(0, 1, units.MiB, incrementalAlterConfigsLayout, s.incrementalAlterConfigs, needs{topic: access.AlterConfigs, cluster: access.AlterConfigs}),
		serial(0, 1, 2*units.MiB, alterPartitionReassignmentsLayout, s.alterPartitionReassignments, needs{cluster: access.Alter}),
		serial(0, 0, 2*units.MiB, listPartitionReassignmentsLayout, s.listPartitionReassignments, needs{cluster: access.Describe}),
		serial(0, 0, 2*units.MiB, offsetDeleteLayout, s.offsetDelete, needs{group: access.Delete, topic: access.Read}),
		serial(0, 1, 64*units.KiB, describeClientQuotasLayout, s.describeClientQuotas, needs{cluster: access.DescribeConfigs}),
		serial(0, 1, units.MiB, alterClientQuotasLayout, s.alterClientQuotas, needs{cluster: access.AlterConfigs}),
		serial(0, 0, units.MiB, describeUserScramCredentialsLayout, s.describeUserScramCredentials, needs{cluster: access.Describe}),
		serial(0, 0, units.MiB, alterUserScramCredentialsLayout, s.alterUserScramCredentials, needs{cluster: access.Alter}),
		serial(0, 1, 64*units.KiB, describeClusterLayout, s.describeCluster, anyUser),
		serial(0, 0, 2*units.MiB, describeProducersLayout, s.describeProducers, needs{topic: access.Read}),
		serial(0, 0, 2*units.MiB, describeTransactionsLayout, s.describeTransactions, needs{transaction: access.Describe}),
		serial(0, 1, units.MiB, listTransactionsLayout, s.listTransactions, anyUser), // who gets only what it may describe
		serial(0, 0, 17*units.MiB, adminLayout, s.admin, anyUser),                    // each call has needs of its own
	}
}

// api is one row of the table. It has either handle or start.
type api struct {
	key                    int16
	minVersion, maxVersion int16
	maxBytes               int64
	layout                 layout
	needs                  needs
	newRequest             func() kmsg.Request
	latency                *tally.Histogram // from a request's first bytes until its reply is written

	handle func(context.Context, call, kmsg.Request) kmsg.Response
	start  func(context.Context, call, kmsg.Request) completion
}

// call is what a handler knows about a request besides its body.
type call struct {
	// clientID is the client's own text, and may hold any bytes.
	clientID string
	// host is the client's address without the port.
	host string
	// principal is who sent the request.
	principal access.Principal
	// guard decides on the needs of the request's row, for the helpers in authorize.go.
	guard *access.Guard
	needs needs
	// session is for the handlers of a login.
	session *session
	// size is the length of the frame, into which the request's byte slices point.
	size int
	// records pays for the batches in a reply. It is settled once the reply is written.
	records *account
	// explained counts the bytes of the error messages in the reply.
	explained *atomic.Int32
	// serving ends when the server stops, and so outlasts a client that hangs up.
	serving context.Context
}

// completion waits for the outcome of a pipelined request. It is called exactly once.
// A nil response sends nothing, and an error closes the connection.
type completion func(context.Context) (kmsg.Response, error)

// requestPointer is satisfied by *T, for a request type T.
type requestPointer[T any] interface {
	*T
	kmsg.Request
}

// serial makes a row whose handler runs once all earlier requests of the connection are answered.
func serial[T any, R requestPointer[T]](
	minVersion, maxVersion int16, maxBytes int64, l layout, handle func(context.Context, call, R) kmsg.Response, n needs,
) api {
	a := row[T, R](minVersion, maxVersion, maxBytes, l, n)
	a.handle = func(ctx context.Context, c call, req kmsg.Request) kmsg.Response { return handle(ctx, c, req.(R)) }
	return a
}

// pipelined makes a row whose requests start in order, without waiting for each other to complete.
func pipelined[T any, R requestPointer[T]](
	minVersion, maxVersion int16, maxBytes int64, l layout, start func(context.Context, call, R) completion, n needs,
) api {
	a := row[T, R](minVersion, maxVersion, maxBytes, l, n)
	a.start = func(ctx context.Context, c call, req kmsg.Request) completion { return start(ctx, c, req.(R)) }
	return a
}

func row[T any, R requestPointer[T]](minVersion, maxVersion int16, maxBytes int64, l layout, n needs) api {
	newRequest := func() kmsg.Request { return R(new(T)) }
	return api{
		key: newRequest().Key(), minVersion: minVersion, maxVersion: maxVersion,
		maxBytes: maxBytes, layout: l, needs: n, newRequest: newRequest, latency: new(tally.Histogram),
	}
}
