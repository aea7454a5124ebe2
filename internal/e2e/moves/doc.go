// Package moves tests joining, moving replicas, draining, removing and recovering, with real nodes.
package moves
