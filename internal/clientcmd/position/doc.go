// Package position reads the places in a log that users name, such as "beginning", an offset or a
// time, and finds their offsets.
package position
