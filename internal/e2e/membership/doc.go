// Package membership has only tests. They change the nodes of a real cluster as an operator does,
// through the client's commands and the runbooks.
package membership
