package monitor

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"syscall"
	"time"

	"highwater/internal/admin"
	"highwater/internal/notify"
	"highwater/internal/types"
)

const (
	// The pause after a failed call starts at one interval, and doubles up to this many.
	maxPauseIntervals = 30
	// maxRefusals is how often a receiver may refuse an event before it is dropped, to let the next ones through.
	maxRefusals = 3
	// partingTime is how long a call may go on once the node stops.
	partingTime = 500 * time.Millisecond
)

// notice is the body of a call.
type notice struct {
	Status    string       `json:"status"`
	ClusterID string       `json:"cluster_id"`
	SentBy    types.NodeID `json:"sent_by"`
	Alert     admin.Alert  `json:"alert"`
}

// webhook tells a receiver of the ledger's events, one at a time and oldest first, while this node
// is the keeper. The ledger is its queue, so the next keeper goes on where this one stops.
type webhook struct {
	keeper    *keeper
	clusterID string
	client    *http.Client
	flags     []string // take an alert's command to this node

	delivered, failed, dropped atomic.Uint64
}

func newWebhook(k *keeper, clusterID string) *webhook {
	return &webhook{keeper: k, clusterID: clusterID, client: &http.Client{
		Timeout: k.settings.WebhookTimeout,
		// Calls are rare, and one on a stale connection would leave its outcome unknown.
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10},
		// A redirect would turn the POST into a GET, and give the URL away as its referrer.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func (w *webhook) next() (e event, ok bool) {
	w.keeper.with(func(l *ledger) { e, ok = l.untold() })
	return e, ok && w.keeper.keeping()
}

// run calls the webhook until ctx ends.
func (w *webhook) run(ctx context.Context) {
	k := w.keeper
	pause, refusals := k.settings.Interval, 0
	for k.changed.Await(ctx, func() bool { _, ok := w.next(); return ok }) == nil {
		// The peers hear of an event before the receiver does, or a successor would fire it anew.
		_, keeping := k.claim(ctx)
		e, ok := w.next()
		if !keeping || !ok {
			if ctx.Err() != nil {
				return
			}
			continue
		}
		err := w.deliver(ctx, e, refusals+1 >= maxRefusals)
		if err == nil {
			pause, refusals = k.settings.Interval, 0
			continue
		}
		if errors.Is(err, errRefused) {
			refusals++
		}
		if pause == k.settings.Interval {
			k.logger.Warn("the alert webhook fails; its calls wait and are tried again", "error", err)
		}
		if !notify.Sleep(ctx, pause) {
			return
		}
		pause = min(2*pause, maxPauseIntervals*k.settings.Interval)
	}
}

// deliver returns nil if the event needs no further call. A node that stops lets the call finish and
// tells its peers, lest they repeat it.
func (w *webhook) deliver(ctx context.Context, e event, lastChance bool) error {
	calling, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { notify.Sleep(calling, partingTime); cancel() })()
	switch err := w.post(calling, e); {
	case err == nil:
		w.delivered.Add(1)
	case errors.Is(err, errRefused) && lastChance:
		w.failed.Add(1)
		w.dropped.Add(1)
		w.keeper.logger.Error("giving up on a call of the alert webhook", "id", e.alert.ID, "error", err)
	default:
		w.failed.Add(1)
		return err
	}
	w.keeper.with(func(l *ledger) { l.told(e.alert.ID, e.stage) })
	w.keeper.exchange(context.WithoutCancel(ctx), false)
	w.keeper.changed.Notify()
	return nil
}

var errRefused = errors.New("the receiver refuses the call")

// post makes one call. Its error holds no part of the URL.
func (w *webhook) post(ctx context.Context, e event) error {
	n := notice{Status: "resolved", ClusterID: w.clusterID, SentBy: w.keeper.nodes.Self(), Alert: e.alert.Through(w.flags)}
	if e.stage == fired {
		n.Status, n.Alert.ClearedAt = "firing", time.Time{}
	}
	body, err := json.Marshal(n)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, string(w.keeper.settings.WebhookURL), bytes.NewReader(body))
	if err != nil {
		return errors.New("the URL cannot be used")
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "highwater")
	request.Header.Set("Idempotency-Key", n.Alert.ID+"-"+n.Status)
	response, err := w.client.Do(request)
	if err != nil {
		return discreet(err)
	}
	defer response.Body.Close()
	switch code := response.StatusCode; {
	case code/100 == 2:
		return nil
	case code/100 == 5, code == http.StatusRequestTimeout, code == http.StatusTooManyRequests:
		return fmt.Errorf("the receiver answers with status %d", code)
	default:
		return fmt.Errorf("%w with status %d", errRefused, code)
	}
}

// discreet says what kind of error it is, as its own text may quote the URL or its host.
func discreet(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("its host name cannot be resolved")
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return errors.New("its certificate is not trusted")
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return errors.New("no answer within alert.webhook.timeout.ms")
	}
	return errors.New("the connection gave no HTTP answer")
}
