// Package users tests the life of passwords on real nodes: the first administrator, changes, and
// what a restart or a recovery keeps.
package users
