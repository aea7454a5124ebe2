package throttle

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestBytesComeAtTheRateWhateverTheirNumber(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, started := New(1000), time.Now()
		if err := errors.Join(l.Wait(t.Context(), 100), l.Wait(t.Context(), 5000), New(0).Wait(t.Context(), 1<<30)); err != nil {
			t.Fatal(err)
		}
		if took := time.Since(started); took != 5*time.Second {
			t.Fatalf("it took %v on the test's clock", took)
		}
		if first, second := l.Reserve(250), l.Reserve(250); first != 250*time.Millisecond || second != 2*first {
			t.Fatalf("reservations are due in %v and %v", first, second)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := l.Wait(ctx, 5000); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("a wait beyond its deadline gave %v", err)
		}
	})
}
