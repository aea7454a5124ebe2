package kafka

import "highwater/internal/access"

// session is who a connection's client is. Only the connection's own goroutine uses it.
type session struct {
	principal access.Principal
}
