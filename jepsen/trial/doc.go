// Package trial carries out one run: it forms a cluster, loads and harms it, heals it, and gathers
// all that the checkers need.
package trial
