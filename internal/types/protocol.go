package types

import "errors"

// Protocol numbers what nodes may send each other and store. A release that adds to either has a
// higher one than the release before it.
type Protocol uint32

// ErrNewerFormat is the cause of a failure to read something that is intact. Unlike damage, it is no
// reason to rebuild anything.
var ErrNewerFormat = errors.New("a newer release of Highwater has written it; run that release, on the same files")
