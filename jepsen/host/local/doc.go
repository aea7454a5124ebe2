// Package local runs the nodes as plain processes on loopback. It needs no root. It can kill and
// pause them and damage their files, but cannot harm their network or their disks.
package local
