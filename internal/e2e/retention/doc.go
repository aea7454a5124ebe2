// Package retention tests retention, catching up and full disks on real nodes.
package retention
