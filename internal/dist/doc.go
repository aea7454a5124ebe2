// Command dist builds a release, for `make dist`: an archive for each system, a Debian package for
// each Linux, and their checksums. It needs only Go and Git.
//
// One commit and one version of Go give the same bytes on any machine. So the programs are built
// with fixed settings, and all files have the commit's time, one owner and a fixed order.
package main
