// Package nodecmd is the command line of highwater-node. It turns flags, variables and the
// configuration file into a node.Config, and supervises the local cluster of `dev`.
package nodecmd
