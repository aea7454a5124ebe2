// Package nemesis injects faults and heals them, in episodes drawn from a seed.
//
// The seed fixes which faults come, in what order, for how long and on which nodes. Who leads at
// the time, and which files exist, depend on the run.
package nemesis
