// Package consume prints the records of topics. It never resets an offset or skips a record without
// saying so: where the log does not hold what was asked for, it fails.
package consume
