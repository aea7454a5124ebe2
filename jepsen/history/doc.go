// Package history holds all that a run did and saw, in a form that can be stored and judged later.
// Times count from the start of the run, on the harness's own monotonic clock.
package history
