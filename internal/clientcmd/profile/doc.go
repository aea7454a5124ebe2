// Package profile keeps named sets of connection flags in the user's configuration directory.
package profile
