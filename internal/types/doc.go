// Package types names the positions and identities that every layer shares.
// Each is a type of its own, so that mixing an offset with an index does not compile.
package types
