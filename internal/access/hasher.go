package access

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"highwater/internal/notify"
)

const (
	// restFactor keeps hashing to a quarter of one core.
	restFactor = 3
	// maxRest is for a hash that only seemed to take long, because the process was paused.
	maxRest = 250 * time.Millisecond
	// maxHashWait is how long a login waits for its turn.
	maxHashWait = 3 * time.Second
)

// hasher checks passwords one at a time and rests in between, so that logins cannot starve the
// clients that are at work.
type hasher struct {
	matches func(*Credential, string) bool
	// Only the first in each queue waits for the turn, so a flood from one host holds others up little.
	queues   [256]*semaphore.Weighted
	turn     *semaphore.Weighted // guards restEnds
	restEnds time.Time

	key []byte
	// recent holds, by name, a quick hash of the password that was last found right.
	recent sync.Map
}

func newHasher() *hasher {
	h := &hasher{matches: (*Credential).matches, turn: semaphore.NewWeighted(1), key: []byte(rand.Text())}
	for i := range h.queues {
		h.queues[i] = semaphore.NewWeighted(1)
	}
	return h
}

func (h *hasher) queue(host netip.Addr) *semaphore.Weighted {
	return h.queues[SCRAMSHA256.sign(h.key, host.String())[0]]
}

// verify reports whether a password is that of a credential, or fails with ErrBusy.
func (h *hasher) verify(ctx context.Context, host netip.Addr, name string, c *Credential, password string) (bool, error) {
	if len(password) > maxPasswordBytes {
		return false, nil
	}
	quick := SCRAMSHA256.sign(h.key, string(c.StoredKey)+password)
	if h.remembers(name, quick) {
		return true, nil
	}
	ctx, cancel := context.WithTimeout(ctx, maxHashWait)
	defer cancel()
	queue := h.queue(host)
	if queue.Acquire(ctx, 1) != nil {
		return false, ErrBusy
	}
	defer queue.Release(1)
	if h.turn.Acquire(ctx, 1) != nil {
		return false, ErrBusy
	}
	defer h.turn.Release(1)
	if h.remembers(name, quick) { // a client opens many connections at once
		return true, nil
	}
	if !notify.Sleep(ctx, time.Until(h.restEnds)) {
		return false, ErrBusy
	}
	began := time.Now()
	right := h.matches(c, password)
	h.restEnds = time.Now().Add(min(restFactor*time.Since(began), maxRest))
	if right {
		h.recent.Store(name, quick)
	}
	return right, nil
}

// remembers forgets on a miss, or guesses could be tried at the speed of the quick hash.
func (h *hasher) remembers(name string, quick []byte) bool {
	known, ok := h.recent.Load(name)
	if ok && !hmac.Equal(known.([]byte), quick) {
		h.recent.Delete(name)
		return false
	}
	return ok
}
