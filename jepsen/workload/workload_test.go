package workload

import (
	"context"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"highwater/internal/types"
	"highwater/jepsen/direct"
	"highwater/jepsen/history"
)

func TestOnlyAPromiseOfNoEffectIsAFailure(t *testing.T) {
	for want, errs := range map[history.Outcome][]error{
		history.OK:     {nil},
		history.Failed: {kerr.NotLeaderForPartition, kerr.IllegalGeneration, fmt.Errorf("%w: %w", direct.ErrNotSent, context.DeadlineExceeded)},
		history.Unknown: {
			kerr.RequestTimedOut, kerr.NotEnoughReplicasAfterAppend, kerr.CoordinatorNotAvailable, kerr.KafkaStorageError,
			kerr.UnknownServerError, context.DeadlineExceeded, io.EOF,
		},
	} {
		for _, err := range errs {
			w := Workload{Recorder: history.NewRecorder(history.Setup{})}
			w.endAttempt(history.Op{}, err)
			if got := w.Recorder.History().Ops[0].Outcome; got != want {
				t.Errorf("%v counts as %s, want %s", err, got, want)
			}
		}
	}
}

func TestLayoutHasEachFactorThatFitsAndOneKeeper(t *testing.T) {
	for nodes, topics := range map[int][]string{3: {"rf1", "rf3"}, 5: {"rf1", "rf3", "rf5"}} {
		l := NewLayout(nodes, 2)
		if !slices.Equal(l.Topics(), topics) || !slices.Equal(l[0].Replicas, []types.NodeID{2}) || len(l[len(l)-1].Replicas) != nodes {
			t.Errorf("%d nodes have %v", nodes, l)
		}
	}
}
