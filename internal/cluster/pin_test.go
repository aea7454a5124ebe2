package cluster

import (
	"context"
	"slices"
	"testing"

	"highwater/internal/pin"
	"highwater/internal/types"
	"highwater/transport"
)

func facts[Request, Reply any](method transport.Method, _ func(context.Context, Request) (Reply, error)) []string {
	return slices.Concat(pin.JSON[Request](string(method)+" request"), pin.JSON[Reply](string(method)+" reply"))
}

// The request to commit is also what the metadata log stores.
func TestCallsInJSONArePinned(t *testing.T) {
	var c Cluster
	pin.Check(t, "peer-cluster", slices.Concat(
		facts(methodCommit, c.serveCommit), facts(methodSettle, c.serveSettle), facts(methodReport, c.serveReport),
		facts(methodSurvey, c.serveSurvey), facts(methodElect, c.serveElect), facts(methodAdmit, c.serveAdmit),
		facts(methodVouch, c.serveVouch), facts(methodScrub, c.serveScrub), facts(methodCompacted, c.serveCompacted),
		pin.JSON[visitRequest]("visit request"), pin.JSON[verdict]("visit reply"),
	))
}

// Package partition pins the wish and the gift.
func TestBinaryCallsArePinned(t *testing.T) {
	led := claims{edition: 7, groups: map[types.RaftGroup]claim{1 << 32: {3, []types.NodeID{1, 2}}}}
	pin.Check(t, "peer-cluster-binary", slices.Concat(
		pin.Call(methodWatch, encodeWatch(5), led.encode()),
		pin.Call(methodDonate, donateRequest{1 << 32, 2, []byte("wish")}.encode(), []byte("gift")),
	))
}
