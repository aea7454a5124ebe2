// Package e2e tests the cluster's promises from outside, on real node processes. It has no code
// of its own.
package e2e
