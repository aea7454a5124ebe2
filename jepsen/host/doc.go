// Package host is the one interface through which the harness runs nodes and harms them.
// The packages under it implement it with local processes, network namespaces and Vagrant machines.
package host
