package node

import (
	"errors"
	"net/http"
	"sync/atomic"

	"highwater/internal/access"
	"highwater/internal/console"
	"highwater/internal/pki"
)

// doorman signs in those who come to the HTTP port of a node with --auth. There are no sessions: each
// request shows a certificate or a password, so a right that is taken away is gone at the next.
type doorman struct {
	guard atomic.Pointer[access.Guard] // nil until the node knows the users
}

// admit lets through whoever has signed in and, unless it is 0, may do an operation on the cluster.
func (d *doorman) admit(needs access.Operation, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		guard := d.guard.Load()
		if guard == nil {
			console.Refuse(w, r, http.StatusServiceUnavailable, "this node is starting, or waits for the others to form the cluster")
			return
		}
		principal, ok := signIn(guard, w, r)
		if !ok {
			return
		}
		if needs != 0 {
			if denied, is := errors.AsType[*access.DeniedError](guard.Check(principal, needs, access.Cluster())); is {
				console.Refuse(w, r, http.StatusForbidden, denied.Error()+"; an administrator can allow it with `"+denied.Remedy()+"`")
				return
			}
		}
		next.ServeHTTP(w, console.As(r, principal))
	})
}

// signIn answers the request itself if it fails.
func signIn(guard *access.Guard, w http.ResponseWriter, r *http.Request) (access.Principal, bool) {
	client := access.Anonymous(r.RemoteAddr)
	if name, ok := pki.User(r.TLS); ok {
		if client = client.Certified(name); client.LoggedIn() {
			return client, true
		}
	}
	if r.TLS == nil && !client.Host.IsLoopback() {
		// Without a challenge, so that a browser does not ask for a password and send it in the clear.
		console.Refuse(w, r, http.StatusForbidden, "without TLS this node takes passwords only from its own machine; give it a certificate, or use a tunnel")
		return client, false
	}
	reason := "sign in with a user's name and password, or a client certificate"
	if name, password, given := r.BasicAuth(); given {
		principal, err := guard.CheckPassword(r.Context(), client, name, password)
		if err == nil {
			return principal, true
		}
		if errors.Is(err, access.ErrBusy) {
			console.Refuse(w, r, http.StatusTooManyRequests, err.Error())
			return client, false
		}
		reason = err.Error()
	}
	// A challenge to a page's own request would hold that behind the browser's dialog. The page says what happened instead.
	if r.Header.Get("Sec-Fetch-Dest") != "empty" {
		w.Header().Set("WWW-Authenticate", `Basic realm="Highwater", charset="UTF-8"`)
	}
	console.Refuse(w, r, http.StatusUnauthorized, reason)
	return client, false
}
