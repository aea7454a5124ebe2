package kafka

import (
	"context"
	"testing"
	"testing/synctest"
)

func TestArrivalsServeTheOldestFrameFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newArrivals(100)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		take := func(c *claim, n int) chan string {
			outcome := make(chan string, 1)
			go func() {
				if overdrawn, err := c.take(ctx, n, func() {}); overdrawn {
					outcome <- "overdrawn"
				} else if err == nil {
					outcome <- "granted"
				}
			}()
			synctest.Wait()
			return outcome
		}
		want := func(outcome chan string, want string) {
			t.Helper()
			got := "waiting"
			if synctest.Wait(); len(outcome) > 0 {
				got = <-outcome
			}
			if got != want {
				t.Fatalf("the frame is %s, want %s", got, want)
			}
		}
		first, second, third, fourth := a.newClaim(), a.newClaim(), a.newClaim(), a.newClaim()
		want(take(first, 100), "granted")
		want(take(first, 1), "overdrawn")
		want(take(fourth, 100), "granted") // what the overdraft has freed
		largest, young, old := take(fourth, 1), take(third, 60), take(second, 60)
		want(old, "waiting")

		first.release()
		want(largest, "overdrawn")
		want(old, "granted")
		want(young, "waiting")

		cancel()
		synctest.Wait()
		for _, c := range []*claim{fourth, third, second} {
			c.release()
		}
		if a.free != 100 || a.overdraft != nil || a.contended() {
			t.Errorf("%d bytes are free at the end", a.free)
		}
	})
}
