// Package repair damages the files of real nodes, and checks that the cluster mends them by itself.
package repair
