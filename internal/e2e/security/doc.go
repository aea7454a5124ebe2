// Package security tests on a real node that every request and command obeys the access rules: as
// a stranger, as a user who lacks one right, and as one who has just enough.
package security
