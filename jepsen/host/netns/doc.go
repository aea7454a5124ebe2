// Package netns gives each node a network namespace and an ext4 file system on a loop device.
// It needs root on Linux, and causes every fault but clock jumps.
//
// Nothing that it makes has a name. Namespaces, mounts, loop devices and images exist only through
// descriptors of the harness, so the kernel removes them when that ends, however it ends. For the
// same reason runs cannot meet, and the machine's own interfaces and mounts stay as they are.
package netns

// Options size a cluster.
type Options struct {
	// Nodes found the cluster. There is a spare host besides.
	Nodes int
	// DiskBytes is the size of each node's disk. What is written to it takes memory.
	DiskBytes int64
	// TimeScale is the cluster's Info.TimeScale. Zero means 1.
	TimeScale float64
}
