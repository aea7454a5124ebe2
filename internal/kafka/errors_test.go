package kafka

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"highwater/internal/cluster"
	"highwater/internal/settings"
	"highwater/partition"
)

func TestAnUnknownOutcomeIsNeverReportedAsNotWritten(t *testing.T) {
	s := newTestServer(settings.DefaultNode())
	for _, unknown := range []error{partition.ErrOutcomeUnknown, cluster.ErrOutcomeUnknown} {
		for _, cause := range errorCodes {
			err := fmt.Errorf("%w: %w", cause.err, unknown)
			wantCode(t, err.Error(), s.errorCode(err), kerr.RequestTimedOut)
		}
	}
	wantCode(t, "an unexpected error", s.errorCode(errors.New("a bug")), kerr.UnknownServerError)
}

func TestReadsNeverTimeOut(t *testing.T) {
	s := newTestServer(settings.DefaultNode())
	for _, err := range []error{context.DeadlineExceeded, context.Canceled} {
		wantCode(t, err.Error(), s.readErrorCode(err), kerr.NotLeaderForPartition)
	}
}
