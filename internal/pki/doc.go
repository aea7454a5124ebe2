// Package pki knows Highwater's certificates: whom one names, how a small authority issues them,
// and which of them each port of a node trusts.
//
// A node's certificate has the URI highwater://node/ID among its alternative names. Any other is a
// user's, whose name is its common name. So no certificate is both.
package pki
