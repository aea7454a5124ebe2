package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/access"
	"highwater/internal/tally"
	"highwater/internal/units"
)

// servedAPIs is the table of what the server answers, and so of what ApiVersions lists.
func (s *Server) servedAPIs() []api {
	return []api{
		// Lowest and highest version, size limit, layout, handler.
		pipelined(0, 10, s.settings.MaxRequestBytes, produceLayout, s.produce),
		serial(4, 11, 2*units.MiB, fetchLayout, s.meters.metered(s.fetch)),
		serial(1, 7, 2*units.MiB, listOffsetsLayout, s.listOffsets),
		serial(0, 12, 2*units.MiB, metadataLayout, s.metadata),
		serial(2, 8, 8*units.MiB, offsetCommitLayout, s.offsetCommit),
		serial(1, 7, 2*units.MiB, offsetFetchLayout, s.offsetFetch),
		serial(0, 3, 128*units.KiB, findCoordinatorLayout, s.findCoordinator),
		serial(0, 9, 8*units.MiB, joinGroupLayout, s.joinGroup),
		serial(0, 4, 128*units.KiB, heartbeatLayout, s.heartbeat),
		serial(0, 5, units.MiB, leaveGroupLayout, s.leaveGroup),
		serial(0, 5, 8*units.MiB, syncGroupLayout, s.syncGroup),
		serial(0, 5, 2*units.MiB, describeGroupsLayout, s.describeGroups),
		serial(0, 4, 64*units.KiB, listGroupsLayout, s.listGroups),
		serial(0, 4, 64*units.KiB, apiVersionsLayout, s.apiVersions),
		serial(0, 7, units.MiB, createTopicsLayout, s.createTopics),
		serial(0, 6, units.MiB, deleteTopicsLayout, s.deleteTopics),
		serial(0, 2, 2*units.MiB, deleteRecordsLayout, s.deleteRecords),
		serial(0, 4, 64*units.KiB, initProducerIDLayout, s.initProducerID),
		serial(2, 4, 2*units.MiB, offsetForLeaderEpochLayout, s.offsetForLeaderEpoch),
		serial(0, 3, 2*units.MiB, addPartitionsToTxnLayout, s.addPartitionsToTxn),
		serial(0, 3, 128*units.KiB, addOffsetsToTxnLayout, s.addOffsetsToTxn),
		serial(0, 3, 64*units.KiB, endTxnLayout, s.endTxn),
		serial(0, 3, 8*units.MiB, txnOffsetCommitLayout, s.txnOffsetCommit),
		serial(0, 4, units.MiB, describeConfigsLayout, s.describeConfigs),
		serial(0, 2, units.MiB, alterConfigsLayout, s.alterConfigs),
		serial(0, 4, 2*units.MiB, describeLogDirsLayout, s.describeLogDirs),
		serial(0, 3, units.MiB, createPartitionsLayout, s.createPartitions),
		serial(0, 2, 2*units.MiB, deleteGroupsLayout, s.deleteGroups),
		serial(0, 2, 2*units.MiB, electLeadersLayout, s.electLeaders),
		serial(0, 1, units.MiB, incrementalAlterConfigsLayout, s.incrementalAlterConfigs),
		serial(0, 1, 2*units.MiB, alterPartitionReassignmentsLayout, s.alterPartitionReassignments),
		serial(0, 0, 2*units.MiB, listPartitionReassignmentsLayout, s.listPartitionReassignments),
		serial(0, 0, 2*units.MiB, offsetDeleteLayout, s.offsetDelete),
		serial(0, 1, 64*units.KiB, describeClientQuotasLayout, s.describeClientQuotas),
		serial(0, 1, units.MiB, alterClientQuotasLayout, s.alterClientQuotas),
		serial(0, 1, 64*units.KiB, describeClusterLayout, s.describeCluster),
		serial(0, 0, 2*units.MiB, describeProducersLayout, s.describeProducers),
		serial(0, 0, 2*units.MiB, describeTransactionsLayout, s.describeTransactions),
		serial(0, 1, units.MiB, listTransactionsLayout, s.listTransactions),
		serial(0, 0, 17*units.MiB, adminLayout, s.admin),
	}
}

// api is one row of the table. It has either handle or start.
type api struct {
	key                    int16
	minVersion, maxVersion int16
	maxBytes               int64
	layout                 layout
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
	// size is the length of the frame, into which the request's byte slices point.
	size int
	// records pays for the batches in a reply. It is settled once the reply is written.
	records *account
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
	minVersion, maxVersion int16, maxBytes int64, l layout, handle func(context.Context, call, R) kmsg.Response,
) api {
	a := row[T, R](minVersion, maxVersion, maxBytes, l)
	a.handle = func(ctx context.Context, c call, req kmsg.Request) kmsg.Response { return handle(ctx, c, req.(R)) }
	return a
}

// pipelined makes a row whose requests start in order, without waiting for each other to complete.
func pipelined[T any, R requestPointer[T]](
	minVersion, maxVersion int16, maxBytes int64, l layout, start func(context.Context, call, R) completion,
) api {
	a := row[T, R](minVersion, maxVersion, maxBytes, l)
	a.start = func(ctx context.Context, c call, req kmsg.Request) completion { return start(ctx, c, req.(R)) }
	return a
}

func row[T any, R requestPointer[T]](minVersion, maxVersion int16, maxBytes int64, l layout) api {
	newRequest := func() kmsg.Request { return R(new(T)) }
	return api{
		key: newRequest().Key(), minVersion: minVersion, maxVersion: maxVersion,
		maxBytes: maxBytes, layout: l, newRequest: newRequest, latency: new(tally.Histogram),
	}
}
