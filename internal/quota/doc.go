// Package quota measures users against their byte rates, on one node.
//
// A user may run ahead of its rate by Burst. What it moves beyond that is a debt, and its throttle
// is the time in which the rate pays that off. Kafka's sliding window gives the same throttle to a
// user who was idle, and the same rate in the long run.
package quota
